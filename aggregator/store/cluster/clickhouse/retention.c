/* A horizon takes effect for queries at once. The space comes back when a whole partition lies before it. */
#include "aggregator/store/cluster/clickhouse/internal.h"

#include "common/base/text.h"

static struct fs_error *note_removal(struct fs_clickhouse *clickhouse, struct fs_ch_progress *progress,
				     int64_t horizon)
{
	int64_t first = FS_NEVER, since = progress->horizons[FS_TIER_DAYS];
	for (size_t tier = 0; tier <= FS_TIER_MINUTES && first == FS_NEVER && horizon > since; tier++)
		FS_TRY(fs_ch_find_first(clickhouse, fs_ch_table_of(tier), &first,
					"slot >= %" PRId64 " AND slot < %" PRId64, since, horizon));
	return first == FS_NEVER
		       ? NULL
		       : fs_ch_progress_raise(clickhouse->marks, progress, &progress->removed, horizon);
}

/* Reads the numbers of a partition's key, as in "(0,1,20000)". Returns how many there are. */
static size_t parse_key(const char *text, int64_t key[static 3])
{
	size_t count = 0;
	for (char *end = NULL; count < 3 && *(text += strcspn(text, "0123456789")); text = end)
		key[count++] = strtoll(text, &end, 10);
	return count;
}

static bool counts_may_go(const struct fs_ch_progress *progress, const struct fs_horizons *horizons,
			  const int64_t *key)
{
	int64_t layer = key[0], tier = key[1];
	if (tier >= FS_CH_TIERS || key[2] > FS_NEVER / fs_ch_partition_length(tier) - 1)
		return false;
	int64_t end = (key[2] + 1) * fs_ch_partition_length(tier);
	if (end <= horizons->of[FS_TIER_DAYS])
		return true;
	if (layer >= FS_CH_LAST_LAYER || tier == FS_TIER_DAYS || end > horizons->of[tier])
		return false;
	/* A layer that has gone quiet stops at the end of a day, which may lie inside a partition of sums. */
	const int64_t *done = progress->done[layer];
	return done[tier + 1] >= (tier == FS_TIER_BATCHES ? end : FS_MIN(end, done[tier]));
}

/* Leaves `sql` empty if the partition must stay. */
static void put_drop(struct fs_buffer *sql, const struct fs_ch_progress *progress,
		     const struct fs_horizons *horizons, bool keeps_throw_sites, const char *table,
		     const char *partition)
{
	int64_t key[3];
	size_t length = parse_key(partition, key);
	if ((fs_equal(table, "batches") || fs_equal(table, "sums")) && length == 3 &&
	    counts_may_go(progress, horizons, key))
		fs_buffer_printf(sql, "ALTER TABLE %s DROP PARTITION (%" PRId64 ", %" PRId64 ", %" PRId64 ")",
				 table, key[0], key[1], key[2]);
	if ((fs_equal(table, "definitions") || (fs_equal(table, "sites") && !keeps_throw_sites)) &&
	    length == 1 && key[0] < fs_ch_epoch(horizons->of[FS_TIER_DAYS]))
		fs_buffer_printf(sql, "ALTER TABLE %s DROP PARTITION %" PRId64, table, key[0]);
}

/*
 * In 18.16 a table takes no block ever again if one is dropped on its way to the quorum. So a replicated
 * partition goes only after a minute of rest.
 */
static struct fs_error *drop_one(struct fs_clickhouse *clickhouse, size_t shard,
				 struct fs_ch_progress *progress, const struct fs_horizons *horizons,
				 bool keeps_throw_sites, bool *ret_dropped)
{
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	fs_buffer_puts(&sql, "SELECT table, partition FROM system.parts WHERE active AND database = ");
	fs_ch_quote(&sql, clickhouse->servers.settings->database);
	fs_buffer_printf(&sql, " GROUP BY table, partition %s",
			 clickhouse->replicates ? "HAVING max(modification_time) < now() - 60" : "");
	FS_TRY(fs_buffer_check(&sql));
	FS_TRY(fs_ch_ask(&clickhouse->servers, shard,
			 (struct fs_ch_request){ .sql = fs_buffer_text(&sql), .answer = &answer }));
	fs_buffer_truncate(&sql, 0);
	struct fs_reader rows = fs_ch_read(&answer);
	while (!sql.size && fs_reader_left(&rows)) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		struct fs_ch_slice table = fs_ch_get_bytes(&rows), partition = fs_ch_get_bytes(&rows);
		const char *name = fs_arena_copy(&arena, table.data, table.count),
			   *key = fs_arena_copy(&arena, partition.data, partition.count);
		FS_NEED(name && key);
		put_drop(&sql, progress, horizons, keeps_throw_sites, name, key);
	}
	FS_TRY(fs_ch_check_read(&rows) ?: fs_buffer_check(&sql));
	*ret_dropped = sql.size;
	if (!*ret_dropped)
		return NULL;
	return fs_ch_progress_raise(clickhouse->marks, progress, &progress->drops, progress->drops + 1)
		       ?: fs_ch_alter(&clickhouse->servers, shard, fs_buffer_text(&sql));
}

struct fs_error *fs_clickhouse_expire(struct fs_clickhouse *clickhouse, const struct fs_horizons *horizons,
				      bool keeps_throw_sites, bool *ret_more)
{
	*ret_more = false;
	if (!horizons->of[FS_TIER_BATCHES])
		return NULL;
	FS_TRY(fs_ch_roll_up(clickhouse, horizons->of[FS_TIER_BATCHES], ret_more));
	if (*ret_more)
		return NULL;
	struct fs_ch_progress progress;
	FS_TRY(fs_ch_progress_read(clickhouse->marks, &progress));
	FS_TRY(note_removal(clickhouse, &progress, horizons->of[FS_TIER_DAYS]));
	for (size_t tier = 0; tier < FS_CH_TIERS; tier++)
		FS_TRY(fs_ch_progress_raise(clickhouse->marks, &progress, &progress.horizons[tier],
					    horizons->of[tier]));
	for (size_t shard = 0; shard < clickhouse->shard_count && !*ret_more; shard++)
		FS_TRY(drop_one(clickhouse, shard, &progress, horizons, keeps_throw_sites, ret_more));
	return NULL;
}
