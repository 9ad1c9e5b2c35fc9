#include "proto/rpc/precedent.h"

/* An aggregator keeps one for each agent. */
#define PREFIX_MAX (4 * FS_KIB)
#define TEXTS_MAX 512

struct fs_precedent *fs_precedent_new(const Fs__Request *request, const struct fs_buffer *body)
{
	const char *const texts[] = { request->method, request->token, request->clocks->boot_id };
	size_t size = 0, prefix_size = FS_MIN(body->size, PREFIX_MAX);
	for (size_t i = 0; i < FS_COUNT(texts); i++)
		size += strlen(texts[i]) + 1;
	struct fs_precedent *precedent =
		size <= TEXTS_MAX ? malloc(sizeof *precedent + size + prefix_size) : NULL;
	if (!precedent)
		return NULL;
	const char **copies[] = { &precedent->method, &precedent->token, &precedent->boot_id };
	char *room = (char *)(precedent + 1);
	for (size_t i = 0; i < FS_COUNT(texts); i++) {
		*copies[i] = room;
		room = stpcpy(room, texts[i]) + 1;
	}
	precedent->number = request->keep_as;
	precedent->prefix = fs_bytes(memcpy(room, fs_buffer_text(body), prefix_size), prefix_size);
	return precedent;
}

struct fs_error *fs_precedent_complete(const struct fs_precedent *precedent, Fs__Request *request)
{
	if (!precedent || precedent->number != request->follows)
		return fs_error_remedy(
			fs_error_new(FS_UNAVAILABLE,
				     "the request follows one that its connection has not kept"),
			"send it whole");
	request->method = precedent->method;
	request->token = precedent->token;
	if (request->clocks)
		request->clocks->boot_id = precedent->boot_id;
	return NULL;
}
