#include "proto/rpc/servers.h"

#include "common/base/text.h"
#include "proto/rpc/address.h"

#define SEPARATORS ", \t\r\n"

/* A socket's path may hold separators, so only the next scheme ends it. */
static size_t first_length(const char *list)
{
	size_t length = strcspn(list, SEPARATORS);
	while (fs_starts_with(list, "ipc://") && list[length]) {
		const char *next = list + length + strspn(list + length, SEPARATORS);
		if (!*next || fs_starts_with(next + strspn(next, "abcdefghijklmnopqrstuvwxyz+"), "://"))
			break;
		length = (size_t)(next - list) + strcspn(next, SEPARATORS);
	}
	return length;
}

struct fs_error *fs_servers_split(struct fs_arena *arena, const char *list, struct fs_strings *out)
{
	while (*(list += strspn(list, SEPARATORS))) {
		const char *url = fs_arena_copy(arena, list, first_length(list));
		FS_NEED(url);
		list += strlen(url);
		bool is_known = false;
		for (size_t i = 0; i < out->count; i++)
			is_known |= fs_equal(out->items[i], url);
		FS_TRY(is_known ? NULL : fs_strings_add(out, arena, url));
	}
	return NULL;
}

static struct fs_error *check_each(const char *list, struct fs_error *(*check)(const char *url))
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_strings urls = { 0 };
	FS_TRY(fs_servers_split(&arena, list, &urls));
	for (size_t i = 0; i < urls.count; i++)
		FS_TRY(check(urls.items[i]));
	return urls.count ? NULL : fs_address_check(list);
}

struct fs_error *fs_servers_check(const char *list)
{
	return check_each(list, fs_address_check);
}

struct fs_error *fs_servers_require_private(const char *list)
{
	return check_each(list, fs_address_require_private);
}

struct fs_error *fs_servers_join(struct fs_arena *arena, const struct fs_strings *lists, const char **ret)
{
	struct fs_strings urls = { 0 };
	for (size_t i = 0; i < lists->count; i++)
		FS_TRY(fs_servers_split(arena, lists->items[i], &urls));
	*ret = urls.count ? urls.items[0] : FS_DEFAULT_SERVER;
	for (size_t i = 1; i < urls.count; i++)
		FS_NEED(*ret = fs_arena_printf(arena, "%s,%s", *ret, urls.items[i]));
	return NULL;
}

bool fs_servers_have_tls(const char *list)
{
	return strstr(list, "tls+tcp://");
}
