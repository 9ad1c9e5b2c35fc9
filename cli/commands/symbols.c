#include <errno.h>
#include <poll.h>

#include "cli/commands/invocation.h"
#include "cli/render/output.h"
#include "cli/render/symbols.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/elf/symbol_file.h"

/* Small enough for a slow line to carry within the timeout. */
#define PIECE_SIZE FS_MIB

enum {
	POLL_MILLISECONDS_MAX = 500
};

struct uploader {
	struct fs_invocation *invocation;
	struct fs_rpc_client *client;
	const char *user;
	json_t *outcomes;
	size_t refused;
};

static void fs_cleanup_uploader(struct uploader *uploader)
{
	fs_rpc_client_close(uploader->client);
	json_decref(uploader->outcomes);
}

static struct fs_error *call(const struct uploader *uploader, const char *method,
			     const ProtobufCMessage *request, struct fs_arena *arena, Fs__UploadReply **ret)
{
	struct fs_rpc_call rpc = { &fs__upload__descriptor, method, request, uploader->invocation->timeout,
				   .arena = arena };
	struct fs_error *error = fs_rpc_call(uploader->client, &rpc);
	*ret = error ? *ret : rpc.reply;
	return error;
}

static struct fs_error *open_file(const char *path, struct fs_elf **ret)
{
	struct stat status;
	FS_AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 || fstat(fd, &status) < 0)
		return fs_error_os(errno, "open it");
	if (!S_ISREG(status.st_mode))
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "it is not a regular file"),
				       "name each file");
	return fs_symbol_file_open(fs_take_fd(&fd), ret);
}

static struct fs_error *send_pieces(const struct uploader *uploader, const struct fs_elf *elf,
				    uint64_t upload)
{
	FS_AUTO(free) uint8_t *piece = malloc(PIECE_SIZE);
	FS_NEED(piece);
	uint64_t size = (uint64_t)elf->status.st_size;
	Fs__SendRequest request = FS__SEND_REQUEST__INIT;
	for (request.upload = upload; request.offset < size; request.offset += request.data.len) {
		FS_AUTO(arena) struct fs_arena scratch = { 0 };
		request.data = fs_bytes(piece, FS_MIN(size - request.offset, PIECE_SIZE));
		fs_progress_show((uint32_t)(request.offset / FS_MIB), (uint32_t)(size / FS_MIB), "MiB");
		if (!fs_read_at(elf->fd, piece, request.data.len, request.offset))
			return fs_error_new(FS_MALFORMED, "it could not be read to its end");
		FS_TRY(call(uploader, "Send", &request.base, &scratch, &(Fs__UploadReply *){ NULL }));
	}
	return NULL;
}

static struct fs_error *transfer(const struct uploader *uploader, const struct fs_elf *elf, const char *name,
				 struct fs_arena *arena, Fs__UploadReply **reply)
{
	Fs__OfferRequest offer = FS__OFFER_REQUEST__INIT;
	Fs__AwaitUploadRequest await = FS__AWAIT_UPLOAD_REQUEST__INIT;
	offer.build_id = fs_bytes(elf->build_id, elf->build_id_size);
	offer.size = (uint64_t)elf->status.st_size;
	offer.user = uploader->user;
	FS_NEED(offer.name = fs_text_clean(arena, name, FS_MODULE_MAX));
	FS_TRY(call(uploader, "Offer", &offer.base, arena, reply));
	await.upload = (*reply)->upload;
	if (!(*reply)->file)
		FS_TRY(send_pieces(uploader, elf, await.upload));
	for (int pause = 10; !(*reply)->file; pause = FS_MIN(pause + pause / 2, POLL_MILLISECONDS_MAX)) {
		poll(NULL, 0, pause);
		FS_TRY(call(uploader, "Await", &await.base, arena, reply));
	}
	return NULL;
}

