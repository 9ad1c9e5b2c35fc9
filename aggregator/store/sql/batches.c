#include "aggregator/store/sql/tables.h"

/* The batch's run and sequence number. */
#define IDENTITY(batch) FS_BLOB((batch)->run.data, (batch)->run.len), FS_INT((batch)->sequence)

struct fs_error *fs_sql_was_stored(struct fs_db *db, const Fs__Batch *batch, bool *ret)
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
	return fs_db_run(
		db,
		"INSERT INTO batches VALUES (?1, ?3, ?4) ON CONFLICT (run, first) DO UPDATE SET last = ?4",
		FS_VALUES(IDENTITY(batch), FS_INT(first ?: sequence), FS_INT(last ?: sequence)));
}

struct fs_error *fs_sql_file_batch(const struct fs_arrival *arrival)
{
	struct fs_db *db = arrival->db;
	const struct fs_delivery *delivery = arrival->delivery;
	const Fs__Batch *batch = delivery->batch;
	if (batch->dropped)
		FS_TRY(fs_sql_put_dropped(db, arrival->host, batch->dropped));
	for (size_t i = 0; i < batch->n_crashes; i++)
		FS_TRY(fs_sql_put_crash(arrival, &delivery->crashes[i]));
	for (size_t i = 0; i < batch->n_last_minutes; i++)
		FS_TRY(fs_sql_put_last_minute(db, batch->last_minutes[i], delivery->time));
	/* The processes of hosts that share a row could not be told apart. */
	if (!arrival->limited[FS_QUOTA_HOSTS])
		FS_TRY(fs_sql_put_footprints(arrival));
	return remember(db, batch);
}
