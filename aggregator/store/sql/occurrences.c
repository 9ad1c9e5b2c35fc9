/*
 * Occurrences have one writer at a time, and the last of each signature is never deleted, so their row IDs
 * give the order of arrival. The deleted ones still count in a death's number.
 */
#include <inttypes.h>

#include "aggregator/store/sql/tables.h"

struct fs_error *fs_sql_number_death(struct fs_db *db, int64_t signature, int64_t occurrence, int64_t *ret)
{
	return fs_db_integer(db,
			     "SELECT CAST(sum(1 + skipped) AS BIGINT)"
			     " FROM occurrences INDEXED BY occurrences_by_arrival"
			     " WHERE signature = ? AND id <= ?",
			     FS_VALUES(FS_INT(signature), FS_INT(occurrence)), ret);
}

/* *ret is 0 if the death of that number was removed. */
static struct fs_error *find_number(struct fs_db *db, int64_t signature, uint64_t number, int64_t *ret)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_scan(db, "SELECT id, skipped FROM occurrences WHERE signature = ? ORDER BY id",
			   FS_VALUES(FS_INT(signature)));
	for (uint64_t at = 0; at < number && fs_rows_next(&rows);) {
		at += 1 + (uint64_t)fs_rows_integer(&rows, 1);
		*ret = at == number ? fs_rows_integer(&rows, 0) : 0;
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sql_pick_occurrence(struct fs_db *db, const char *id, uint64_t number,
					struct fs_arena *arena, Fs__Occurrence **ret)
{
	int64_t signature = 0, count = 0, occurrence = 0;
	FS_TRY(fs_sql_need_signature(db, id, &signature));
	FS_TRY(fs_sql_number_death(db, signature, INT64_MAX, &count));
	if (!number || number > (uint64_t)count)
		return fs_error_new(FS_GONE,
				    "crash %s has no occurrence %" PRIu64 ": its last is %" PRId64
				    "; fix: see 'fleetstack crash %s --list'",
				    id, number, count, id);
	FS_TRY(find_number(db, signature, number, &occurrence));
	if (!occurrence)
		return fs_error_new(FS_GONE,
				    "retention has removed occurrence %" PRIu64
				    " of crash %s; fix: pick one in 'fleetstack crash %s --list'",
				    number, id, id);
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db, "SELECT id, source, time, detail FROM occurrences WHERE id = ?",
					  FS_VALUES(FS_INT(occurrence)));
	if (!fs_rows_next(&rows) || fs_rows_integer(&rows, 3) == FS_DETAIL_NONE)
		return fs_rows_check(&rows)
			       ?: fs_error_new(FS_GONE,
					       "occurrence %" PRIu64
					       " of crash %s was only counted; fix: pick "
					       "one that has a report in 'fleetstack crash %s --list'",
					       number, id, id);
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db,
					     .terms = fs_filter_everything(0, 0).terms,
					     .arena = arena };
	const struct fs_matched_source *source = NULL;
	FS_TRY(fs_sql_match_source(&matcher, fs_rows_integer(&rows, 1), &source));
	FS_NEED(source && FS_MESSAGE_NEW(arena, *ret, occurrence));
	(*ret)->host = source->host;
	(*ret)->time_ns = fs_rows_integer(&rows, 2);
	(*ret)->number = number;
	(*ret)->is_picked = true;
	return fs_sql_read_report(db, fs_rows_integer(&rows, 0), arena, &(*ret)->crash);
}

static struct fs_error *describe_report(struct fs_db *db, int64_t occurrence, int64_t detail,
					Fs__ListedDeath *death)
{
	static const char *const words[] = { [FS_DETAIL_NONE] = "none",
					     [FS_DETAIL_NO_THREADS] = "no-stack",
					     [FS_DETAIL_ABRIDGED] = "abridged" };
	death->report = (uint64_t)detail < FS_COUNT(words) ? words[detail] : "full";
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	Fs__Crash *crash = NULL;
	if (detail != FS_DETAIL_NONE)
		FS_TRY(fs_sql_read_report(db, occurrence, &scratch, &crash));
	death->pid = crash ? crash->pid : 0;
	return NULL;
}

struct fs_error *fs_sql_list_deaths(struct fs_db *db, const struct fs_filter *filter, const char *id,
				    struct fs_arena *arena, struct fs_death_list *out)
{
	int64_t signature = 0, number = 0;
	FS_TRY(fs_sql_need_signature(db, id, &signature));
	FS_TRY(fs_sql_number_death(db, signature, INT64_MAX, &number));
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = filter->terms, .arena = arena };
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_scan(db,
					 "SELECT id, source, time, detail, skipped FROM occurrences WHERE "
					 "signature = ? ORDER BY id DESC",
					 FS_VALUES(FS_INT(signature)));
	for (; fs_rows_next(&rows); number -= 1 + fs_rows_integer(&rows, 4)) {
		int64_t time = fs_rows_integer(&rows, 2), detail = fs_rows_integer(&rows, 3);
		if (time < filter->since || time >= filter->until ||
		    (out->only_reported && detail == FS_DETAIL_NONE))
			continue;
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sql_match_source(&matcher, fs_rows_integer(&rows, 1), &source));
		if (!source || out->total++ >= out->limit)
			continue;
		Fs__ListedDeath *death;
		FS_NEED(FS_MESSAGE_NEW(arena, death, listed_death) && fs_array_push(&out->deaths, death));
		death->number = (uint64_t)number;
		death->time_ns = time;
		death->host = source->host->name;
		death->service = source->workload->service;
		death->release = source->workload->release;
		FS_TRY(describe_report(db, fs_rows_integer(&rows, 0), detail, death));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sql_list_arrivals(struct fs_db *db, const struct fs_filter *filter, uint64_t *position,
				      struct fs_arena *arena, fs_arrivals *out)
{
	int64_t last = 0;
	FS_TRY(fs_db_integer(db, "SELECT max(id) FROM occurrences", NULL, &last));
	uint64_t after = FS_MIN(*position, (uint64_t)last);
	*position = (uint64_t)last;
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = filter->terms, .arena = arena };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT source, public_id, count(*), max(time), min(time) <= first_seen"
			    " FROM occurrences NOT INDEXED CROSS JOIN signatures ON signatures.id = signature"
			    " WHERE occurrences.id > ? AND time >= ? AND time < ?"
			    " GROUP BY signature, source, public_id, first_seen"
			    " ORDER BY max(time), signature, source",
			    FS_VALUES(FS_INT(after), FS_INT(filter->since), FS_INT(filter->until)));
	while (fs_rows_next(&rows)) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sql_match_source(&matcher, fs_rows_integer(&rows, 0), &source));
		if (!source)
			continue;
		struct fs_arrived_deaths arrival = { .signature = fs_rows_text(&rows, 1, arena) };
		FS_NEED(arrival.signature && FS_MESSAGE_NEW(arena, arrival.message, arrival) &&
			fs_array_push(out, arrival));
		arrival.message->host = source->host->name;
		arrival.message->service = source->workload->service;
		arrival.message->release = source->workload->release;
		arrival.message->deaths = (uint64_t)fs_rows_integer(&rows, 2);
		arrival.message->time_ns = fs_rows_integer(&rows, 3);
		arrival.message->is_first = fs_rows_integer(&rows, 4);
	}
	return fs_rows_check(&rows);
}
