#include "aggregator/store/sql/room.h"
#include "aggregator/store/sqlite/tables.h"
#include "common/base/reader.h"

/* Past this, the frames that were kept for the next sites are dropped. */
#define RECALL_BYTES_MAX (16 * FS_MIB)

static struct fs_error *intern_site(struct fs_db *db, const struct fs_delivered_throw *thrown, int64_t time,
				    int64_t *ret)
{
	int64_t stack = 0;
	FS_AUTO(buffer) struct fs_buffer repeats = { 0 };
	FS_TRY(fs_sqlite_intern_stack(db, &thrown->stack, &stack));
	for (size_t i = 0; i < thrown->stack.definition->fold_count; i++)
		fs_buffer_put_varint(&repeats, thrown->stack.definition->folds[i].repeat);
	FS_TRY(fs_buffer_check(&repeats));
	return fs_db_integer(
		db,
		"INSERT INTO throw_sites (type, stack, text, repeats, last_time) VALUES (?1, ?2, ?3, ?4, ?5)"
		" ON CONFLICT DO UPDATE SET text = iif(?3 = '', text, ?3), repeats = ?4,"
		" last_time = max(last_time, ?5) RETURNING id",
		FS_VALUES(FS_TEXT(thrown->exception->type), FS_INT(stack),
			  FS_TEXT(thrown->exception->message), FS_BLOB(repeats.data, repeats.size),
			  FS_INT(thrown->count ? time : 0)),
		ret);
}

static struct fs_error *find_room(const struct fs_arrival *arrival, const char *service,
				  const struct fs_delivered_throw *thrown, bool *ret)
{
	int64_t site = 0;
	FS_TRY(fs_db_integer(arrival->db,
			     "SELECT id FROM throw_sites WHERE type = ? AND stack = (SELECT id FROM stacks "
			     "WHERE hash = ?)",
			     FS_VALUES(FS_TEXT(thrown->exception->type),
				       FS_BLOB(&thrown->stack.hash, sizeof thrown->stack.hash)),
			     &site));
	*ret = true;
	return site ? NULL
		    : fs_sql_take_room(arrival, FS_QUOTA_THROW_SITES, service,
				       arrival->delivery->limits.throw_sites, ret);
}

struct fs_error *fs_sqlite_put_throws(const struct fs_arrival *arrival,
				      const struct fs_delivered_throws *throws)
{
	struct fs_db *db = arrival->db;
	int64_t source = 0, time = arrival->delivery->time;
	uint64_t uncounted = throws->uncounted;
	FS_TRY(fs_sql_place_source(arrival, throws->workload, &source));
	FS_TRY(fs_db_run(db, "UPDATE sources SET last_throw = ?1 WHERE id = ?2 AND last_throw < ?1",
			 FS_VALUES(FS_INT(time), FS_INT(source))));
	for (size_t i = 0; i < throws->thrown_count; i++) {
		int64_t site = 0;
		bool has_room = false;
		FS_TRY(find_room(arrival, throws->workload->service, &throws->thrown[i], &has_room));
		if (!has_room) {
			uncounted += throws->thrown[i].count;
			arrival->limited[FS_QUOTA_THROW_SITES] += throws->thrown[i].count;
			continue;
		}
		FS_TRY(intern_site(db, &throws->thrown[i], time, &site));
		if (arrival->delivery->alerting->rules.new_exceptions)
			FS_TRY(fs_sql_announce_if_new(arrival, throws->workload, &throws->thrown[i]));
		if (throws->thrown[i].count)
			FS_TRY(fs_db_run(db,
					 "INSERT INTO throws VALUES (?1, ?2, ?3, ?4)"
					 " ON CONFLICT DO UPDATE SET count = count + ?4",
					 FS_VALUES(FS_INT(time), FS_INT(source), FS_INT(site),
						   FS_INT(throws->thrown[i].count))));
	}
	if (!uncounted && !throws->late_processes)
		return NULL;
	return fs_db_run(
		db,
		"INSERT INTO throw_gaps VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
		" SET uncounted = uncounted + ?3, late_processes = late_processes + ?4",
		FS_VALUES(FS_INT(time), FS_INT(source), FS_INT(uncounted), FS_INT(throws->late_processes)));
}

struct listing {
	struct fs_source_matcher matcher;
	struct fs_throw_records *out;
	struct fs_map frames, positions; /* by ID: a frame, and a site's place in `out` */
};

static void fs_cleanup_listing(struct listing *listing)
{
	fs_cleanup_source_matcher(&listing->matcher);
	fs_map_fini(&listing->frames);
	fs_map_fini(&listing->positions);
}

struct fs_error *fs_sqlite_decode_site(const struct fs_rows *rows, struct fs_map *frames,
				       struct fs_arena *arena, struct fs_throw_site *ret)
{
	FS_NEED(FS_MESSAGE_NEW(arena, ret->exception, exception) &&
		(ret->exception->type = fs_rows_text(rows, 1, arena)) &&
		(ret->exception->message = fs_rows_text(rows, 2, arena)));
	FS_TRY(fs_sqlite_read_stack(rows->db, (uint64_t)fs_rows_integer(rows, 3), frames, arena,
				    &ret->stack));
	ProtobufCBinaryData packed = fs_rows_blob(rows, 4);
	struct fs_reader repeats = { .data = packed.data, .size = packed.len };
	for (size_t i = 0; i < ret->stack.fold_count; i++)
		ret->stack.folds[i].repeat = fs_reader_varint(&repeats);
	return NULL;
}

