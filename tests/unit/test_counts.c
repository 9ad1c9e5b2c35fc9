/* The SQLite store's sums: packed counts, roll-ups that are made while batches arrive, and deaths by day. */
#include "aggregator/store/sqlite/sqlite_store.h"
#include "aggregator/store/sqlite/tables.h"
#include "tests/unit/store_support.h"

enum {
	STACKS = 64,
	THREADS = 3,
};

struct expected {
	uint64_t ids[STACKS];
	struct {
		uint64_t samples, repeat;
	} cells[THREADS][STACKS];
};

/* Unsorted, with stacks that stand more than once. Every third stack has a fold. */
static void make_counts(unsigned step_bits, unsigned sample_bits, struct fs_counts *counts,
			struct expected *out)
{
	for (size_t i = 0; i < STACKS; i++)
		out->ids[i] = (i ? out->ids[i - 1] : 0) + 1 + next_random() % (UINT64_C(1) << step_bits);
	for (unsigned left = next_random() % 200; left--;) {
		size_t stack = next_random() % STACKS, thread = next_random() % THREADS;
		uint64_t samples = 1 + next_random() % (UINT64_C(1) << sample_bits),
			 repeat = next_random() % 500;
		require(fs_array_push(&counts->rows,
				      (struct fs_count){ out->ids[stack], samples,
							 fs_arena_copy(&arena, &repeat, sizeof repeat),
							 stack % 3 == 0, thread }));
		out->cells[thread][stack].samples += samples;
		out->cells[thread][stack].repeat = FS_MAX(out->cells[thread][stack].repeat, repeat);
	}
}

static void check_packed(const struct fs_buffer *packed, const struct expected *expected)
{
	FS_AUTO(counts) struct fs_counts counts = { 0 };
	struct fs_bare_counts bare = { 0 };
	FS_AUTO(free) void *exact = malloc(packed->size); /* so that a read past its end shows */
	require(exact);
	memcpy(exact, packed->data, packed->size);
	assert_ok(fs_counts_unpack(&counts, &arena, exact, packed->size));
	assert_ok(fs_counts_unpack_bare(&bare, exact, packed->size));
	require(bare.entries.count == counts.rows.count);
	assert_true(counts.lost == 3 && bare.lost == 3 && counts.unsampled_ns == -5 &&
		    bare.unsampled_ns == -5);
	size_t at = 0;
	for (size_t cell = 0; cell < (size_t)THREADS * STACKS; cell++) {
		size_t thread = cell / STACKS, stack = cell % STACKS;
		if (!expected->cells[thread][stack].samples)
			continue;
		require(at < counts.rows.count);
		const struct fs_count *row = &counts.rows.items[at];
		assert_true(row->thread == thread && row->stack == expected->ids[stack] &&
			    row->repeat_count == (stack % 3 == 0));
		assert_int_equal(row->samples, expected->cells[thread][stack].samples);
		assert_true(!row->repeat_count || row->repeats[0] == expected->cells[thread][stack].repeat);
		assert_true(bare.entries.items[at].stack == row->stack &&
			    bare.entries.items[at].samples == row->samples);
		at++;
	}
	assert_int_equal(at, counts.rows.count);
	fs_array_fini(&bare.entries);
}

TEST(counts_of_every_width_come_back_merged)
{
	size_t by_version[4] = { 0 };
	for (unsigned widths = 0; widths < 32 * 32; widths++) {
		FS_AUTO(counts) struct fs_counts counts = { .lost = 3, .unsampled_ns = -5 };
		FS_AUTO(buffer) struct fs_buffer packed = { 0 };
		struct expected expected = { 0 };
		make_counts(widths / 32, widths % 32, &counts, &expected);
		fs_counts_pack(&counts, &packed);
		require(packed.data && packed.data[0] < FS_COUNT(by_version));
		by_version[packed.data[0]]++;
		check_packed(&packed, &expected);
	}
	assert_true(by_version[2] > 50 && by_version[3] > 500);
}

/* Stacks 3 and 5 of thread 7, with 1 and 4 samples; the second has a fold of 9 rounds. */
static const uint8_t documented[] = { 3, 0, 0, 2, 7, 2 | 2 << 5, 3 | (2 | 3 << 2) << 4, 0, 1, 1, 9 };

TEST(counts_are_packed_as_documented)
{
	FS_AUTO(counts) struct fs_counts counts = { 0 };
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	uint64_t repeat = 9;
	require(fs_array_push(&counts.rows, (struct fs_count){ 5, 4, &repeat, 1, 7 }) &&
		fs_array_push(&counts.rows, (struct fs_count){ 3, 1, NULL, 0, 7 }));
	fs_counts_pack(&counts, &packed);
	require(packed.size == sizeof documented);
	assert_memory_equal(packed.data, documented, sizeof documented);
}

