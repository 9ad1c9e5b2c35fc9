#include "aggregator/store/sqlite/long_read.h"

#include "aggregator/store/sqlite/checkpoints.h"

#define SNAPSHOT_TIME (100 * FS_MILLISECOND)

struct fs_error *fs_long_read_begin(struct fs_long_read *read, const struct fs_filter *filter,
				    struct fs_thinning *ret)
{
	FS_TRY(fs_long_read_rest(read) ?: fs_long_read_go_on(read));
	FS_TRY(fs_sql_get_mark(read->db, FS_MARK_FREED_IDS, &read->freed_ids));
	return fs_sql_get_mark(read->db, FS_MARK_REMOVALS, &read->removals)
		       ?: fs_sqlite_get_thinning(read->db, filter, ret);
}

struct fs_error *fs_long_read_rest(struct fs_long_read *read)
{
	read->snapshot_ends = 0;
	if (sqlite3_txn_state(read->db->handle, "main") == SQLITE_TXN_NONE)
		return NULL;
	return fs_db_run(read->db, "COMMIT", NULL) ?: fs_db_run(read->db, "BEGIN", NULL);
}

struct fs_error *fs_long_read_go_on(struct fs_long_read *read)
{
	const struct fs_checkpoints *checkpoints = FS_SQLITE(read->db)->checkpoints;
	int64_t now = fs_clock_boot();
	if (now < read->snapshot_ends && !fs_checkpoints_want_way(checkpoints, now))
		return NULL;
	FS_TRY(fs_long_read_rest(read));
	fs_checkpoints_give_way(checkpoints);
	read->snapshot_ends = fs_clock_boot() + SNAPSHOT_TIME;
	return NULL;
}

struct fs_error *fs_long_read_confirm(struct fs_long_read *read, const struct fs_filter *filter,
				      const struct fs_thinning *then, struct fs_error *error)
{
	struct fs_thinning now;
	int64_t removals = read->removals, freed_ids = read->freed_ids;
	FS_AUTO(error) struct fs_error *unknown = fs_long_read_begin(read, filter, &now);
	if (unknown)
		return error ?: fs_take(unknown);
	bool has_lost = now.profiles_removed > then->since &&
			(now.profiles_removed != then->profiles_removed || read->freed_ids != freed_ids ||
			 (error && read->removals != removals));
	if (!has_lost && now.resolution == then->resolution && now.since == then->since &&
	    now.until == then->until)
		return error;
	fs_error_free(error);
	return fs_store_just_thinned();
}
