/*
 * An SQLite store enters as batches whose identities follow from its rows, so a step that is repeated counts
 * once. What it has only as a sum becomes one batch at the start of that span.
 */
#include "aggregator/store/cluster/clickhouse/parcel.h"
#include "aggregator/store/sqlite/tables.h"

#define STEP_BYTES (16 * FS_MIB)

enum {
	SOURCE_BITS = 32 /* of the cursor of samples, below the day */
};

/* Each has a cursor, which is FS_NEVER once it is done. */
enum phase {
	SITES,
	THROWS,
	SAMPLES,
	PHASE_COUNT
};

static const char *const cursor_names[] = { "ch.copy.sites", "ch.copy.throws", "ch.copy.samples" };

struct shipment {
	struct fs_ch_parcel parcel;
	struct fs_ch_shard *shard;
};

struct stored_stack {
	uint64_t id;
	struct fs_stack definition; /* without frames until a shard needs it */
};

struct copier {
	struct fs_clickhouse *clickhouse;
	struct fs_db *db;
	int64_t horizons[FS_CH_TIERS]; /* before which a tier may be gone from SQLite */
	struct fs_arena arena;
	struct fs_map stacks, frames, threads; /* by their IDs there */
	FS_ARRAY(struct shipment) shipments;
	size_t size;
};

static void fs_cleanup_copier(struct copier *copier)
{
	FS_ARRAY_EACH(shipment, &copier->shipments)
		fs_cleanup_ch_parcel(&shipment->parcel);
	fs_array_fini(&copier->shipments);
	fs_map_fini(&copier->stacks);
	fs_map_fini(&copier->frames);
	fs_map_fini(&copier->threads);
	fs_arena_fini(&copier->arena);
}

static uint64_t read_id(const struct fs_rows *rows, int column)
{
	struct fs_hash hash = { 0 };
	ProtobufCBinaryData stored = fs_rows_blob(rows, column);
	if (stored.len == sizeof hash)
		memcpy(&hash, stored.data, sizeof hash);
	return fs_hash_short(&hash);
}

/* *ret lasts until the next is added. `part` tells apart what else a source has at that time. */
static struct fs_error *add_shipment(struct copier *copier, const char *host, int64_t source, int64_t part,
				     int64_t time, struct shipment **ret)
{
	struct fs_hash identity = fs_hash_bytes((int64_t[]){ source, part, time }, 3 * sizeof(int64_t));
	FS_NEED(fs_array_push(&copier->shipments,
			      (struct shipment){ { .time = time, .identity = fs_hash_short(&identity) },
						 fs_ch_shard_of(copier->clickhouse, host) }));
	*ret = &copier->shipments.items[copier->shipments.count - 1];
	return NULL;
}

static struct fs_error *seal(struct copier *copier, struct shipment *shipment, struct fs_ch_counts *counts)
{
	FS_TRY(fs_ch_parcel_add(&shipment->parcel, counts));
	copier->size += shipment->parcel.rows.size +
			shipment->parcel.stacks.count * sizeof(struct fs_ch_needed_stack);
	return NULL;
}

static struct fs_error *ship(struct copier *copier)
{
	for (size_t number = 0; number < copier->clickhouse->shard_count; number++) {
		struct fs_ch_errand *first = NULL, **end = &first;
		FS_ARRAY_EACH(shipment, &copier->shipments) {
			if (shipment->shard->number == number) {
				*end = &shipment->parcel.errand;
				end = &(*end)->next;
			}
		}
		struct fs_error *error =
			first ? fs_ch_store_block(&copier->clickhouse->shards[number], first) : NULL;
		for (; first; first = first->next) {
			error = error ?: fs_take(first->error);
			fs_error_free(first->error);
		}
		FS_TRY(error);
	}
	return NULL;
}

static struct fs_error *find_stack(struct copier *copier, uint64_t stored_id, struct shipment *shipment,
				   uint64_t *ret_id)
{
	bool is_new = false;
	struct stored_stack *stack =
		fs_map_put(&copier->stacks, &stored_id, sizeof stored_id, sizeof *stack, &is_new);
	FS_NEED(stack);
	if (is_new) {
		FS_AUTO(rows)
		struct fs_rows rows = fs_db_query(copier->db, "SELECT hash FROM stacks WHERE id = ?",
						  FS_VALUES(FS_INT(stored_id)));
		if (!fs_rows_next(&rows))
			return fs_rows_check(&rows)
				       ?: fs_db_damaged(fs_error_new(FS_GONE, "a stack is missing"));
		stack->id = read_id(&rows, 0);
	}
	*ret_id = stack->id;
	if (fs_ch_known_get(shipment->shard, FS_CH_STACK, stack->id) >= fs_ch_epoch(shipment->parcel.time))
		return NULL;
	if (!stack->definition.frames)
		FS_TRY(fs_sqlite_read_stack(copier->db, stored_id, &copier->frames, &copier->arena,
					    &stack->definition));
	FS_NEED(fs_array_push(&shipment->parcel.stacks,
			      (struct fs_ch_needed_stack){ stack->id, &stack->definition }));
	return NULL;
}