TEST(counts_that_are_cut_or_point_past_their_entries_are_refused)
{
	FS_AUTO(counts) struct fs_counts counts = { 0 };
	for (size_t size = 0; size < sizeof documented; size++)
		if (size != 8) /* there the folds begin */
			assert_fails(fs_counts_unpack(&counts, &arena, documented, size), FS_MALFORMED,
				     "does not parse");
	uint8_t *wrong = fs_arena_copy(&arena, documented, sizeof documented);
	require(wrong);
	wrong[8] = 2;
	assert_fails(fs_counts_unpack(&counts, &arena, wrong, sizeof documented), FS_MALFORMED,
		     "does not parse");
}

TEST(a_roll_up_takes_the_data_that_comes_while_it_is_summed)
{
	ops = &fs_sqlite_store;
	reopen();
	put(make_batch("a", 1, "f", 1), EPOCH);
	put(make_batch("b", 1, "f", 2), EPOCH);
	struct fs_db *db = NULL;
	struct fs_rollups rollups = { 0 };
	assert_ok(fs_db_open(fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE, scratch_dir), &db));
	assert_ok(fs_sqlite_sum_rollups(db, EPOCH + 10 * FS_MINUTE, &rollups));
	put(make_batch("a", 2, "g", 10), EPOCH + FS_MINUTE);
	put(make_batch("a", 3, "f", 100), EPOCH + 5 * FS_MINUTE);
	put(make_batch("c", 1, "f", 1000), EPOCH);
	assert_ok(fs_sqlite_put_rollups(db, &rollups));
	assert_ok(fs_db_script(db, "DELETE FROM samples WHERE series IN (SELECT series FROM rollups)"));
	assert_int_equal(samples_in(EPOCH, EPOCH + 5 * FS_MINUTE, &(struct fs_thinning){ 0 }), 1013);
	fs_cleanup_rollups(&rollups);
	fs_db_close(db);
	fs_store_close(fs_take(store));
}

static void check_tallies(struct fs_db *db)
{
	for (int64_t signature = 1; signature <= 2; signature++) {
		FS_AUTO(array) fs_death_tallies tallies = { 0 };
		int64_t since = EPOCH + next_random() % 6 * (12 * FS_HOUR);
		struct fs_filter filter = between(since, since + (1 + next_random() % 8) * (12 * FS_HOUR));
		assert_ok(fs_sqlite_tally_deaths(db, signature, &filter, &tallies));
		FS_AUTO(rows)
		struct fs_rows rows =
			fs_db_query(db,
				    "SELECT source, count(*), max(time) FROM occurrences"
				    " WHERE signature = ? AND time >= ? AND time < ? GROUP BY source",
				    FS_VALUES(FS_INT(signature), FS_INT(filter.since), FS_INT(filter.until)));
		FS_ARRAY_EACH(tally, &tallies)
			assert_true(fs_rows_next(&rows) && tally->source == fs_rows_integer(&rows, 0) &&
				    tally->count == (uint64_t)fs_rows_integer(&rows, 1) &&
				    tally->last == fs_rows_integer(&rows, 2));
		assert_false(fs_rows_next(&rows));
	}
}

TEST(the_sums_of_deaths_follow_as_those_come_move_and_go)
{
	ops = &fs_sqlite_store;
	use_defaults();
	reopen();
	for (unsigned i = 1; i <= 80; i++)
		put(make_crash(i % 3 ? "a" : "b", i, i % 2 ? "f" : "g"),
		    EPOCH + next_random() % 32 * (3 * FS_HOUR));
	struct fs_db *db = NULL;
	assert_ok(fs_db_open(fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE, scratch_dir), &db));
	assert_ok(fs_db_script(db, "PRAGMA foreign_keys = OFF; BEGIN"));
	for (unsigned i = 0; i < 100; i++) {
		check_tallies(db);
		assert_ok(fs_db_run(db,
				    i % 2 ? "DELETE FROM occurrences WHERE id = ?"
					  : "UPDATE occurrences SET signature = 1 + id % 2 WHERE id BETWEEN "
					    "?1 AND ?1 + 1",
				    FS_VALUES(FS_INT(1 + next_random() % 80))));
	}
	fs_db_close(db);
	fs_store_close(fs_take(store));
}

RUN_CASES(CASE(the_sums_of_deaths_follow_as_those_come_move_and_go),
	  CASE(counts_of_every_width_come_back_merged), CASE(counts_are_packed_as_documented),
	  CASE(counts_that_are_cut_or_point_past_their_entries_are_refused),
	  CASE(a_roll_up_takes_the_data_that_comes_while_it_is_summed))
