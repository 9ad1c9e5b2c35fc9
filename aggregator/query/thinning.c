/* An answer says what retention has taken from its range. */
#include "aggregator/query/query.h"
#include "common/base/text.h"

struct fs_error *fs_query_add_note(const struct fs_query *query, const char *note)
{
	Fs__Scope *scope = query->scope;
	if (*note && !strstr(scope->note, note) && strlen(scope->note) + strlen(note) < FS_STRING_MAX)
		FS_NEED(scope->note = fs_arena_printf(query->arena, "%s%s%s", scope->note,
						      *scope->note ? " " : "", note));
	return NULL;
}

static struct fs_error *note_removal(const struct fs_query *query, const char *things, int64_t before,
				     const char *exception)
{
	char time[FS_TIME_TEXT_MAX], note[256];
	snprintf(note, sizeof note, "Retention has removed the %s from before %s%s.", things,
		 fs_format_time(before, time), exception);
	return query->filter.since < before ? fs_query_add_note(query, note) : NULL;
}

struct fs_error *fs_query_note_thinning(const struct fs_query *query, const struct fs_thinning *thinning)
{
	Fs__Scope *scope = query->scope;
	FS_TRY(fs_query_add_note(query, thinning->shortfall ?: ""));
	FS_TRY(note_removal(query, "data", thinning->profiles_removed, ""));
	if (!thinning->resolution)
		return NULL;
	char span[FS_TIME_TEXT_MAX], since[FS_TIME_TEXT_MAX], until[FS_TIME_TEXT_MAX], note[256];
	scope->resolution_ns = FS_MAX(scope->resolution_ns, thinning->resolution);
	snprintf(note, sizeof note, "Of some of this time, retention has left only sums over %s.",
		 fs_format_duration(thinning->resolution, span));
	FS_TRY(fs_query_add_note(query, note));
	if (thinning->since == query->filter.since && thinning->until == query->filter.until)
		return NULL;
	scope->since_ns = thinning->since;
	scope->until_ns = thinning->until == query->filter.until ? scope->until_ns : thinning->until;
	snprintf(note, sizeof note, "So the range is widened: %s to %s.",
		 fs_format_time(scope->since_ns, since), fs_format_time(scope->until_ns, until));
	return fs_query_add_note(query, note);
}

struct fs_error *fs_query_note_removal(const struct fs_query *query, enum fs_removal removal, int64_t first)
{
	struct fs_thinning thinning;
	/* An empty range, so that a cluster answers about crashes without ClickHouse. */
	struct fs_filter range = query->filter;
	range.until = range.since;
	FS_TRY(query->store->ops->get_thinning(query->store, &range, &thinning));
	if (removal == FS_REMOVED_READINGS)
		return note_removal(query, "data", thinning.profiles_removed, "");
	int64_t before = removal == FS_REMOVED_DEATHS ? thinning.deaths_removed : thinning.alerts_removed;
	return first < before ? note_removal(query, removal == FS_REMOVED_DEATHS ? "deaths" : "alerts",
					     before, ", but for a few of each crash")
			      : NULL;
}
