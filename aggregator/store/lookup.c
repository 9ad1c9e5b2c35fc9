#include "aggregator/store/lookup.h"

#include <ctype.h>

enum {
	CANDIDATES_SHOWN = 4
};

static struct fs_error *refuse_ambiguous(const char *prefix, const fs_signatures *found)
{
	FS_AUTO(buffer) struct fs_buffer ids = { 0 };
	for (size_t i = 0; i < FS_MIN(found->count, CANDIDATES_SHOWN); i++)
		fs_buffer_printf(&ids, "%s%s", i ? ", " : "", found->items[i]->id);
	return fs_error_remedy(fs_error_new(FS_USAGE, "%zu crashes have an ID that starts with '%s': %s%s",
					    found->count, prefix, fs_buffer_text(&ids),
					    found->count > CANDIDATES_SHOWN ? " and more" : ""),
			       "give more of the ID");
}

static struct fs_error *refuse_unknown(struct fs_store *store, const struct fs_filter *filter,
				       const char *prefix, struct fs_arena *arena)
{
	struct fs_filter everything = fs_filter_everything(filter->now, filter->deadline);
	FS_AUTO(array) fs_signatures found = { 0 };
	FS_TRY(store->ops->list_signatures(store, &everything, prefix, arena, &found));
	if (found.count)
		return fs_error_remedy(
			fs_error_new(FS_GONE, "crash %s has no occurrence that the filters match", prefix),
			"leave them out");
	return fs_error_remedy(fs_error_new(FS_GONE, "no crash has an ID that starts with '%s'", prefix),
			       "list them with 'fleetstack crashes'");
}

struct fs_error *fs_store_look_up(struct fs_store *store, const struct fs_filter *filter, const char *typed,
				  struct fs_arena *arena, Fs__Signature **ret)
{
	char *prefix = fs_arena_strdup(arena, typed);
	FS_NEED(prefix);
	for (char *at = prefix; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	FS_AUTO(array) fs_signatures found = { 0 };
	FS_TRY(store->ops->list_signatures(store, filter, prefix, arena, &found));
	if (found.count != 1)
		return found.count ? refuse_ambiguous(prefix, &found)
				   : refuse_unknown(store, filter, prefix, arena);
	*ret = found.items[0];
	return NULL;
}
