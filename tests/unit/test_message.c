#include <zstd.h>

#include "proto/ingest.pb-c.h"
#include "proto/labels.h"
#include "proto/stacks.h"
#include "tests/unit/support.h"

static struct fs_error *unpack_batch(const void *data, size_t size)
{
	void *message = NULL;
	return fs_message_unpack(&arena, &fs__batch__descriptor, data, size, &message);
}

static struct fs_error *decompress_host(const struct fs_buffer *bytes, size_t size)
{
	void *message = NULL;
	return fs_message_decompress(&arena, &fs__host__descriptor, bytes->data, size, &message);
}

TEST(a_compressed_message_must_be_exactly_one_whole_frame)
{
	Fs__Host host = FS__HOST__INIT;
	host.name = "web-1";
	FS_AUTO(buffer) struct fs_buffer bytes = { 0 };
	assert_ok(fs_message_compress(&host.base, &bytes));
	size_t one = bytes.size;
	assert_ok(decompress_host(&bytes, one));
	assert_ok(fs_message_compress(&host.base, &bytes));
	for (size_t size = 0; size <= bytes.size; size++)
		if (size != one)
			assert_fails(decompress_host(&bytes, size), FS_MALFORMED, "not one zstd frame");
}

TEST(a_bomb_is_refused_before_it_is_decompressed)
{
	FS_AUTO(free) void *zeros = calloc(FS_MESSAGE_MAX + 1, 1);
	FS_AUTO(buffer) struct fs_buffer bytes = { 0 };
	size_t size = ZSTD_compress(fs_buffer_extend(&bytes, FS_MIB), FS_MIB, zeros, FS_MESSAGE_MAX + 1, 1);
	assert_fails(decompress_host(&bytes, size), FS_LIMIT, "over the limit");
}

TEST(a_frame_that_hides_or_understates_its_size_is_refused)
{
	/* A window of 128 MiB, no size, and 256 MiB of zeros in blocks of one repeated byte. */
	FS_AUTO(buffer) struct fs_buffer hidden = { 0 };
	FS_AUTO(buffer) struct fs_buffer understated = { 0 };
	fs_buffer_append(&hidden, "\x28\xb5\x2f\xfd\x00\x88", 6);
	fs_buffer_append(&understated, "\x28\xb5\x2f\xfd\x80\x88\x00\x00\x10\x00", 10);
	for (int left = 2048; left--;) {
		fs_buffer_append(&hidden, left ? "\x02\x00\x10" : "\x03\x00\x10", 4);
		fs_buffer_append(&understated, left ? "\x02\x00\x10" : "\x03\x00\x10", 4);
	}
	assert_int_equal(ZSTD_findFrameCompressedSize(hidden.data, hidden.size), hidden.size);
	assert_fails(decompress_host(&hidden, hidden.size), FS_MALFORMED, "that states its size");
	assert_fails(decompress_host(&understated, understated.size), FS_MALFORMED, "buffer is too small");
}

TEST(unknown_fields_and_packed_numbers_stay_within_the_budget)
{
	/* Each is cheap enough for its size, so only the cap stops the first. */
	FS_AUTO(buffer) struct fs_buffer bytes = { 0 };
	uint8_t *data = fs_buffer_extend(&bytes, 8 * FS_MIB);
	require(data);
	memset(data, 0x78, bytes.size);
	void *message = NULL;
	assert_fails(fs_message_unpack(&arena, &fs__host__descriptor, data, bytes.size, &message), FS_LIMIT,
		     "too much memory");
	assert_true(arena.used <= FS_DECODE_MAX + FS_MIB);
	fs_arena_fini(&arena);

	const uint8_t counts[] = { 0x22, 0x80, 0x80, 0x40 };
	memcpy(data, counts, sizeof counts);
	Fs__Profile *profile = NULL;
	assert_ok(
		fs_message_unpack(&arena, &fs__profile__descriptor, data, sizeof counts + FS_MIB, &profile));
	assert_true(profile->n_counts == FS_MIB && arena.used < 9 * FS_MIB);
}

