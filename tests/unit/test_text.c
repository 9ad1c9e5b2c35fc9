#include "common/base/map.h"
#include "common/base/random.h"
#include "common/base/reader.h"
#include "tests/unit/support.h"

size_t __sanitizer_get_current_allocated_bytes(void); /* NOLINT(clang-diagnostic-reserved-identifier) */

TEST(bad_bytes_become_replacement_characters)
{
	assert_string_equal(fs_text_clean(&arena,
					  "a\xff"
					  "b\xc3",
					  64),
			    "a\uFFFDb\uFFFD");
	assert_string_equal(fs_text_clean(&arena, "\xed\xa0\x80", 64), "\uFFFD\uFFFD\uFFFD");
	assert_string_equal(fs_text_clean(&arena, "größe", 64), "größe");
}

TEST(long_names_are_cut_between_characters_and_stay_different)
{
	const char *stem = repeated("é", 500000);
	const char *a = fs_text_clean(&arena, fs_arena_printf(&arena, "%sa", stem), 101);
	const char *b = fs_text_clean(&arena, fs_arena_printf(&arena, "%sb", stem), 101);
	assert_true(fs_text_is_clean(a, 101) && strstr(a, "é…#"));
	assert_string_not_equal(a, b);
}

TEST(controls_and_direction_overrides_are_spelled_out)
{
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	const char override[] = { '\xe2', '\x80', '\xae', 0 };
	fs_text_escape(&out, "\x1b[2J\n\xc2\x9b\xff日本");
	fs_text_escape(&out, override);
	assert_string_equal(fs_buffer_text(&out), "\\x1b[2J\\x0a\\u009b\\xff日本\\u202e");
	assert_int_equal(fs_text_width("日本a"), 5);
}

TEST(sizes_take_the_usual_units)
{
	const char *const same[] = { "2097152", "2048K", "2M", "2mb", "2 MiB" };
	const char *const bad[] = { "", "M", "-1", "1.5G", "2 bytes", "99999999999T", "2iB" };
	uint64_t size = 0;
	for (size_t i = 0; i < FS_COUNT(same); i++) {
		assert_ok(fs_parse_size(same[i], &size));
		assert_int_equal(size, 2 * FS_MIB);
	}
	for (size_t i = 0; i < FS_COUNT(bad); i++)
		assert_fails(fs_parse_size(bad[i], &size), FS_USAGE, "is not a size");
}

TEST(an_error_tells_its_causes_in_order_and_the_outermost_remedy)
{
	struct fs_error *cause = fs_error_remedy(fs_error_os(13, "open x"), "inner");
	assert_fails(fs_error_remedy(fs_error_wrap(cause, "start"), "outer"), FS_DENIED,
		     "start: open x: Permission denied; fix: outer");
}

TEST(a_reader_refuses_a_length_that_would_wrap_and_stays_failed)
{
	struct fs_reader reader = { .data = (const uint8_t *)"core", .size = 4, .pos = 1 };
	assert_null(fs_reader_bytes(&reader, UINT64_MAX));
	assert_null(fs_reader_bytes(&reader, 1));
	assert_int_equal(reader.pos, 1);
}

TEST(varints_read_back_and_a_cut_one_fails)
{
	FS_AUTO(buffer) struct fs_buffer bytes = { 0 };
	fs_buffer_put_varint(&bytes, UINT64_MAX);
	for (size_t size = 0; size <= bytes.size; size++) {
		struct fs_reader reader = { .data = bytes.data, .size = size };
		assert_int_equal(fs_reader_varint(&reader), size == bytes.size ? UINT64_MAX : 0);
		assert_int_equal(reader.failed, size < bytes.size);
	}
}

TEST(backoff_doubles_up_to_its_cap_with_jitter)
{
	for (unsigned failures = 1; failures < 100; failures++) {
		int64_t full = failures < 8 ? 1000000 << (failures - 1) : 100000000;
		assert_in_range(fs_backoff(failures, 1000000, 100000000), full / 2, full);
	}
	int64_t first = fs_backoff(1, INT64_MAX / 4, INT64_MAX / 4);
	assert_int_not_equal(first, fs_backoff(1, INT64_MAX / 4, INT64_MAX / 4));
}

TEST(the_least_and_the_greatest_evaluate_each_argument_once)
{
	int low = 1, high = 10;
	assert_int_equal(FS_MIN(low++, FS_MAX(high++, 5)), 1);
	assert_int_equal(low, 2);
	assert_int_equal(high, 11);
}

TEST(a_map_whose_keys_come_and_go_does_not_grow)
{
	enum {
		KEYS = 1024
	};
	size_t before = __sanitizer_get_current_allocated_bytes();
	FS_AUTO(map) struct fs_map map = { 0 };
	for (uint64_t key = 0; key < 200000; key++) {
		if (fs_map_count(&map) == KEYS)
			fs_map_remove(&map, fs_map_first(&map));
		assert_non_null(fs_map_put(&map, &key, sizeof key, 8, NULL));
	}
	/* An entry takes 80 bytes, and a bucket 16. */
	assert_in_range(__sanitizer_get_current_allocated_bytes() - before, KEYS * 80, KEYS * (80 + 3 * 16));
}

RUN_CASES(CASE(a_map_whose_keys_come_and_go_does_not_grow),
	  CASE(the_least_and_the_greatest_evaluate_each_argument_once),
	  CASE(bad_bytes_become_replacement_characters),
	  CASE(long_names_are_cut_between_characters_and_stay_different),
	  CASE(controls_and_direction_overrides_are_spelled_out), CASE(sizes_take_the_usual_units),
	  CASE(an_error_tells_its_causes_in_order_and_the_outermost_remedy),
	  CASE(a_reader_refuses_a_length_that_would_wrap_and_stays_failed),
	  CASE(varints_read_back_and_a_cut_one_fails), CASE(backoff_doubles_up_to_its_cap_with_jitter))
