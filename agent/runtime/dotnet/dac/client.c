#include "agent/runtime/dotnet/dac/client.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "common/base/packet.h"

#define ANSWER_MAX (256 * FS_MIB)
#define REQUEST_TIME_MAX (30 * FS_SECOND)
#define DEATH_TIME (200 * FS_MILLISECOND)
#define DAC "the runtime's debugging library, libmscordaccore.so,"
#define REMEDY "try again; if it fails the same way, the process's memory or that file is damaged"

static void send_block(const struct fs_dac *dac, uint64_t address)
{
	struct fs_dac_block block = { .readable = UINT64_MAX };
	if (!fs_memory_read(&dac->memory, address, block.bytes, sizeof block.bytes)) {
		block = (struct fs_dac_block){ 0 };
		for (size_t page = 0; page < FS_DAC_BLOCK / FS_DAC_PAGE; page++)
			block.readable |=
				(uint64_t)fs_memory_read(&dac->memory, address + page * FS_DAC_PAGE,
							 block.bytes + page * FS_DAC_PAGE, FS_DAC_PAGE)
				<< page;
	}
	/* It waits for this, so there is room; one that does not runs into its deadline. */
	fs_packet_send(dac->helper.socket, &block, sizeof block, NULL, MSG_DONTWAIT);
}

static struct fs_error *describe_death(const struct fs_dac *dac)
{
	siginfo_t info = { 0 };
	for (int64_t deadline = fs_clock_boot() + DEATH_TIME; !info.si_pid && fs_clock_boot() < deadline;
	     usleep(100))
		waitid(P_PID, (id_t)dac->helper.pid, &info, WEXITED | WNOHANG | WNOWAIT);
	const char *signal = info.si_pid && info.si_code != CLD_EXITED ? sigabbrev_np(info.si_status) : NULL;
	return fs_error_remedy(signal ? fs_error_new(FS_MALFORMED, DAC " crashed with SIG%s", signal)
				      : fs_error_new(FS_MALFORMED, DAC " gave up, or gave no proper answer"),
			       REMEDY);
}

static struct fs_error *exchange(struct fs_dac *dac, const struct fs_dac_request *request)
{
	int64_t deadline = FS_MIN(*dac->deadline, fs_clock_boot() + REQUEST_TIME_MAX);
	fs_buffer_truncate(&dac->answer, 0);
	fs_packet_send(dac->helper.socket, request, sizeof *request, NULL, MSG_DONTWAIT);
	for (;;) {
		struct {
			struct fs_dac_heading heading;
			uint8_t piece[FS_DAC_PIECE_MAX];
		} packet;
		if (fs_clock_boot() >= deadline || !fs_packet_await(dac->helper.socket, deadline))
			return fs_error_remedy(fs_error_new(FS_TIMEOUT, DAC " did not answer in time"),
					       REMEDY);
		ssize_t size = recv(dac->helper.socket, &packet, sizeof packet, MSG_DONTWAIT);
		if (size < (ssize_t)sizeof packet.heading || dac->answer.size > ANSWER_MAX)
			return describe_death(dac);
		fs_buffer_append(&dac->answer, packet.piece, (size_t)size - sizeof packet.heading);
		dac->has_failed = packet.heading.kind != FS_DAC_DONE;
		if (packet.heading.kind == FS_DAC_WANTS_BLOCK)
			send_block(dac, packet.heading.address);
		else if (packet.heading.kind != FS_DAC_MORE)
			return fs_buffer_check(&dac->answer);
	}
}

static struct fs_error *start(struct fs_dac *dac)
{
	FS_TRY(fs_helper_start(
		&(struct fs_helper_setup){ FS_DAC_HELPER_NAME, .own_session = true, .shared = &dac->library },
		&dac->helper));
	dac->starts++;
	FS_TRY(exchange(dac, &(struct fs_dac_request){ FS_DAC_LOAD, .address = dac->runtime }));
	if (!dac->has_failed)
		return NULL;
	return fs_error_remedy(
		fs_error_new(FS_UNSUPPORTED, DAC " cannot be used: %.300s", fs_buffer_text(&dac->answer)),
		"it must be built for glibc, and needs libstdc++ on this host and a runtime that has "
		"started");
}

struct fs_error *fs_dac_ask(struct fs_dac *dac, const struct fs_dac_request *request)
{
	struct fs_error *error = (dac->helper.pid ? NULL : start(dac)) ?: exchange(dac, request);
	if (error)
		fs_helper_stop(&dac->helper);
	return error;
}

void fs_dac_close(struct fs_dac *dac)
{
	fs_helper_stop(&dac->helper);
	fs_buffer_fini(&dac->answer);
}