static struct fs_error *read_site(struct listing *listing, const struct fs_rows *rows)
{
	struct fs_throw_site site;
	FS_TRY(fs_sqlite_decode_site(rows, &listing->frames, listing->matcher.arena, &site));
	int64_t id = fs_rows_integer(rows, 0);
	size_t *position = fs_map_put(&listing->positions, &id, sizeof id, sizeof *position, NULL);
	FS_NEED(position && fs_array_push(&listing->out->sites, site));
	*position = listing->out->sites.count - 1;
	return NULL;
}

/* With it come all sites of its type, as a fuller stack for the same throws may be from another time. */
static struct fs_error *find_site(struct listing *listing, int64_t id, size_t *ret)
{
	if (!fs_map_get(&listing->positions, &id, sizeof id)) {
		FS_AUTO(rows)
		struct fs_rows rows = fs_db_query(listing->matcher.db,
						  "SELECT " FS_SITE_COLUMNS " FROM throw_sites"
						  " WHERE type = (SELECT type FROM throw_sites WHERE id = ?)",
						  FS_VALUES(FS_INT(id)));
		while (fs_rows_next(&rows))
			FS_TRY(read_site(listing, &rows));
		FS_TRY(fs_rows_check(&rows));
	}
	const size_t *position = fs_map_get(&listing->positions, &id, sizeof id);
	if (!position)
		return fs_db_damaged(fs_error_new(FS_GONE, "a throw site is missing"));
	*ret = *position;
	return NULL;
}

static struct fs_error *read_counts(struct listing *listing)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		listing->matcher.db,
		"SELECT source, site, total(count), max(time) FROM throws"
		" WHERE time >= ? AND time < ? GROUP BY source, site",
		FS_VALUES(FS_INT(listing->out->thinning.since), FS_INT(listing->out->thinning.until)));
	while (fs_rows_next(&rows)) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sql_match_source(&listing->matcher, fs_rows_integer(&rows, 0), &source));
		if (!source)
			continue;
		struct fs_throw_count count = { source->host, source->workload, 0,
						(uint64_t)fs_rows_integer(&rows, 2),
						fs_rows_integer(&rows, 3) };
		FS_TRY(find_site(listing, fs_rows_integer(&rows, 1), &count.site));
		FS_NEED(fs_array_push(&listing->out->counts, count));
	}
	return fs_rows_check(&rows);
}

static struct fs_error *read_gaps(struct listing *listing)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		listing->matcher.db,
		"SELECT source, total(uncounted), total(late_processes) FROM throw_gaps"
		" WHERE time >= ? AND time < ? GROUP BY source",
		FS_VALUES(FS_INT(listing->out->thinning.since), FS_INT(listing->out->thinning.until)));
	while (fs_rows_next(&rows)) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sql_match_source(&listing->matcher, fs_rows_integer(&rows, 0), &source));
		if (!source)
			continue;
		struct fs_throw_gap gap = { source->workload, (uint64_t)fs_rows_integer(&rows, 1),
					    (uint64_t)fs_rows_integer(&rows, 2) };
		FS_NEED(fs_array_push(&listing->out->gaps, gap));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sqlite_list_throws(struct fs_db *db, const struct fs_filter *filter,
				       struct fs_arena *arena, struct fs_throw_records *out)
{
	FS_AUTO(listing)
	struct listing listing = { .matcher = { .db = db, .terms = filter->terms, .arena = arena },
				   .out = out };
	return fs_sqlite_get_thinning(db, filter, &out->thinning) ?: read_counts(&listing) ?: read_gaps(&listing);
}

/* The table is the writer's alone, and follows from the sites: so it is right under any rules, old or new. */
struct fs_error *fs_sqlite_recall_throws(struct fs_db *db, fs_throw_identifier *identify, const void *context)
{
	FS_TRY(fs_db_script(
		db,
		"CREATE TEMP TABLE IF NOT EXISTS known_throws (fingerprint BLOB PRIMARY KEY) WITHOUT ROWID"));
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(map) struct fs_map frames = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db, "SELECT " FS_SITE_COLUMNS " FROM throw_sites", NULL);
	while (fs_rows_next(&rows)) {
		struct fs_throw_site site;
		struct fs_hash fingerprint;
		bool is_new = false;
		FS_TRY(fs_sqlite_decode_site(&rows, &frames, &arena, &site));
		FS_TRY(identify(context, &site, &fingerprint));
		FS_TRY(fs_sql_learn_throw(db, &fingerprint, &is_new));
		if (arena.used > RECALL_BYTES_MAX) {
			fs_map_fini(&frames);
			fs_arena_fini(&arena);
		}
	}
	return fs_rows_check(&rows);
}
