#include "aggregator/store/sqlite/long_read.h"

#include <sys/mman.h>

#include "aggregator/store/sqlite/checkpoints.h"

#define SNAPSHOT_TIME (100 * FS_MILLISECOND)

enum {
	SPARE_STACKS = 1 << 16 /* for those that arrive meanwhile */
};

void fs_cleanup_long_read(struct fs_long_read *read)
{
	if (read->positions)
		munmap(fs_take(read->positions), read->position_count * sizeof *read->positions);
	read->position_count = 0;
}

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

struct fs_error *fs_long_read_reach(struct fs_long_read *read, uint64_t stack)
{
	int64_t last = 0;
	FS_TRY(fs_db_integer(read->db, "SELECT max(id) FROM stacks", NULL, &last));
	if (stack > (uint64_t)last || last > UINT32_MAX)
		return fs_error_new(FS_GONE, "a stack is missing");
	size_t count = FS_MAX((size_t)last + SPARE_STACKS, read->position_count),
	       size = sizeof *read->positions;
	void *positions = read->positions ? mremap(read->positions, read->position_count * size, count * size,
						   MREMAP_MAYMOVE)
					  : mmap(NULL, count * size, PROT_READ | PROT_WRITE,
						 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	FS_NEED(positions != MAP_FAILED);
	read->positions = positions;
	read->position_count = count;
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