struct series {
	int64_t id, source, first_time, last_time;
	uint64_t period;
	const char *host, *sampler;
};

static struct fs_error *copy_span(struct copier *copier, const struct series *series, int64_t start,
				  int64_t span)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	FS_AUTO(counts) struct fs_counts stored = { 0 };
	FS_TRY(fs_sqlite_read_counts(copier->db, series->id, start, start + span, &scratch, &stored));
	if (span > 1 && !stored.rows.count && !stored.lost && !stored.unsampled_ns)
		return NULL;
	struct shipment *shipment = NULL;
	FS_TRY(add_shipment(copier, series->host, series->source, series->id, start, &shipment));
	FS_AUTO(ch_counts)
	struct fs_ch_counts counts = { .kind = FS_CH_SAMPLES,
				       .source = series->source,
				       .period = series->period,
				       .sampler = series->sampler,
				       .first_time = FS_MAX(start, series->first_time),
				       .last_time = FS_MIN(start + span - 1, series->last_time),
				       .lost = stored.lost,
				       .unsampled = stored.unsampled_ns };
	FS_ARRAY_EACH(row, &stored.rows) {
		struct fs_ch_entry entry = { .count = row->samples,
					     .peaks = row->repeats,
					     .peak_count = row->repeat_count };
		FS_TRY(fs_sql_read_thread(copier->db, row->thread, &copier->threads, &copier->arena,
					  &entry.name));
		FS_TRY(find_stack(copier, row->stack, shipment, &entry.stack));
		FS_NEED(fs_array_push(&counts.entries, entry));
	}
	return seal(copier, shipment, &counts);
}

static struct fs_error *copy_series(struct copier *copier, const struct series *series, int64_t day)
{
	int64_t time = day;
	for (size_t tier = FS_TIER_DAYS; tier > FS_TIER_BATCHES; tier--)
		for (; time < FS_MIN(copier->horizons[tier - 1], day + FS_DAY); time += fs_ch_spans[tier])
			FS_TRY(copy_span(copier, series, time, fs_ch_spans[tier]));
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		copier->db, "SELECT DISTINCT time FROM samples WHERE series = ? AND time >= ? AND time < ?",
		FS_VALUES(FS_INT(series->id), FS_INT(time), FS_INT(day + FS_DAY)));
	while (fs_rows_next(&rows))
		FS_TRY(copy_span(copier, series, fs_rows_integer(&rows, 0), 1));
	return fs_rows_check(&rows);
}

/* SQLite knows only the first and the last time at which a stack was among the deepest of a span. */
static struct fs_error *copy_depths(struct copier *copier, const char *host, int64_t source, int64_t day)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		copier->db,
		"WITH own AS (SELECT * FROM depths WHERE source = ?1 AND end > ?2 AND end <= ?3)"
		" SELECT time, stack, used, size, hash FROM (SELECT first_time AS time, * FROM own"
		" UNION SELECT last_time, * FROM own) JOIN stacks ON stacks.id = stack",
		FS_VALUES(FS_INT(source), FS_INT(day), FS_INT(day + FS_DAY)));
	while (fs_rows_next(&rows)) {
		struct shipment *shipment = NULL;
		FS_TRY(add_shipment(copier, host, source, -fs_rows_integer(&rows, 1),
				    fs_rows_integer(&rows, 0), &shipment));
		struct fs_ch_depth depth = { read_id(&rows, 4), (uint64_t)fs_rows_integer(&rows, 2),
					     (uint64_t)fs_rows_integer(&rows, 3) };
		FS_TRY(seal(copier, shipment,
			    &(struct fs_ch_counts){
				    .kind = FS_CH_SAMPLES, .source = source, .depths = { &depth, 1, 1 } }));
	}
	return fs_rows_check(&rows);
}

