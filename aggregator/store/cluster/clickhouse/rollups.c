/* Each shard computes its own roll-ups, from the deduplicated rows of the tier below. See progress.h. */
#include "aggregator/store/cluster/clickhouse/internal.h"

#define PATIENCE (40 * FS_SECOND)
/* ClickHouse merges thousands of rows at once, so a sum is cut into pieces of this many stacks. */
#define PIECE "4096"

enum {
	PAGE_ENTRIES = 2000000 /* about a second of work */
};

/* How long each layer waits for batches that are on their way. */
static const int64_t graces[FS_CH_LAST_LAYER] = { FS_MINUTE, 2 * FS_HOUR, 2 * FS_DAY };

/* Of `values` in descending `order`, the first for each of `keys`. */
#define BEST_OF_EACH(values, keys, order)                                                                    \
	"arrayFilter((value, turn) -> turn = 1, arrayReverseSort((value, by) -> by, " values ", " order ")," \
	" arrayEnumerateUniq(arrayReverseSort((value, by) -> by, " keys ", " order ")))"
/* Ties go by the bytes of the hash, as in SQLite. */
#define DEPTH_ORDER                                                                                          \
	"arrayMap((used, room, key) -> (used / room, reinterpretAsString(key)), all_used, all_sizes, "       \
	"deep_keys)"
#define DEEPEST(values) "arraySlice(" BEST_OF_EACH(values, "deep_keys", DEPTH_ORDER) ", 1, kept)"
#define IN_PIECE(values) "arraySlice(" values ", part * " PIECE " + 1, " PIECE ")"
#define IN_FIRST_PIECE(values) "arraySlice(" values ", 1, (part = 0) * length(" values "))"

// clang-format off
static const char select_pieces[] =
	"kind, start, source, start AS its_time, part, period, sampler, name, its_weight,"
	" length(" IN_PIECE("its_stacks") "), earliest, latest, its_lost * (part = 0), its_unsampled * (part = 0),"
	IN_FIRST_PIECE("its_identities") "," IN_PIECE("its_stacks") "," IN_PIECE("its_counts") ","
	IN_PIECE("its_keys") "," IN_PIECE("its_peaks") ","
	IN_FIRST_PIECE("its_deep") "," IN_FIRST_PIECE("its_used") "," IN_FIRST_PIECE("its_sizes")
	" FROM (SELECT kind, start, source, period, sampler, name, its_weight, earliest, latest, its_lost,"
	" its_unsampled, its_identities, summed.1 AS its_stacks, summed.2 AS its_counts,"
	" arraySort(" BEST_OF_EACH("all_keys", "all_keys", "all_peaks") " AS best_keys) AS its_keys,"
	" arraySort((value, by) -> by, " BEST_OF_EACH("all_peaks", "all_keys", "all_peaks") ", best_keys) AS its_peaks,"
	DEEPEST("deep_keys") " AS its_deep," DEEPEST("all_used") " AS its_used," DEEPEST("all_sizes") " AS its_sizes,"
	" range(toUInt64(intDiv(greatest(length(its_stacks), length(its_keys)), " PIECE ") + 1)) AS parts"
	" FROM (SELECT kind, source, period, sampler, name, sum(weight) AS its_weight, min(first_time) AS earliest,"
	" max(last_time) AS latest, sum(lost) AS its_lost, sum(unsampled) AS its_unsampled,"
	" groupArrayArray(identities) AS its_identities, sumMap(stacks, counts) AS summed,"
	" groupArrayArray(peak_keys) AS all_keys, groupArrayArray(peaks) AS all_peaks,"
	" groupArrayArray(deep_stacks) AS deep_keys, groupArrayArray(deep_used) AS all_used,"
	" groupArrayArray(deep_sizes) AS all_sizes,";
// clang-format on

