/* Pieces that are made on several threads, and used in order. */
#include <sched.h>

#include "aggregator/store/crew.h"
#include "common/base/clock.h"
#include "common/base/meter.h"
#include "tests/unit/support.h"

enum {
	PIECES = 500,
	NONE = PIECES,
};

struct job {
	size_t fails_to_make, fails_to_use;
	bool awaits_helper;
	size_t slots[FS_CREW_SLOTS], used;
	atomic_size_t by_helpers;
};

static struct fs_error *make(void *context, size_t maker, size_t piece, size_t slot)
{
	struct job *job = context;
	job->by_helpers += maker > 0;
	while (job->awaits_helper && !job->by_helpers)
		sched_yield();
	job->slots[slot] = piece;
	if (!fs_meter_take_row() || !fs_meter_take_bytes(10))
		return fs_error_new(FS_LIMIT, "tripped");
	return piece >= job->fails_to_make ? fs_error_new(FS_GONE, "making %zu.", piece) : NULL;
}

static struct fs_error *use(void *context, size_t piece, size_t slot)
{
	struct job *job = context;
	assert_int_equal(piece, job->used++);
	assert_int_equal(job->slots[slot], piece);
	return piece == job->fails_to_use ? fs_error_new(FS_GONE, "using %zu.", piece) : NULL;
}

static struct fs_error *run(size_t makers, struct job *job)
{
	job->awaits_helper = makers > 1;
	return fs_crew_run(&(struct fs_crew){ PIECES, makers, make, use, job });
}

TEST(each_piece_is_used_once_and_in_order_until_the_first_error)
{
	for (size_t makers = 1; makers <= FS_CREW_MAKERS_MAX; makers++) {
		struct job whole = { .fails_to_make = NONE, .fails_to_use = NONE },
			   unmade = { .fails_to_make = 70, .fails_to_use = NONE },
			   unused = { .fails_to_make = 72, .fails_to_use = 70 };
		assert_ok(run(makers, &whole));
		assert_int_equal(whole.used, PIECES);
		assert_fails(run(makers, &unmade), FS_GONE, "making 70.");
		assert_int_equal(unmade.used, 70);
		assert_fails(run(makers, &unused), FS_GONE, "using 70.");
	}
}

static struct fs_meter run_metered(uint64_t rows, int64_t bytes)
{
	struct fs_meter meter = { FS_NEVER, rows, bytes, NULL, FS_METER_RUNS, 0 };
	fs_meter_run(&meter);
	fs_error_free(run(FS_CREW_MAKERS_MAX, &(struct job){ .fails_to_make = NONE, .fails_to_use = NONE }));
	fs_meter_run(NULL);
	return meter;
}

TEST(what_helpers_spend_counts_towards_the_callers_limits)
{
	struct fs_meter left = run_metered(PIECES + 1, 10 * PIECES + 2);
	assert_true(!left.trip && left.rows_left == 1 && left.bytes_left == 2);
	assert_int_equal(run_metered(PIECES - 1, INT32_MAX).trip, FS_METER_ROWS);
	assert_int_equal(run_metered(PIECES, 10 * PIECES - 1).trip, FS_METER_MEMORY);
}

RUN_CASES(CASE(each_piece_is_used_once_and_in_order_until_the_first_error),
	  CASE(what_helpers_spend_counts_towards_the_callers_limits))
