#include "aggregator/alert/target.h"

#include "aggregator/alert/http.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define ROUTE " service="

static struct fs_error *parse(struct fs_arena *arena, const char *text, struct fs_target *ret)
{
	char *address = fs_arena_strdup(arena, text);
	FS_NEED(address);
	*ret = (struct fs_target){ .address = "" };
	char *route = strstr(address, ROUTE), *rest = route ? route + strlen(ROUTE) : NULL;
	if (route)
		*route = '\0';
	while (rest) {
		const char *glob = fs_text_trim(strsep(&rest, ","));
		if (!*glob || strstr(glob, ROUTE))
			return fs_error_remedy(fs_error_new(FS_USAGE, "the list of services is malformed"),
					       "end the value with ' service=GLOB,GLOB'");
		FS_TRY(fs_strings_add(&ret->services, arena, glob));
	}
	ret->address = fs_text_trim(address);
	return NULL;
}

struct fs_error *fs_target_load(struct fs_arena *arena, const char *text, struct fs_target *ret)
{
	FS_TRY(parse(arena, text, ret));
	if (*ret->address != '@')
		return NULL;
	FS_AUTO(buffer) struct fs_buffer content = { 0 };
	FS_TRY(fs_file_read_text(ret->address + 1, 8 * FS_KIB, &content));
	char *copy = fs_arena_strdup(arena, fs_buffer_text(&content));
	FS_NEED(copy);
	ret->address = fs_text_trim(copy);
	return NULL;
}

struct fs_error *fs_target_check(const char *text, struct fs_error *(*check_address)(const char *))
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_target target = { .address = "" };
	FS_TRY(parse(&arena, text, &target));
	if (*target.address == '@')
		return NULL;
	struct fs_error *error = check_address(target.address);
	return error && strchr(target.address, ' ')
		       ? fs_error_remedy(error, "only ' service=GLOB,GLOB' may follow it")
		       : error;
}

struct fs_error *fs_target_check_url(const char *text)
{
	return fs_target_check(text, fs_http_check_url);
}