/* Day by day, so that a block falls into one partition. The cursor is a day, and the next source in it. */
static struct fs_error *copy_samples(struct copier *copier, int64_t *cursor)
{
	int64_t day = (*cursor >> SOURCE_BITS) * FS_DAY, next = *cursor & UINT32_MAX, last = 0;
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		copier->db,
		"SELECT series.id, source, first_time, last_time, period, name, sampler FROM series"
		" JOIN sources ON sources.id = source JOIN hosts ON hosts.id = host"
		" WHERE source >= ? AND last_time >= ? AND first_time < ? ORDER BY source",
		FS_VALUES(FS_INT(next), FS_INT(day), FS_INT(day + FS_DAY)));
	while (fs_rows_next(&rows)) {
		struct series series = { fs_rows_integer(&rows, 0),
					 fs_rows_integer(&rows, 1),
					 fs_rows_integer(&rows, 2),
					 fs_rows_integer(&rows, 3),
					 (uint64_t)fs_rows_integer(&rows, 4),
					 fs_rows_text(&rows, 5, &copier->arena),
					 fs_rows_text(&rows, 6, &copier->arena) };
		FS_NEED(series.host && series.sampler);
		if (series.source != last && copier->size > STEP_BYTES) {
			*cursor += series.source - next;
			return NULL;
		}
		if (series.source != last)
			FS_TRY(copy_depths(copier, series.host, last = series.source, day));
		FS_TRY(copy_series(copier, &series, day));
	}
	FS_TRY(fs_rows_check(&rows));
	FS_TRY(fs_db_integer(copier->db, "SELECT min(max(first_time, ?1)) FROM series WHERE last_time >= ?1",
			     FS_VALUES(FS_INT(day + FS_DAY)), &day));
	*cursor = day ? day / FS_DAY << SOURCE_BITS : FS_NEVER;
	return NULL;
}

static struct fs_error *copy_throws_at(struct copier *copier, const char *host, int64_t source, int64_t time)
{
	const struct fs_value *key = FS_VALUES(FS_INT(time), FS_INT(source));
	const uint64_t peak = (uint64_t)time;
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	FS_AUTO(ch_counts) struct fs_ch_counts counts = { .kind = FS_CH_THROWS, .source = source };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(copier->db,
			    "SELECT type, hash, count FROM throws JOIN throw_sites ON throw_sites.id = site"
			    " JOIN stacks ON stacks.id = stack WHERE time = ? AND source = ?",
			    key);
	while (fs_rows_next(&rows)) {
		struct fs_ch_entry entry = { fs_rows_text(&rows, 0, &scratch), read_id(&rows, 1),
					     (uint64_t)fs_rows_integer(&rows, 2), &peak, 1 };
		FS_NEED(entry.name && fs_array_push(&counts.entries, entry));
	}
	FS_AUTO(rows)
	struct fs_rows gap = fs_db_query(
		copier->db, "SELECT uncounted, late_processes FROM throw_gaps WHERE time = ? AND source = ?",
		key);
	if (fs_rows_next(&gap)) {
		counts.lost = (uint64_t)fs_rows_integer(&gap, 0);
		counts.unsampled = fs_rows_integer(&gap, 1);
	}
	struct shipment *shipment = NULL;
	FS_TRY(fs_rows_check(&rows) ?: fs_rows_check(&gap) ?: add_shipment(copier, host, source, 0, time, &shipment));
	return seal(copier, shipment, &counts);
}

/* The cursor is the next time. */
static struct fs_error *copy_throws(struct copier *copier, int64_t *cursor)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(copier->db,
			    "SELECT time, source, (SELECT name FROM sources JOIN hosts ON hosts.id = host "
			    "WHERE sources.id = source)"
			    " FROM (SELECT time, source FROM throws WHERE time >= ?1"
			    " UNION SELECT time, source FROM throw_gaps WHERE time >= ?1 ORDER BY 1, 2)",
			    FS_VALUES(FS_INT(*cursor)));
	for (int64_t first = 0; fs_rows_next(&rows);) {
		int64_t time = fs_rows_integer(&rows, 0);
		bool is_full =
			time != *cursor && first && (copier->size > STEP_BYTES || time - first > 30 * FS_DAY);
		first = first ?: time;
		*cursor = time;
		if (is_full)
			return NULL;
		const char *host = fs_rows_text(&rows, 2, &copier->arena);
		FS_NEED(host);
		FS_TRY(copy_throws_at(copier, host, fs_rows_integer(&rows, 1), time));
	}
	*cursor = FS_NEVER;
	return fs_rows_check(&rows);
}

