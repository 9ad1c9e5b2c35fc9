/* Queries of profiles beside the writer, retention and the write-ahead log. */
#include <poll.h>
#include <sys/stat.h>

#include "aggregator/store/sqlite/long_read.h"
#include "aggregator/store/sqlite/sqlite_store.h"
#include "aggregator/store/sqlite/writer.h"
#include "tests/unit/store_support.h"

#define NOW (EPOCH + 3 * FS_HOUR)

static uint64_t samples, visits;
static void (*meanwhile)(void);

static const char *path_of(const char *suffix)
{
	return fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE "%s", scratch_dir, suffix);
}

static void begin(void)
{
	ops = &fs_sqlite_store;
	use_defaults();
	reopen();
}

static void visit_any(void)
{
	if (!visits++ && meanwhile)
		meanwhile();
}

static struct fs_error *visit_sums(void *context FS_UNUSED, const struct fs_sums *sums)
{
	visit_any();
	for (size_t i = 0; i < sums->row_count; i++)
		samples += sums->rows[i].samples;
	return NULL;
}

static struct fs_error *visit_slice(void *context FS_UNUSED, const struct fs_profile_slice *slice)
{
	visit_any();
	for (size_t i = 0; i < slice->row_count; i++)
		samples += slice->rows[i].samples;
	return NULL;
}

/* Two steps of a minute. */
static struct fs_error *read_all(bool by_sums, void (*at_first_visit)(void))
{
	struct fs_filter filter = between(EPOCH, EPOCH + 2 * FS_MINUTE);
	struct fs_slicing steps = { EPOCH, FS_MINUTE, 2, visit_slice, NULL };
	FS_AUTO(summed_profile) struct fs_summed_profile summed = { 0 };
	FS_AUTO(merged_profile) struct fs_merged_profile merged = { 0 };
	samples = visits = 0;
	meanwhile = at_first_visit;
	return by_sums ? ops->sum_profiles(store, &filter, &steps, visit_sums, NULL, &arena, &summed)
		       : ops->slice_profiles(store, &filter, &steps, &arena, &merged);
}

static void put_both_steps(const char *frames, unsigned count)
{
	static uint64_t sequence;
	put(make_batch("a", ++sequence, frames, count), EPOCH);
	put(make_batch("a", ++sequence, frames, count), EPOCH + FS_MINUTE);
}

static void deliver_and_empty_the_log(void)
{
	FS_AUTO(db) struct fs_db *db = NULL;
	assert_ok(fs_db_open(path_of(""), &db));
	/* The new stack's ID is beyond those that the query has made room for. */
	assert_ok(fs_db_script(db, "INSERT INTO stacks (id, hash, message) SELECT max(id) + 200000, "
				   "randomblob(16), '' FROM stacks"));
	put_both_steps(fs_arena_printf(&arena, "new%u|main", next_random()), 10);
	assert_true(fs_db_empty_log(db));
}

TEST(a_query_holds_no_snapshot_during_a_visit_and_counts_each_batch_once)
{
	begin();
	put_both_steps("old|main", 1);
	assert_ok(read_all(true, deliver_and_empty_the_log));
	assert_int_equal(samples, 2 + 10);
	assert_ok(read_all(false, deliver_and_empty_the_log));
	assert_int_equal(samples, 2 + 20 + 10);
	fs_store_close(fs_take(store));
}

static void thin(void)
{
	const struct fs_retention retention = { .ages = { [FS_TIER_BATCHES] = FS_HOUR } };
	expire(&retention, EPOCH);
	expire(&retention, NOW);
}

static void assert_overtaken(bool by_sums)
{
	begin();
	put_both_steps("old|main", 1);
	assert_fails(read_all(by_sums, thin), FS_UNAVAILABLE, "retention has just thinned");
	assert_int_equal(samples_in(0, FS_NEVER, &(struct fs_thinning){ 0 }), 2);
	fs_store_close(fs_take(store));
}

TEST(sums_that_retention_has_overtaken_are_refused)
{
	assert_overtaken(true);
}

TEST(slices_that_retention_has_overtaken_are_refused)
{
	assert_overtaken(false);
}

static void remove_the_first_day(void)
{
	expire(&(struct fs_retention){ .ages = { FS_HOUR, FS_HOUR, FS_HOUR, FS_DAY } }, EPOCH + 3 * FS_DAY);
}

/* As after the first series of a pass. */
static void begin_amid_a_removal(bool with_later_series)
{
	begin();
	put_both_steps("old|main", 1);
	if (with_later_series)
		put(make_batch("b", 1000, "new|main", 1), EPOCH + 3 * FS_DAY);
	expire(&(struct fs_retention){ 0 }, EPOCH);
	FS_AUTO(db) struct fs_db *db = NULL;
	assert_ok(fs_db_open(path_of(""), &db) ?: fs_sql_set_mark(db, FS_MARK_PROFILES, EPOCH + 2 * FS_DAY));
}

TEST(a_query_amid_a_removal_is_refused_if_a_series_id_is_freed)
{
	begin_amid_a_removal(false);
	assert_fails(read_all(true, remove_the_first_day), FS_UNAVAILABLE, "retention has just thinned");
	assert_ok(read_all(true, NULL));
	fs_store_close(fs_take(store));
}

