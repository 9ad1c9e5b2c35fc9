#include <signal.h>
#include <sys/resource.h>

#include "agent/uplink/spool.h"
#include "tests/unit/support.h"

/* A crash, or else a profile of ten samples. Each takes one 4K block. */
static Fs__Batch *make_batch(uint64_t sequence, bool is_crash)
{
	static uint64_t ten = 10;
	Fs__Batch *batch;
	require(FS_MESSAGE_NEW(&arena, batch, batch) && FS_MESSAGE_NEW(&arena, batch->sealed, clocks) &&
		FS_ARENA_NEW(&arena, batch->crashes, 1) && FS_ARENA_NEW(&arena, batch->profiles, 1) &&
		FS_MESSAGE_NEW(&arena, batch->crashes[0], crash) &&
		FS_MESSAGE_NEW(&arena, batch->profiles[0], profile));
	batch->sequence = sequence;
	batch->sealed->wall_ns = (int64_t)sequence;
	batch->n_crashes = is_crash;
	batch->n_profiles = !is_crash;
	batch->profiles[0]->counts = &ten;
	batch->profiles[0]->n_counts = 1;
	return batch;
}

/* One batch for each letter, numbered from 1: c for a crash, p for a profile. */
static struct fs_spool *fill(const char *kinds, uint64_t blocks)
{
	struct fs_spool *spool = NULL;
	assert_ok(fs_spool_open(scratch_dir, blocks * 4096, &spool));
	for (uint64_t i = 0; kinds[i]; i++)
		assert_ok(fs_spool_put(spool, make_batch(i + 1, kinds[i] == 'c')));
	return spool;
}

/* The numbers, in the order in which they are delivered. */
static const char *deliver_all(struct fs_spool *spool)
{
	const char *order = "";
	for (struct fs_spool_entry *entry; (entry = fs_spool_borrow(spool, false));) {
		Fs__Batch *batch = NULL;
		assert_ok(fs_spool_read(spool, entry, &arena, &batch));
		require(batch);
		order = fs_arena_printf(&arena, "%s%d", order, (int)batch->sequence);
		fs_spool_settle(spool, entry, FS_SPOOL_DELIVERED);
	}
	return order;
}

TEST(crashes_go_first_and_then_the_newest_profile_also_after_a_restart)
{
	fs_spool_close(fill("pcpcp", 100));
	FS_AUTO(spool) struct fs_spool *spool = fill("", 100);
	assert_string_equal(deliver_all(spool), "24531");
	assert_int_equal(fs_spool_usage(spool).bytes, 0);
}

TEST(the_oldest_profiles_are_dropped_first_and_crashes_last)
{
	FS_AUTO(spool) struct fs_spool *spool = fill("cppppcp", 4);
	assert_string_equal(deliver_all(spool), "1675");
	struct fs_tally dropped = fs_spool_take_dropped(spool);
	assert_true(dropped.batches == 3 && dropped.samples == 30 && dropped.crashes == 0);

	FS_AUTO(spool) struct fs_spool *crowded = fill("cccp", 2);
	assert_string_equal(deliver_all(crowded), "23");
	assert_int_equal(fs_spool_take_dropped(crowded).crashes, 1);
}

TEST(a_dropped_batch_hands_on_the_losses_that_it_carried)
{
	FS_AUTO(spool) struct fs_spool *spool = fill("c", 1);
	Fs__Batch *batch = make_batch(2, false);
	require(FS_MESSAGE_NEW(&arena, batch->dropped, dropped));
	batch->dropped->samples = 500;
	assert_ok(fs_spool_put(spool, batch));
	assert_int_equal(fs_spool_take_dropped(spool).samples, 510);
}

TEST(a_batch_that_is_being_sent_or_was_set_aside_is_not_offered_or_lost)
{
	FS_AUTO(spool) struct fs_spool *spool = fill("p", 1);
	struct fs_spool_entry *entry = fs_spool_borrow(spool, false);
	assert_ok(fs_spool_put(spool, make_batch(2, false)));
	fs_spool_settle(spool, entry, FS_SPOOL_SET_ASIDE);
	assert_string_equal(deliver_all(spool), "");
	fs_spool_reconsider(spool);
	assert_string_equal(deliver_all(spool), "1");
}

TEST(batches_wait_in_memory_while_the_disk_refuses_them)
{
	struct fs_spool *spool = fill("", 100);
	struct rlimit limit;
	signal(SIGXFSZ, SIG_IGN);
	require(getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 10, limit.rlim_max }) == 0);
	struct fs_error *first = fs_spool_put(spool, make_batch(1, true));
	const char *sent = deliver_all(spool);
	struct fs_error *second = fs_spool_put(spool, make_batch(2, true));
	setrlimit(RLIMIT_FSIZE, &limit);
	assert_fails(first, FS_OS, "batches wait in memory");
	assert_fails(second, FS_OS, "batches wait in memory");
	assert_string_equal(sent, "1");
	fs_spool_close(spool);
	FS_AUTO(spool) struct fs_spool *reopened = fill("", 100);
	assert_string_equal(deliver_all(reopened), "2");
}

TEST(losses_that_no_batch_has_taken_outlast_the_agent)
{
	fs_spool_close(fill("cppp", 2));
	scratch_file("lost-1-2-3", "", 0);
	scratch_file("lost-1-2-3x", "", 0);
	fs_spool_close(fill("", 2));
	struct fs_spool *spool = fill("", 2);
	struct fs_tally dropped = fs_spool_take_dropped(spool);
	fs_spool_close(spool);
	assert_true(dropped.batches == 3 && dropped.samples == 22 && dropped.crashes == 3);
	FS_AUTO(spool) struct fs_spool *later = fill("", 2);
	assert_int_equal(fs_spool_take_dropped(later).batches, 0);
}

TEST(a_cut_or_a_flipped_bit_is_noticed_and_a_whole_body_is_read)
{
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	Fs__Batch *batch = NULL;
	assert_ok(fs_spool_file_encode(make_batch(1, false), &file));
	for (size_t at = 0; at < file.size; at++) {
		assert_fails(fs_spool_file_decode(&arena, file.data, at, &batch), FS_MALFORMED, "");
		for (unsigned bit = 1; bit <= UINT8_MAX; bit <<= 1) {
			file.data[at] ^= bit;
			bool is_later = at == 7 && file.data[at] > 1;
			assert_fails(fs_spool_file_decode(&arena, file.data, file.size, &batch),
				     is_later			 ? FS_UNSUPPORTED
				     : at < FS_SPOOL_HEADER_SIZE ? 0
								 : FS_MALFORMED,
				     "");
			file.data[at] ^= bit;
		}
	}
	assert_ok(fs_spool_file_decode(&arena, file.data, file.size, &batch));
}

RUN_CASES(CASE(crashes_go_first_and_then_the_newest_profile_also_after_a_restart),
	  CASE(the_oldest_profiles_are_dropped_first_and_crashes_last),
	  CASE(a_dropped_batch_hands_on_the_losses_that_it_carried),
	  CASE(a_batch_that_is_being_sent_or_was_set_aside_is_not_offered_or_lost),
	  CASE(batches_wait_in_memory_while_the_disk_refuses_them),
	  CASE(losses_that_no_batch_has_taken_outlast_the_agent),
	  CASE(a_cut_or_a_flipped_bit_is_noticed_and_a_whole_body_is_read))
