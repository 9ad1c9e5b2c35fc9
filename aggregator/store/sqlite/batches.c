#include "aggregator/store/sqlite/room.h"

/* The batch's run and sequence number. */
#define IDENTITY(batch) FS_BLOB((batch)->run.data, (batch)->run.len), FS_INT((batch)->sequence)

static struct fs_error *was_stored(struct fs_db *db, const Fs__Batch *batch, bool *ret)
{
	int64_t covered = 0;
	FS_TRY(fs_db_integer(
		db,
		"SELECT last >= ?2 FROM batches WHERE run = ?1 AND first <= ?2 ORDER BY first DESC LIMIT 1",
		FS_VALUES(IDENTITY(batch)), &covered));
	*ret = covered;
	return NULL;
}

/* Joins the ranges on either side, if they touch. */
static struct fs_error *remember(struct fs_db *db, const Fs__Batch *batch)
{
	int64_t first = 0, last = 0;
	const struct fs_value *identity = FS_VALUES(IDENTITY(batch));
	FS_TRY(fs_db_integer(db,
			     "SELECT iif(last = ?2 - 1, first, 0) FROM batches WHERE run = ?1 AND first < ?2 "
			     "ORDER BY first DESC LIMIT 1",
			     identity, &first));
	FS_TRY(fs_db_integer(db, "SELECT last FROM batches WHERE run = ?1 AND first = ?2 + 1", identity,
			     &last));
	if (last)
		FS_TRY(fs_db_run(db, "DELETE FROM batches WHERE run = ?1 AND first = ?2 + 1", identity));
	int64_t sequence = (int64_t)batch->sequence;
	return fs_db_run(db, "INSERT OR REPLACE INTO batches VALUES (?1, ?3, ?4)",
			 FS_VALUES(IDENTITY(batch), FS_INT(first ?: sequence), FS_INT(last ?: sequence)));
}

static struct fs_error *put_profile(const struct fs_arrival *arrival, const Fs__Profile *profile,
				    const int64_t *stack_ids)
{
	int64_t source = 0;
	FS_TRY(fs_sqlite_place_source(arrival, profile->workload, &source));
	FS_TRY(fs_sqlite_put_profile(arrival, source, profile, stack_ids));
	return fs_sqlite_put_depths(arrival, source, profile, stack_ids);
}

static struct fs_error *put_batch(struct fs_db *db, const struct fs_delivery *delivery,
				  struct fs_receipt *receipt)
{
	const Fs__Batch *batch = delivery->batch;
	FS_TRY(was_stored(db, batch, &receipt->duplicate));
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
	FS_TRY(fs_sqlite_touch_host(&arrival, batch->host));
	FS_TRY(fs_sqlite_add_stacks(&arrival, stack_ids));
	if (batch->dropped)
		FS_TRY(fs_sqlite_put_dropped(db, arrival.host, batch->dropped));
	for (size_t i = 0; i < batch->n_profiles; i++)
		FS_TRY(put_profile(&arrival, batch->profiles[i], stack_ids));
	for (size_t i = 0; i < batch->n_throws; i++)
		FS_TRY(fs_sqlite_put_throws(&arrival, &delivery->throws[i]));
	for (size_t i = 0; i < batch->n_crashes; i++)
		FS_TRY(fs_sqlite_put_crash(&arrival, &delivery->crashes[i]));
	for (size_t i = 0; i < batch->n_last_minutes; i++)
		FS_TRY(fs_sqlite_put_last_minute(db, batch->last_minutes[i], delivery->time));
	/* The processes of hosts that share a row could not be told apart. */
	if (!limited[FS_QUOTA_HOSTS])
		FS_TRY(fs_sqlite_put_footprints(&arrival));
	FS_TRY(fs_sqlite_save_room(&arrival) ?: fs_sqlite_put_limited(&arrival, limited));
	return remember(db, batch);
}

struct fs_error *fs_sqlite_put(struct fs_db *db, const struct fs_delivery *delivery,
			       struct fs_receipt *receipt)
{
	if (delivery->batch)
		FS_TRY(put_batch(db, delivery, receipt));
	return delivery->status && !receipt->missing.count ? fs_sqlite_put_status(db, delivery, receipt)
							   : NULL;
}