TEST(a_query_amid_a_removal_is_answered_otherwise)
{
	begin_amid_a_removal(true);
	assert_ok(read_all(true, remove_the_first_day));
	assert_int_equal(samples, 1);
	fs_store_close(fs_take(store));
}

static struct fs_error *read_removed_stack(void *context FS_UNUSED, const struct fs_sums *sums)
{
	struct fs_numbered_stack stack = { 0 };
	remove_the_first_day();
	struct fs_error *error =
		sums->definitions->read_stack(sums->definitions, sums->rows[0].stack, &stack);
	fs_array_fini(&stack.frames);
	return error;
}

TEST(a_stack_that_is_removed_meanwhile_is_not_taken_for_damage)
{
	begin_amid_a_removal(true);
	struct fs_filter filter = between(EPOCH, EPOCH + FS_MINUTE);
	FS_AUTO(summed_profile) struct fs_summed_profile summed = { 0 };
	assert_fails(ops->sum_profiles(store, &filter, NULL, read_removed_stack, NULL, &arena, &summed),
		     FS_UNAVAILABLE, "retention has just thinned");
	fs_store_close(fs_take(store));
}

TEST(a_group_with_too_many_stacks_for_one_visit_is_shown_in_several)
{
	enum {
		STACKS = 600000
	};
	begin();
	for (unsigned i = 1; i <= 2; i++)
		put(make_batch(fs_arena_printf(&arena, "h%u", i), i, "old|main", 1), EPOCH);
	FS_AUTO(counts) struct fs_counts counts = { 0 };
	for (uint64_t stack = 1; stack <= STACKS; stack++)
		require(fs_array_push(&counts.rows, (struct fs_count){ .stack = stack, .samples = 1 }));
	FS_AUTO(db) struct fs_db *db = NULL;
	assert_ok(fs_db_open(path_of(""), &db) ?: fs_sqlite_put_counts(db, 1, EPOCH, &counts));
	assert_fails(read_all(true, NULL), FS_OS, "a stack is missing");
	assert_ok(fs_db_run(db, "INSERT INTO stacks (id, hash, message) VALUES (?, '', '')",
			    FS_VALUES(FS_INT(STACKS))));
	assert_ok(read_all(true, NULL));
	assert_true(samples == STACKS + 2 && visits == 2);
	fs_store_close(fs_take(store));
}

static atomic_uint readers_started;
static atomic_bool readers_may_end;

static struct fs_error *keep_reading(struct fs_db *db)
{
	struct fs_long_read read = { .db = db };
	for (bool is_first = true; !readers_may_end; is_first = false) {
		FS_TRY(fs_long_read_go_on(&read) ?: fs_db_run(db, "SELECT count(*) FROM hosts", NULL));
		readers_started += is_first;
		poll(NULL, 0, 1);
	}
	return NULL;
}

static void *run_reader(void *readers)
{
	struct fs_db *db = NULL;
	struct fs_error *error = fs_readers_begin(readers, 0, &db) ?: keep_reading(db);
	return db ? fs_readers_end(readers, db, error) : error;
}

static int64_t size_of(const char *path)
{
	struct stat status;
	require(stat(path, &status) == 0);
	return status.st_size;
}

TEST(the_log_starts_anew_under_readers_that_overlap_and_is_cut_by_steps)
{
	struct fs_writer writer = { 0 };
	struct fs_readers readers;
	const char *log = path_of("-wal");
	assert_ok(fs_writer_open(&writer, path_of("")));
	fs_readers_init(&readers, path_of(""), &writer.checkpoints);
	pthread_t threads[3];
	for (unsigned i = 0; i < FS_COUNT(threads); i++) {
		require(pthread_create(&threads[i], NULL, run_reader, &readers) == 0);
		while (readers_started <= i)
			poll(NULL, 0, 30);
	}
	assert_ok(fs_db_script(
		writer.db, "CREATE TABLE ballast AS SELECT zeroblob(80 << 20); CREATE TABLE ticks (tick)"));
	int64_t longest = 0, deadline = fs_clock_boot() + 2 * FS_MINUTE;
	while (size_of(log) >= longest && fs_clock_boot() < deadline) {
		longest = size_of(log);
		assert_ok(fs_db_run(writer.db, "INSERT INTO ticks VALUES (0)", NULL));
		poll(NULL, 0, 2);
	}
	assert_in_range(longest - size_of(log), 1, 9 * FS_MIB);
	readers_may_end = true;
	for (unsigned i = 0; i < FS_COUNT(threads); i++) {
		void *error = NULL;
		pthread_join(threads[i], &error);
		assert_ok(error);
	}
	fs_readers_fini(&readers);
	fs_writer_close(&writer);
}

RUN_CASES(CASE(a_query_holds_no_snapshot_during_a_visit_and_counts_each_batch_once),
	  CASE(sums_that_retention_has_overtaken_are_refused),
	  CASE(slices_that_retention_has_overtaken_are_refused),
	  CASE(a_query_amid_a_removal_is_refused_if_a_series_id_is_freed),
	  CASE(a_query_amid_a_removal_is_answered_otherwise),
	  CASE(a_stack_that_is_removed_meanwhile_is_not_taken_for_damage),
	  CASE(a_group_with_too_many_stacks_for_one_visit_is_shown_in_several),
	  CASE(the_log_starts_anew_under_readers_that_overlap_and_is_cut_by_steps))