/* Queries read the sites of all shards, so one takes them all. The cursor is the next ID. */
static struct fs_error *copy_sites(struct copier *copier, int64_t *cursor)
{
	FS_AUTO(buffer) struct fs_buffer block = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(copier->db,
			    "SELECT " FS_SITE_COLUMNS ", (SELECT hash FROM stacks WHERE stacks.id = stack),"
			    " last_time FROM throw_sites WHERE id >= ? ORDER BY id",
			    FS_VALUES(FS_INT(*cursor)));
	while (block.size < STEP_BYTES && fs_rows_next(&rows)) {
		struct fs_throw_site site;
		int64_t last_time = fs_rows_integer(&rows, 6);
		FS_TRY(fs_sqlite_decode_site(&rows, &copier->frames, &copier->arena, &site));
		FS_TRY(fs_ch_put_site(&block, &site, read_id(&rows, 5),
				      last_time ? fs_ch_epoch(last_time) : FS_CH_EPOCH_FOR_EVER, 0));
		*cursor = fs_rows_integer(&rows, 0) + 1;
	}
	*cursor = block.size < STEP_BYTES ? FS_NEVER : *cursor;
	return fs_rows_check(&rows) ?: fs_ch_store_sites(&copier->clickhouse->shards[0], &block);
}

/* Queries widen their ranges where there are sums before a horizon. */
static struct fs_error *copy_thinning(struct copier *copier, bool *ret_more)
{
	const struct fs_marks *marks = copier->clickhouse->marks;
	FS_TRY(fs_ch_roll_up(copier->clickhouse, copier->horizons[FS_TIER_BATCHES], ret_more));
	if (*ret_more)
		return NULL;
	struct fs_ch_progress progress;
	int64_t removed = 0;
	FS_TRY(fs_ch_progress_read(marks, &progress)
		       ?: fs_sql_get_mark(copier->db, FS_MARK_PROFILES, &removed));
	for (size_t tier = 0; tier < FS_TIER_DAYS; tier++)
		FS_TRY(fs_ch_progress_raise(marks, &progress, &progress.horizons[tier],
					    copier->horizons[tier]));
	return fs_ch_progress_raise(marks, &progress, &progress.removed, removed);
}

/* In days of a series, and one for each other phase. */
static struct fs_error *measure(struct fs_db *db, const int64_t *cursors, uint64_t *ret_done,
				uint64_t *ret_total)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"SELECT total(last - first + 1), total(max(min(?2 + (source < ?3), last + 1) - first, 0))"
		" FROM (SELECT source, first_time / ?1 AS first, last_time / ?1 AS last FROM series)",
		FS_VALUES(FS_INT(FS_DAY), FS_INT(cursors[SAMPLES] >> SOURCE_BITS),
			  FS_INT(cursors[SAMPLES] & UINT32_MAX)));
	bool has_row = fs_rows_next(&rows);
	*ret_total = (has_row ? (uint64_t)fs_rows_integer(&rows, 0) : 0) + 2;
	*ret_done = (has_row ? (uint64_t)fs_rows_integer(&rows, 1) : 0) + (cursors[SITES] == FS_NEVER) +
		    (cursors[THROWS] == FS_NEVER);
	return fs_rows_check(&rows);
}

struct fs_error *fs_clickhouse_copy(struct fs_clickhouse *clickhouse, struct fs_db *sqlite,
				    uint64_t *ret_done, uint64_t *ret_total, bool *ret_more)
{
	static struct fs_error *(*const phases[])(struct copier *, int64_t *) = { copy_sites, copy_throws,
										  copy_samples };
	const struct fs_marks *marks = clickhouse->marks;
	FS_AUTO(copier) struct copier copier = { .clickhouse = clickhouse, .db = sqlite };
	for (size_t tier = 0; tier < FS_TIER_DAYS; tier++)
		FS_TRY(fs_db_integer(sqlite, "SELECT max(start + span) FROM thinned WHERE span >= ?",
				     FS_VALUES(FS_INT(fs_ch_spans[tier + 1])), &copier.horizons[tier]));
	int64_t cursors[PHASE_COUNT];
	FS_TRY(marks->get(marks->context, cursor_names, PHASE_COUNT, cursors));
	size_t phase = 0;
	while (phase < PHASE_COUNT && cursors[phase] == FS_NEVER)
		phase++;
	*ret_more = true;
	if (phase == PHASE_COUNT)
		FS_TRY(copy_thinning(&copier, ret_more));
	else
		FS_TRY(phases[phase](&copier, &cursors[phase])
			       ?: ship(&copier) ?: marks->set(marks->context, cursor_names[phase], cursors[phase]));
	return measure(sqlite, cursors, ret_done, ret_total);
}
