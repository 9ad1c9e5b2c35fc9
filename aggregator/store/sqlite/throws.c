#include "aggregator/store/sqlite/tables.h"
#include "common/base/reader.h"

static struct fs_error *intern_site(struct fs_db *db, const struct fs_delivered_throw *thrown, int64_t *ret)
{
	int64_t stack = 0;
	FS_AUTO(buffer) struct fs_buffer repeats = { 0 };
	FS_TRY(fs_sqlite_intern_stack(db, &thrown->stack, &stack));
	for (size_t i = 0; i < thrown->stack.definition->fold_count; i++)
		fs_buffer_put_varint(&repeats, thrown->stack.definition->folds[i].repeat);
	FS_TRY(fs_buffer_check(&repeats));
	return fs_db_integer(
		db,
		"INSERT INTO throw_sites (type, stack, text, repeats) VALUES (?1, ?2, ?3, ?4)"
		" ON CONFLICT DO UPDATE SET text = iif(?3 = '', text, ?3), repeats = ?4 RETURNING id",
		FS_VALUES(FS_TEXT(thrown->exception->type), FS_INT(stack),
			  FS_TEXT(thrown->exception->message), FS_BLOB(repeats.data, repeats.size)),
		ret);
}

struct fs_error *fs_sqlite_put_throws(const struct fs_arrival *arrival,
				      const struct fs_delivered_throws *throws)
{
	struct fs_db *db = arrival->db;
	int64_t source = 0, time = arrival->delivery->time;
	FS_TRY(fs_sqlite_intern_source(db, arrival->host, throws->workload, arrival->delivery->now, &source));
	for (size_t i = 0; i < throws->thrown_count; i++) {
		int64_t site = 0;
		FS_TRY(intern_site(db, &throws->thrown[i], &site));
		if (throws->thrown[i].count)
			FS_TRY(fs_db_run(db,
					 "INSERT INTO throws VALUES (?1, ?2, ?3, ?4)"
					 " ON CONFLICT DO UPDATE SET count = count + ?4",
					 FS_VALUES(FS_INT(time), FS_INT(source), FS_INT(site),
						   FS_INT(throws->thrown[i].count))));
	}
	if (!throws->uncounted && !throws->late_processes)
		return NULL;
	return fs_db_run(db,
			 "INSERT INTO throw_gaps VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
			 " SET uncounted = uncounted + ?3, late_processes = late_processes + ?4",
			 FS_VALUES(FS_INT(time), FS_INT(source), FS_INT(throws->uncounted),
				   FS_INT(throws->late_processes)));
}

struct listing {
	struct fs_source_matcher matcher;
	const struct fs_filter *filter;
	struct fs_throw_records *out;
	struct fs_map frames, positions; /* by ID: a frame, and a site's place in `out` */
};

static void fs_cleanup_listing(struct listing *listing)
{
	fs_cleanup_source_matcher(&listing->matcher);
	fs_map_fini(&listing->frames);
	fs_map_fini(&listing->positions);
}

static struct fs_error *read_site(struct listing *listing, const struct fs_rows *rows)
{
	struct fs_arena *arena = listing->matcher.arena;
	struct fs_throw_site site;
	FS_NEED(FS_MESSAGE_NEW(arena, site.exception, exception) &&
		(site.exception->type = fs_rows_text(rows, 1, arena)) &&
		(site.exception->message = fs_rows_text(rows, 2, arena)));
	FS_TRY(fs_sqlite_read_stack(listing->matcher.db, (uint64_t)fs_rows_integer(rows, 3), &listing->frames,
				    arena, &site.stack));
	ProtobufCBinaryData packed = fs_rows_blob(rows, 4);
	struct fs_reader repeats = { .data = packed.data, .size = packed.len };
	for (size_t i = 0; i < site.stack.fold_count; i++)
		site.stack.folds[i].repeat = fs_reader_varint(&repeats);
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
						  "SELECT id, type, text, stack, repeats FROM throw_sites"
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
	struct fs_rows rows =
		fs_db_query(listing->matcher.db,
			    "SELECT source, site, total(count), max(time) FROM throws"
			    " WHERE time >= ? AND time < ? GROUP BY source, site",
			    FS_VALUES(FS_INT(listing->filter->since), FS_INT(listing->filter->until)));
	while (fs_rows_next(&rows)) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sqlite_match_source(&listing->matcher, fs_rows_integer(&rows, 0), &source));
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
	struct fs_rows rows =
		fs_db_query(listing->matcher.db,
			    "SELECT source, total(uncounted), total(late_processes) FROM throw_gaps"
			    " WHERE time >= ? AND time < ? GROUP BY source",
			    FS_VALUES(FS_INT(listing->filter->since), FS_INT(listing->filter->until)));
	while (fs_rows_next(&rows)) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sqlite_match_source(&listing->matcher, fs_rows_integer(&rows, 0), &source));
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
				   .filter = filter,
				   .out = out };
	return read_counts(&listing) ?: read_gaps(&listing);
}
