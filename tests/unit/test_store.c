/* The store's contract, for every store in the table, fed as agents feed it. */
#include <sqlite3.h>

#include "agent/uplink/known_stacks.h"
#include "aggregator/store/sqlite/sqlite_store.h"
#include "tests/unit/store_support.h"

static uint64_t samples_between(int64_t since, int64_t until)
{
	return samples_in(since, until, &(struct fs_thinning){ 0 });
}

static void a_batch_counts_once_in_any_order_and_after_a_restart(void)
{
	bool seen[41] = { 0 };
	uint64_t expected = 0;
	for (int round = 0; round < 120; round++) {
		unsigned sequence = 1 + next_random() % 40;
		assert_string_equal(put(make_batch("a", sequence, "f", sequence), EPOCH),
				    seen[sequence] ? "duplicate" : "stored");
		expected += seen[sequence] ? 0 : sequence;
		seen[sequence] = true;
		if (round % 50 == 0)
			reopen();
	}
	assert_string_equal(put(make_batch("b", 1, "f", 1), EPOCH), "stored");
	assert_int_equal(samples_between(0, FS_NEVER), expected + 1);
}

static void a_batch_with_an_unknown_stack_stores_nothing_until_it_is_defined(void)
{
	struct fs_known_stacks known = { 0 };
	Fs__Batch *first = make_crash("a", 1, "f"), *second = make_batch("a", 2, "f", 3), wire;
	fs_known_stacks_learn(&known, first);
	assert_ok(fs_known_stacks_omit(&known, &arena, first, &wire));
	assert_true(wire.n_frames == 0 && !wire.stacks[0]->definition);
	assert_string_equal(put(&wire, EPOCH), "missing");
	assert_int_equal(samples_between(0, FS_NEVER), 0);
	assert_string_equal(put(first, EPOCH), "crash.new");
	assert_ok(fs_known_stacks_omit(&known, &arena, second, &wire));
	assert_string_equal(put(&wire, EPOCH), "stored");
	assert_int_equal(samples_between(0, FS_NEVER), 4);
	fs_known_stacks_fini(&known);
}

static void hosts_merge_and_a_fold_keeps_its_highest_count(void)
{
	put(make_batch("a", 1, "f|f|f|main", 2), EPOCH);
	put(make_batch("b", 1, "f|f|f|f|f|main", 3), EPOCH);
	put(make_batch("a", 2, "f|f|f|f|main", 4), EPOCH);
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	struct fs_filter filter = between(0, FS_NEVER);
	assert_ok(ops->merge_profiles(store, &filter, &arena, &profile));
	require(profile.stacks.count == 1 && profile.host_count == 2 && profile.lost == 3);
	const struct fs_sampled_stack *merged = &profile.stacks.items[0];
	assert_true(merged->samples == 9 && merged->cpu_ns == 9 * PERIOD && merged->hosts.count == 2 &&
		    merged->stack.folds[0].repeat == 5);
}

static void roll_ups_and_late_data_change_no_answer(void)
{
	int64_t times[300];
	for (size_t count = 0; count < SIZED(FS_COUNT(times), 60);) {
		/* On a grid, so that many fall on the edge of a roll-up. */
		times[count] = EPOCH + next_random() % (count % 2 ? 120 : 4000) * FS_MINUTE;
		put(make_batch(count % 3 ? "a" : "b", count + 1, count % 5 ? "f" : "g", 1), times[count]);
		for (bool more = ++count % SIZED(60, 20) == 0; more;)
			assert_ok(ops->maintain(store, EPOCH + 2 * FS_DAY + FS_HOUR, &more));
		int64_t since = count % 2 ? EPOCH + next_random() % 100 * FS_MINUTE : 0,
			until = EPOCH + next_random() % 4000 * FS_MINUTE;
		uint64_t expected = 0;
		for (size_t i = 0; i < count; i++)
			expected += times[i] >= since && times[i] < until;
		assert_int_equal(samples_between(since, until), expected);
	}
}

static const char *next_title(const char *channel, int64_t now, struct fs_pending_alert *pending)
{
	int64_t due = 0;
	assert_ok(ops->next_alert(store, channel, now, &arena, pending, &due));
	return due > now ? "none" : pending->alert->signature->title;
}

