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
	  CASE(a_bomb_is_refused_before_it_is_decompressed), CASE(input_that_is_dear_to_decode_is_refused),
	  CASE(a_bad_string_is_found_at_any_depth), CASE(a_stack_reads_back_and_a_bad_index_does_not),
	  CASE(labels_are_sorted_and_the_later_of_two_wins))