TEST(memory_may_run_out_at_any_point_of_decoding)
{
	static const char batch[] = "\x2a\x03\x0a\x01x\x1a\x03\x0a\x01y\x1a\x03\x12\x01z\xf8\x07\x01";
	struct fs_error *error = &fs_error_nomem;
	size_t limit = 0;
	while (error == &fs_error_nomem) {
		FS_AUTO(arena) struct fs_arena small = { .limit = ++limit };
		void *message = NULL;
		error = fs_message_unpack(&small, &fs__batch__descriptor, batch, sizeof batch - 1, &message);
	}
	assert_ok(error);
	assert_true(limit > sizeof(Fs__Batch));
}

TEST(input_that_is_dear_to_decode_is_refused)
{
	/* Empty frames; then one field of a message with a list, over and over, which merges quadratically.
	 */
	FS_AUTO(buffer) struct fs_buffer frames = { 0 };
	FS_AUTO(buffer) struct fs_buffer merges = { 0 };
	for (int i = 0; i < 50000; i++) {
		fs_buffer_append(&frames, "\x2a\x00", 2);
		fs_buffer_append(&merges, "\x0a\x02\x1a\x00", 4);
	}
	assert_fails(unpack_batch(frames.data, frames.size), FS_LIMIT, "too much memory");
	void *profile = NULL;
	assert_fails(fs_message_unpack(&arena, &fs__profile__descriptor, merges.data, merges.size, &profile),
		     FS_LIMIT, "too much memory");
}

TEST(a_bad_string_is_found_at_any_depth)
{
	assert_ok(unpack_batch("\x2a\x03\x0a\x01x", 5));
	assert_fails(unpack_batch("\x2a\x03\x0a\x01\xff", 5), FS_MALFORMED, "'function' is not UTF-8");
}

TEST(a_stack_reads_back_and_a_bad_index_does_not)
{
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = &arena };
	struct fs_stack stack = make_stack("0x10|g|f|f|f|g"), decoded;
	Fs__Stack *message = NULL;
	struct fs_frame *frames = NULL;
	assert_ok(fs_stack_encode(&table, &stack, &message));
	assert_int_equal(table.frames.count, 3);
	assert_ok(fs_frames_decode(&arena, table.frames.items, 3, &frames));
	assert_ok(fs_stack_decode(&arena, message, frames, 3, &decoded));
	assert_true(decoded.frame_count == 4 && decoded.fold_count == 1 && decoded.folds[0].repeat == 3);
	for (size_t i = 0; i < 4; i++)
		assert_true(fs_hash_equal(&decoded.frames[i]->hash, &stack.frames[i]->hash));
	assert_fails(fs_stack_decode(&arena, message, frames, 2, &decoded), FS_MALFORMED,
		     "uses frame 2 of 2");
}

TEST(labels_are_sorted_and_the_later_of_two_wins)
{
	Fs__Workload workload = FS__WORKLOAD__INIT;
	workload.service = "shop";
	assert_ok(fs_labels_parse(&arena, (const char *[]){ "z=1", "a=x=y", "z=2" }, 3, &workload.labels,
				  &workload.n_labels));
	assert_true(workload.n_labels == 2 && fs_equal(workload.labels[0]->value, "x=y") &&
		    fs_equal(workload.labels[1]->value, "2"));
	assert_ok(fs_workload_validate(&workload));
	workload.labels[0] = workload.labels[1];
	assert_fails(fs_workload_validate(&workload), FS_MALFORMED, "each key once");
}

RUN_CASES(CASE(a_compressed_message_must_be_exactly_one_whole_frame),
	  CASE(a_frame_that_hides_or_understates_its_size_is_refused),
	  CASE(unknown_fields_and_packed_numbers_stay_within_the_budget),
	  CASE(memory_may_run_out_at_any_point_of_decoding),
	  CASE(a_bomb_is_refused_before_it_is_decompressed), CASE(input_that_is_dear_to_decode_is_refused),
	  CASE(a_bad_string_is_found_at_any_depth), CASE(a_stack_reads_back_and_a_bad_index_does_not),
	  CASE(labels_are_sorted_and_the_later_of_two_wins))