static void a_signature_is_owed_to_each_channel_once(void)
{
	assert_string_equal(put(make_crash("a", 1, "f"), EPOCH), "crash.new");
	assert_string_equal(put(make_crash("b", 1, "f"), EPOCH - 2 * FS_DAY), "stored");
	struct fs_pending_alert pending, again;
	assert_string_equal(next_title("first", EPOCH, &pending), "segfault in f");
	assert_ok(ops->record_attempt(
		store, pending.id,
		&(struct fs_alert_attempt){ FS_ALERT_PENDING, EPOCH + FS_MINUTE, "down", 0 }));
	reopen();
	assert_string_equal(next_title("first", EPOCH, &again), "none");
	assert_string_equal(next_title("first", EPOCH + FS_MINUTE, &again), "segfault in f");
	assert_true(fs_equal(again.id, pending.id) && again.attempts == 1);
	assert_ok(ops->record_attempt(store, again.id,
				      &(struct fs_alert_attempt){ FS_ALERT_DELIVERED, EPOCH, "", 0 }));
	assert_string_equal(next_title("first", EPOCH + FS_DAY, &again), "none");
	assert_string_equal(next_title("second", EPOCH, &again), "segfault in f");

	FS_AUTO(array) fs_signatures found = { 0 };
	struct fs_filter all = between(0, FS_NEVER), earlier = between(0, EPOCH);
	assert_ok(ops->list_signatures(store, &all, "", &arena, &found));
	assert_ok(ops->list_signatures(store, &earlier, "", &arena, &found));
	require(found.count == 2);
	assert_true(found.items[0]->count == 2 && found.items[0]->hosts == 2 &&
		    fs_equal(found.items[0]->state, "ongoing"));
	assert_true(found.items[1]->count == 1 && found.items[1]->last_seen_ns == EPOCH - 2 * FS_DAY);
}

CONTRACT(a_batch_counts_once_in_any_order_and_after_a_restart)
CONTRACT(a_batch_with_an_unknown_stack_stores_nothing_until_it_is_defined)
CONTRACT(hosts_merge_and_a_fold_keeps_its_highest_count)
CONTRACT(roll_ups_and_late_data_change_no_answer)
CONTRACT(a_signature_is_owed_to_each_channel_once)

static void run_sql(const char *sql)
{
	sqlite3 *db = NULL;
	require(sqlite3_open(fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE, scratch_dir), &db) == SQLITE_OK);
	assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
	sqlite3_close(db);
}

TEST(sqlite_answers_whole_spans_from_its_roll_ups)
{
	ops = &fs_sqlite_store;
	reopen();
	put(make_batch("a", 1, "f", 7), EPOCH + FS_MINUTE);
	for (bool more = true; more;)
		assert_ok(ops->maintain(store, EPOCH + 2 * FS_DAY, &more));
	run_sql("DELETE FROM samples");
	assert_int_equal(samples_between(EPOCH, EPOCH + 5 * FS_MINUTE), 7);
	run_sql("DELETE FROM rollups WHERE span < 86400e9");
	assert_int_equal(samples_between(0, FS_NEVER), 7);
	fs_store_close(fs_take(store));
}

TEST(sqlite_refuses_a_newer_or_foreign_database_untouched)
{
	FS_AUTO(buffer) struct fs_buffer before = { 0 };
	FS_AUTO(buffer) struct fs_buffer after = { 0 };
	const char *path = fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE, scratch_dir);
	run_sql("CREATE TABLE other (x)");
	assert_fails(fs_sqlite_store.open(&(struct fs_store_settings){ .data_dir = scratch_dir }, &store),
		     FS_MALFORMED, "another program's database");
	run_sql("PRAGMA application_id = 0x666c7374; PRAGMA user_version = 999");
	assert_ok(fs_file_read(AT_FDCWD, path, FS_MIB, &before));
	assert_fails(fs_sqlite_store.open(&(struct fs_store_settings){ .data_dir = scratch_dir }, &store),
		     FS_UNSUPPORTED, "schema version 999");
	assert_ok(fs_file_read(AT_FDCWD, path, FS_MIB, &after));
	assert_memory_equal(before.data, after.data, before.size);
}

TEST(a_batch_that_breaks_a_rule_is_refused)
{
	struct fs_delivery delivery;
	Fs__Batch *batches[8];
	for (size_t i = 0; i < FS_COUNT(batches); i++)
		batches[i] = make_crash("a", 1, "f");
	batches[0]->run.len = 3;
	batches[1]->host = NULL;
	batches[2]->profiles[0]->stacks[0] = 1;
	batches[3]->profiles[0]->n_counts = 0;
	batches[4]->profiles[0]->repeats[0] = 5;
	batches[5]->stacks[0]->definition->frames[0] = 9;
	batches[6]->crashes[0]->threads[0]->n_places = 0;
	batches[7]->profiles[0]->period_ns = 0;
	for (size_t i = 0; i < FS_COUNT(batches); i++)
		assert_fails(prepare(batches[i], EPOCH, &delivery), FS_MALFORMED, "");
}

RUN_CASES(CASE(every_store_a_batch_counts_once_in_any_order_and_after_a_restart),
	  CASE(every_store_a_batch_with_an_unknown_stack_stores_nothing_until_it_is_defined),
	  CASE(every_store_hosts_merge_and_a_fold_keeps_its_highest_count),
	  CASE(every_store_roll_ups_and_late_data_change_no_answer),
	  CASE(every_store_a_signature_is_owed_to_each_channel_once),
	  CASE(sqlite_answers_whole_spans_from_its_roll_ups),
	  CASE(sqlite_refuses_a_newer_or_foreign_database_untouched),
	  CASE(a_batch_that_breaks_a_rule_is_refused))