static struct fs_error *roll_page(struct fs_clickhouse *clickhouse, const struct fs_ch_job *job,
				  uint64_t first, uint64_t end)
{
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	fs_buffer_printf(&sql, "INSERT INTO sums SELECT %zu AS its_layer, %zu AS its_tier, %s", job->layer,
			 job->tier, select_pieces);
	if (job->tier == FS_TIER_MINUTES)
		fs_buffer_puts(&sql, "least(length(deep_keys), " FS_SPELL(FS_CH_DEPTHS_KEPT) ") AS kept,");
	else
		fs_buffer_puts(&sql, "length(deep_keys) AS kept,");
	fs_buffer_printf(&sql,
			 " slot - slot %% %" PRId64 " AS start FROM %s FINAL"
			 " WHERE source >= %" PRIu64 " AND source < %" PRIu64 " AND ",
			 fs_ch_spans[job->tier], fs_ch_table_of(job->tier - 1), first, end);
	fs_ch_put_stretch(&sql, job->layer, job->tier - 1, job->from, job->to);
	fs_buffer_puts(&sql,
		       " GROUP BY kind, start, source, period, sampler, name)) ARRAY JOIN parts AS part");
	FS_TRY(fs_buffer_check(&sql));
	return fs_ch_insert(&clickhouse->servers, job->shard,
			    (struct fs_ch_request){ .sql = fs_buffer_text(&sql),
						    .deadline = fs_clock_boot() + PATIENCE });
}

static struct fs_error *list_pages(struct fs_clickhouse *clickhouse, struct fs_ch_job *job)
{
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	fs_buffer_printf(&sql, "SELECT source, sum(entries + 10) FROM %s WHERE ",
			 fs_ch_table_of(job->tier - 1));
	fs_ch_put_stretch(&sql, job->layer, job->tier - 1, job->from, job->to);
	fs_buffer_puts(&sql, " GROUP BY source ORDER BY source DESC");
	FS_TRY(fs_buffer_check(&sql));
	FS_TRY(fs_ch_ask(&clickhouse->servers, job->shard,
			 (struct fs_ch_request){ .sql = fs_buffer_text(&sql), .answer = &answer }));
	FS_NEED(fs_array_reserve(&job->pages, answer.size / sizeof(uint64_t)));
	struct fs_reader rows = fs_ch_read(&answer);
	for (uint64_t entries = 0; fs_reader_left(&rows);) {
		uint64_t source = fs_reader_u64(&rows);
		entries += fs_reader_u64(&rows);
		if (entries < PAGE_ENTRIES && fs_reader_left(&rows))
			continue;
		job->pages.items[job->pages.count++] = fs_reader_left(&rows) ? source : 0;
		entries = 0;
	}
	return fs_ch_check_read(&rows);
}

static struct fs_error *continue_job(struct fs_clickhouse *clickhouse, struct fs_ch_progress *progress)
{
	struct fs_ch_job *job = &clickhouse->job;
	fs_ch_numbers *pages = &job->pages;
	if (!pages->count)
		FS_TRY(list_pages(clickhouse, job));
	if (pages->count) {
		FS_TRY(roll_page(clickhouse, job, pages->items[pages->count - 1],
				 pages->count > 1 ? pages->items[pages->count - 2] : INT64_MAX));
		pages->count--;
	}
	if (pages->count || ++job->shard < clickhouse->shard_count)
		return NULL;
	int64_t *done = &progress->done[job->layer][job->tier];
	job->tier = 0;
	return fs_ch_progress_raise(clickhouse->marks, progress, done, job->to);
}

static void begin_job(struct fs_clickhouse *clickhouse, size_t layer, size_t tier, int64_t from, int64_t to)
{
	fs_array_fini(&clickhouse->job.pages);
	clickhouse->job = (struct fs_ch_job){ .layer = layer, .tier = tier, .from = from, .to = to };
}

static struct fs_error *find_first(struct fs_clickhouse *clickhouse, size_t layer, size_t tier, int64_t from,
				   int64_t to, int64_t *ret)
{
	return fs_ch_find_first(clickhouse, fs_ch_table_of(tier), ret,
				"layer = %zu AND tier = %zu AND slot >= %" PRId64 " AND slot < %" PRId64,
				layer, tier, from, to);
}

