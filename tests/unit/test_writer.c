/* Deliveries that share a commit, and the IDs that the writer remembers. */
#include "aggregator/store/sqlite/sqlite_store.h"
#include "aggregator/store/sqlite/writer.h"
#include "tests/unit/store_support.h"

static struct fs_writer writer;
static unsigned commits;

struct putting {
	struct fs_delivery delivery;
	struct fs_receipt receipt;
	pthread_t thread;
	struct fs_error *error;
};

static void *run_put(void *context)
{
	struct putting *putting = context;
	return fs_writer_put(&writer, &putting->delivery, &putting->receipt);
}

static int count_commit(void *context FS_UNUSED)
{
	commits++;
	return 0;
}

static void open_writer(void)
{
	use_defaults();
	writer = (struct fs_writer){ 0 };
	assert_ok(fs_writer_open(&writer, fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE, scratch_dir)));
	sqlite3_commit_hook(writer.db->handle, count_commit, NULL);
}

static void *line_end(void)
{
	FS_LOCK(&writer.line_mutex);
	return writer.line.stqh_last;
}

/* They line up in this order while the writer is busy. */
static struct putting *put_together(Fs__Batch *const *batches, size_t count)
{
	struct putting *all;
	require(FS_ARENA_NEW(&arena, all, count));
	commits = 0;
	pthread_mutex_lock(&writer.mutex);
	for (size_t i = 0; i < count; i++) {
		assert_ok(prepare(batches[i], EPOCH, &all[i].delivery));
		all[i].delivery.alerting = &alerting;
		void *end = line_end();
		require(pthread_create(&all[i].thread, NULL, run_put, &all[i]) == 0);
		while (line_end() == end)
			usleep(100);
	}
	pthread_mutex_unlock(&writer.mutex);
	for (size_t i = 0; i < count; i++)
		pthread_join(all[i].thread, (void **)&all[i].error);
	return all;
}

static Fs__Batch *by_hash(Fs__Batch *batch)
{
	batch->stacks[0]->definition = NULL;
	return batch;
}

static uint64_t stored_samples(void)
{
	fs_writer_close(&writer);
	ops = &fs_sqlite_store;
	reopen();
	uint64_t samples = samples_in(0, FS_NEVER, &(struct fs_thinning){ 0 });
	fs_store_close(fs_take(store));
	return samples;
}

TEST(deliveries_that_wait_together_share_a_commit_and_a_repeat_among_them_counts_once)
{
	open_writer();
	Fs__Batch *batches[] = { make_batch("a", 1, "f", 1), by_hash(make_batch("b", 1, "f", 2)),
				 make_batch("a", 1, "f", 1) };
	const struct putting *all = put_together(batches, FS_COUNT(batches));
	for (size_t i = 0; i < FS_COUNT(batches); i++)
		assert_true(!all[i].error && all[i].receipt.duplicate == (i == 2) &&
			    !all[i].receipt.missing.count);
	assert_int_equal(commits, 1);
	assert_int_equal(stored_samples(), 3);
}

TEST(a_delivery_that_fails_takes_no_other_with_it_and_leaves_no_id_behind)
{
	open_writer();
	assert_ok(fs_db_script(writer.db,
			       "CREATE TEMP TRIGGER fault BEFORE INSERT ON batches WHEN new.first = 13"
			       " BEGIN SELECT raise(ABORT, 'unlucky'); END"));
	Fs__Batch *batches[] = { make_crash("a", 1, "f"), make_batch("b", 13, "g", 2),
				 make_batch("c", 1, "h", 4), by_hash(make_batch("d", 1, "g", 8)) };
	struct putting *all = put_together(batches, FS_COUNT(batches));
	assert_fails(fs_take(all[1].error), FS_UNAVAILABLE, "unlucky");
	assert_true(!all[0].error && !all[2].error && !all[3].error);
	assert_true(all[0].receipt.news.count == 1 && all[3].receipt.missing.count == 1);
	for (size_t i = 0; i < FS_COUNT(batches); i++)
		fs_receipt_fini(&all[i].receipt);
	assert_int_equal(stored_samples(), 5);
}

TEST(a_stack_that_retention_has_deleted_is_missing_though_its_id_is_another_ones_now)
{
	struct fs_retention retention = { .ages[FS_TIER_DAYS] = FS_DAY };
	ops = &fs_sqlite_store;
	use_defaults();
	reopen();
	assert_string_equal(put(make_batch("a", 1, "old", 1), EPOCH), "stored");
	assert_string_equal(put(make_batch("a", 2, "newer", 1), EPOCH), "stored");
	expire(&retention, EPOCH);
	expire(&retention, EPOCH + 5 * FS_DAY);
	assert_string_equal(put(make_batch("a", 3, "other", 1), EPOCH + 5 * FS_DAY), "stored");
	assert_string_equal(put(by_hash(make_batch("a", 4, "old", 1)), EPOCH + 5 * FS_DAY), "missing");
	fs_store_close(fs_take(store));
}

RUN_CASES(CASE(deliveries_that_wait_together_share_a_commit_and_a_repeat_among_them_counts_once),
	  CASE(a_delivery_that_fails_takes_no_other_with_it_and_leaves_no_id_behind),
	  CASE(a_stack_that_retention_has_deleted_is_missing_though_its_id_is_another_ones_now))
