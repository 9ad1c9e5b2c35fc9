#include "aggregator/store/sql/room.h"
#include "aggregator/store/sqlite/tables.h"

static struct fs_error *put_profile(const struct fs_arrival *arrival, const Fs__Profile *profile,
				    const int64_t *stack_ids)
{
	int64_t source = 0;
	FS_TRY(fs_sql_place_source(arrival, profile->workload, &source));
	FS_TRY(fs_sqlite_put_profile(arrival, source, profile, stack_ids));
	return fs_sqlite_put_depths(arrival, source, profile, stack_ids);
}

static struct fs_error *put_batch(struct fs_db *db, const struct fs_delivery *delivery,
				  struct fs_receipt *receipt)
{
	const Fs__Batch *batch = delivery->batch;
	FS_TRY(fs_sql_was_stored(db, batch, &receipt->duplicate));
	if (receipt->duplicate)
		return NULL;
	FS_AUTO(free) int64_t *stack_ids = calloc(batch->n_stacks + 1, sizeof *stack_ids);
	FS_NEED(stack_ids);
	FS_TRY(fs_sqlite_find_stacks(db, delivery, stack_ids, receipt));
	if (receipt->missing.count)
		return NULL;

	FS_AUTO(room) struct fs_room room = { 0 };
	uint64_t limited[FS_QUOTA_COUNT] = { [FS_QUOTA_BATCH_THROWS] = delivery->throws_cut };
	struct fs_arrival arrival = { db, delivery, receipt, 0, &room, limited };
	FS_TRY(fs_sql_touch_host(&arrival, batch->host));
	FS_TRY(fs_sqlite_add_stacks(&arrival, stack_ids));
	for (size_t i = 0; i < batch->n_profiles; i++)
		FS_TRY(put_profile(&arrival, batch->profiles[i], stack_ids));
	for (size_t i = 0; i < batch->n_throws; i++)
		FS_TRY(fs_sqlite_put_throws(&arrival, &delivery->throws[i]));
	return fs_sql_file_batch(&arrival) ?: fs_sql_save_room(&arrival) ?: fs_sql_put_limited(&arrival, limited);
}

struct fs_error *fs_sqlite_put(struct fs_db *db, const struct fs_delivery *delivery,
			       struct fs_receipt *receipt)
{
	if (delivery->batch)
		FS_TRY(put_batch(db, delivery, receipt));
	return delivery->status && !receipt->missing.count ? fs_sql_put_status(db, delivery, receipt) : NULL;
}
