#include <dlfcn.h>
#include <signal.h>
#include <sys/socket.h>

#include "agent/runtime/dotnet/dac/client.h"
#include "agent/runtime/dotnet/dac/inside.h"

enum {
	PROCESS_FLUSH = 3,
	DLL_PROCESS_ATTACH = 1,
};

struct guid {
	uint32_t first;
	uint16_t second, third;
	uint8_t rest[8];
};

struct fs_dac_interfaces fs_dac_interfaces;

/* The first is IXCLRDataProcess; then ISOSDacInterface, and those numbered 5, 6, 8, 12 and 14. */
static const struct {
	void **pointer;
	struct guid id;
} interfaces[] = {
	{ &fs_dac_interfaces.process, { 0x5c552ab6, 0xfc09, 0x4cb3, "\x8e\x36\x22\xfa\x03\xc7\x98\xb7" } },
	{ &fs_dac_interfaces.sos, { 0x436f00f2, 0xb42a, 0x4b9f, "\x87\x0c\xe7\x3d\xb6\x6a\xe9\x30" } },
	{ &fs_dac_interfaces.tiers, { 0x127d6abe, 0x6c86, 0x4e48, "\x8e\x7b\x22\x07\x81\xc5\x81\x01" } },
	{ &fs_dac_interfaces.collectibles,
	  { 0x11206399, 0x4b66, 0x4edb, "\x98\xea\x85\x65\x4e\x59\xad\x45" } },
	{ &fs_dac_interfaces.generations,
	  { 0xc12f35a9, 0xe55c, 0x4520, "\xa8\x94\xb3\xdc\x51\x65\xdf\xce" } },
	{ &fs_dac_interfaces.allocation, { 0x1b93bacc, 0x8ca4, 0x432d, "\x94\x3a\x3e\x6e\x7e\xc0\xb0\xa3" } },
	{ &fs_dac_interfaces.statics, { 0x9aa22aca, 0x6dc6, 0x4a0c, "\xb4\xe0\x70\xd2\x41\x6b\x98\x37" } },
};

static struct {
	struct fs_dac_heading heading;
	uint8_t piece[FS_DAC_PIECE_MAX];
} packet;
static size_t piece_size;

static void send_piece(int kind)
{
	packet.heading.kind = kind;
	if (send(FS_HELPER_SOCKET, &packet, sizeof packet.heading + piece_size, MSG_NOSIGNAL) < 0)
		_exit(1);
	piece_size = 0;
}

void fs_dac_put(const void *record, size_t size)
{
	if (size > sizeof packet.piece - piece_size)
		send_piece(FS_DAC_MORE);
	memcpy(packet.piece + piece_size, record, size);
	piece_size += size;
}

void fs_dac_flush(void)
{
	COM_CALL(fs_dac_interfaces.process, PROCESS_FLUSH);
}

static struct fs_error *open_library(uint64_t runtime)
{
	void *library = NULL;
	FS_TRY(fs_sandbox_load(&library));
	int (*initialise)(void *, uint32_t, void *) = dlsym(library, "DllMain");
	int32_t (*create)(const struct guid *, void *, void **) = dlsym(library, "CLRDataCreateInstance");
	if (!initialise || !create || !initialise(library, DLL_PROCESS_ATTACH, NULL))
		return fs_error_new(FS_UNSUPPORTED, "it does not start");
	int32_t result = create(&interfaces[0].id, fs_dac_target(runtime), interfaces[0].pointer);
	for (size_t i = 1; result >= 0 && i < FS_COUNT(interfaces); i++)
		if (COM_CALL(fs_dac_interfaces.process, COM_QUERY, &interfaces[i].id, interfaces[i].pointer) <
		    0)
			*interfaces[i].pointer = NULL;
	return fs_dac_interfaces.sos
		       ? NULL
		       : fs_error_new(FS_UNSUPPORTED, "it refuses the process with 0x%x", (unsigned)result);
}

static bool load(const struct fs_dac_request *request)
{
	char text[FS_ERROR_TEXT_MAX];
	FS_AUTO(error) struct fs_error *error = open_library(request->address);
	if (error)
		fs_dac_put(text, strlen(fs_error_format(error, text)));
	return !error;
}

struct fs_error *fs_dac_serve(int socket)
{
	static fs_dac_verb_fn *const verbs[FS_DAC_VERB_COUNT] = {
		[FS_DAC_LOAD] = load,
		[FS_DAC_BEGIN] = fs_dac_begin,
		[FS_DAC_SEGMENTS] = fs_dac_segments,
		[FS_DAC_THREADS] = fs_dac_threads,
		[FS_DAC_FIND_STATICS] = fs_dac_find_statics,
		[FS_DAC_ROOTS] = fs_dac_roots,
		[FS_DAC_STACK_ROOTS] = fs_dac_stack_roots,
		[FS_DAC_VARIABLES] = fs_dac_variables,
		[FS_DAC_TYPE_NAME] = fs_dac_type_name,
		[FS_DAC_FIELDS] = fs_dac_fields,
		[FS_DAC_LOADER] = fs_dac_loader,
		[FS_DAC_TIER] = fs_dac_tier,
	};
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	struct fs_dac_request request;
	while (recv(socket, &request, sizeof request, 0) == sizeof request &&
	       request.verb < FS_DAC_VERB_COUNT) {
		fs_dac_set_thread(&request);
		fs_dac_lend_stack(request.stack_start, request.stack_end);
		send_piece(verbs[request.verb](&request) ? FS_DAC_DONE : FS_DAC_FAILED);
	}
	_exit(0); /* the DAC's destructors are not safe to run */
}