/* It goes no further than the day of its last batch, so that a wrong date alone closes nothing. */
static struct fs_error *close_layer(struct fs_clickhouse *clickhouse, struct fs_ch_progress *progress,
				    size_t layer, int64_t limit, bool *ret_worked)
{
	int64_t *closed = &progress->done[layer][FS_TIER_BATCHES], first = 0;
	limit = FS_MIN(fs_ch_floor(limit, fs_ch_spans[FS_TIER_MINUTES]),
		       layer ? progress->done[layer - 1][FS_TIER_MINUTES] : FS_NEVER);
	if (limit <= *closed || (layer && limit == clickhouse->found_idle[layer]))
		return NULL;
	FS_TRY(find_first(clickhouse, layer, FS_TIER_BATCHES, *closed, limit, &first));
	int64_t to = FS_MIN(limit, fs_ch_ceil(first == FS_NEVER ? *closed : first + 1, FS_DAY));
	*ret_worked = to > *closed;
	clickhouse->found_idle[layer] = *ret_worked ? 0 : limit;
	/* Late batches are refused until the roll-up is done, so it must be able to begin. */
	for (size_t shard = 0; *ret_worked && shard < clickhouse->shard_count; shard++)
		FS_TRY(fs_ch_require_quorum(&clickhouse->servers, shard));
	return fs_ch_progress_raise(clickhouse->marks, progress, closed, to);
}

/* A day at a time, and at once over time that has no rows. */
static struct fs_error *advance_tier(struct fs_clickhouse *clickhouse, struct fs_ch_progress *progress,
				     size_t layer, size_t tier, bool *ret_worked)
{
	int64_t *done = &progress->done[layer][tier], first = 0;
	int64_t limit = fs_ch_floor(progress->done[layer][tier - 1], fs_ch_spans[tier]);
	*ret_worked = limit > *done;
	if (!*ret_worked)
		return NULL;
	FS_TRY(find_first(clickhouse, layer, tier - 1, *done, limit, &first));
	if (first == FS_NEVER)
		return fs_ch_progress_raise(clickhouse->marks, progress, done, limit);
	begin_job(clickhouse, layer, tier, *done, FS_MIN(limit, fs_ch_ceil(first + 1, FS_DAY)));
	return continue_job(clickhouse, progress);
}

/* With a `now` of 0, `until` is the limit of every layer. */
static struct fs_error *step(struct fs_clickhouse *clickhouse, int64_t now, int64_t until, bool *ret_more)
{
	FS_LOCK(&clickhouse->upkeep_mutex);
	const struct fs_ch_job *job = &clickhouse->job;
	struct fs_ch_progress progress;
	*ret_more = false;
	FS_TRY(fs_ch_progress_read(clickhouse->marks, &progress));
	if (job->tier && progress.done[job->layer][job->tier] == job->from) {
		*ret_more = true;
		return continue_job(clickhouse, &progress);
	}
	for (size_t tier = FS_TIER_MINUTES; tier < FS_CH_TIERS; tier++)
		for (size_t layer = 0; layer < FS_CH_LAST_LAYER && !*ret_more; layer++)
			FS_TRY(advance_tier(clickhouse, &progress, layer, tier, ret_more));
	/* If the clock has gone back, a later layer takes the part of one that has closed the present. */
	for (size_t layer = 0, rank = 0; layer < FS_CH_LAST_LAYER && !*ret_more; layer++) {
		FS_TRY(close_layer(clickhouse, &progress, layer, now ? now - graces[rank] : until, ret_more));
		rank += progress.done[layer][FS_TIER_BATCHES] <= now;
	}
	return NULL;
}

struct fs_error *fs_ch_roll_up(struct fs_clickhouse *clickhouse, int64_t until, bool *ret_more)
{
	return step(clickhouse, 0, until, ret_more);
}

struct fs_error *fs_clickhouse_maintain(struct fs_clickhouse *clickhouse, int64_t now, bool *ret_more)
{
	return step(clickhouse, now, 0, ret_more);
}