/* A file that is refused does not keep back the others. */
static struct fs_error *upload(struct uploader *uploader, const char *path)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(page) struct fs_page page = fs_page_begin(&arena);
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	Fs__UploadReply *reply = &(Fs__UploadReply)FS__UPLOAD_REPLY__INIT;
	const char *shown = fs_text_clean(&arena, path, FS_STRING_MAX);
	FS_NEED(shown);
	FS_AUTO(error) struct fs_error *error = open_file(path, &elf);
	if (elf)
		error = transfer(uploader, elf, fs_path_name(path), &arena, &reply);
	fs_progress_clear();
	if (error && elf && error->code != FS_MALFORMED && error->code != FS_LIMIT)
		return fs_error_wrap(fs_take(error), "upload %s", shown);
	char text[FS_ERROR_TEXT_MAX];
	json_t *outcome = NULL;
	if (error) {
		fs_remark(FS_CLI_NAME ": %s: %s", shown, fs_error_format(error, text));
		uploader->refused++;
		outcome = FS_JSON_OBJECT({ "file", json_string(shown) },
					 { "error", json_string(fs_text_clean(&arena, text, sizeof text)) });
	} else {
		outcome = fs_upload_json(&page, shown, reply);
	}
	uploader->outcomes = fs_json_append(uploader->outcomes, outcome);
	if (error || uploader->invocation->json)
		return NULL;
	fs_upload_put_text(&page, shown, reply);
	return fs_page_print(&page);
}

static bool is_shared(const char *path)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	return !fs_failed(open_file(path, &elf)) && elf && fs_symbol_file_is_shared(elf);
}

static struct fs_error *run_upload(struct fs_invocation *invocation)
{
	const struct fs_strings *words = &invocation->operands;
	FS_AUTO(uploader) struct uploader uploader = { .invocation = invocation, .outcomes = json_array() };
	FS_TRY(fs_invocation_user(invocation, &uploader.user));
	FS_TRY(fs_invocation_open_client(invocation, FS_ROLE_OPERATOR, &uploader.client));
	/* The files that dwz has made go first, as the others need them. */
	for (int shared = 1; shared >= 0; shared--)
		for (size_t i = 1; i < words->count; i++)
			if (is_shared(words->items[i]) == shared)
				FS_TRY(upload(&uploader, words->items[i]));
	invocation->exit_status = uploader.refused > 0;
	if (!invocation->json)
		return NULL;
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	json_t *outcomes = fs_take(uploader.outcomes);
	fs_page_json(&page, FS_JSON_OBJECT({ "uploads", outcomes }), false);
	return fs_page_print(&page);
}

static struct fs_error *take_words(struct fs_invocation *invocation, const struct fs_strings *given,
				   char **after_dashes)
{
	struct fs_strings *words = &invocation->operands;
	for (size_t i = 0; i < given->count; i++)
		FS_TRY(fs_strings_add(words, invocation->arena, given->items[i]));
	for (; after_dashes && *after_dashes; after_dashes++)
		FS_TRY(fs_strings_add(words, invocation->arena, *after_dashes));
	const char *action = words->count ? words->items[0] : "";
	bool uploads = fs_equal(action, "upload"), misses = fs_equal(action, "missing");
	if ((!uploads && !misses && !fs_equal(action, "list")) || uploads != (words->count > 1))
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "expected 'upload FILE...', 'missing' or 'list'"),
			"see '" FS_CLI_NAME " symbols --help'");
	if (!misses && (invocation->since || invocation->until || invocation->services.count ||
			invocation->hosts.count || invocation->releases.count || invocation->labels.count))
		return fs_error_remedy(
			fs_error_new(FS_USAGE,
				     "symbols serve the whole fleet, so 'symbols %s' takes no filter",
				     action),
			"leave it out");
	return NULL;
}

static struct fs_error *run_symbols(struct fs_invocation *invocation)
{
	const char *action = invocation->operands.items[0];
	if (fs_equal(action, "upload"))
		return run_upload(invocation);
	return fs_equal(action, "list")
		       ? fs_invocation_ask_filtered(invocation, "Symbols", &fs_symbols_renderer)
		       : fs_invocation_ask_filtered(invocation, "MissingSymbols",
						    &fs_missing_symbols_renderer);
}

const struct fs_command fs_symbols_command = {
	.name = "symbols",
	.operands = { "WHAT" },
	.usage = "missing|list [OPTION]...\nupload FILE... [OPTION]...",
	.verbs = "missing|upload|list",
	.summary = "Name the code of stripped builds",
	.description = "Stripped code is named on the aggregator, from files that have its symbols.\n\n"
		       "  missing         The builds that lack names, by their crashes and samples.\n"
		       "  upload FILE...  Gives the aggregator unstripped executables and libraries, or\n"
		       "                  debug files. They name what is stored and what is to come.\n"
		       "                  Needs operator.token.\n"
		       "  list            The builds that the aggregator has symbols for.",
	.example = "symbols upload build/shop.debug",
	.default_span = 7 * FS_DAY,
	.default_limit = 30,
	.take_words = take_words,
	.run = run_symbols,
};
