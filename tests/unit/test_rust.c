/* Reading a panic of Rust from memory that may hold anything. */
#include "agent/runtime/rust/internal.h"
#include "agent/runtime/rust/panic.h"
#include "tests/unit/support.h"

#define BASE UINT64_C(0x7f0000000000)
#define AT(word) (BASE + sizeof(uint64_t) * (word))

enum {
	PAYLOAD = 10,
	HANDED_ON = 20,
	INFO = 30,
	ARGUMENTS = 40,
	LOCATION = 300,
	FILE_NAME = 310,
	TEXT = 320,
	EXCEPTION = 340,
	STRING = 360,
	TABLE = 370,
	WORD_COUNT = 384,
};

static uint64_t words[WORD_COUNT];
static const struct fs_memory memory = { .stack = { BASE, (const uint8_t *)words, sizeof words } };

#define PUT(word, ...) memcpy(&words[word], (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

static void lay_out(void)
{
	memset(words, 0, sizeof words);
	snprintf((char *)&words[FILE_NAME], 64, "src/cart.rs");
	snprintf((char *)&words[TEXT], 64, "refusée");
	PUT(PAYLOAD, 16, AT(TEXT), 8, AT(ARGUMENTS));
	PUT(HANDED_ON, AT(INFO));
	PUT(INFO, AT(ARGUMENTS), AT(LOCATION), 1);
	PUT(LOCATION, AT(FILE_NAME), 11, UINT64_C(9) << 32 | 12);
	memcpy(&words[EXCEPTION], "MOZ\0RUST", sizeof(uint64_t));
	PUT(EXCEPTION + 5, AT(STRING), AT(TABLE));
	PUT(STRING, 16, AT(TEXT), 8);
	PUT(TABLE, 0, 24, 8);
}

static const char *found(void)
{
	struct fs_rust_panic panic;
	return fs_rust_find_panic(&memory, BASE, &panic)
		       ? fs_arena_printf(&arena, "%s:%u:%u %s", panic.file, panic.line, panic.column,
					 panic.message)
		       : "";
}

static const char *carried(void)
{
	struct fs_rust_panic panic = { 0 };
	if (fs_rust_is_exception(&memory, AT(EXCEPTION)))
		fs_rust_read_exception(&memory, AT(EXCEPTION), &panic);
	return fs_arena_strdup(&arena, panic.message);
}

TEST(a_panic_has_its_place_and_its_message)
{
	lay_out();
	assert_string_equal(found(), "src/cart.rs:12:9 refusée");
	assert_string_equal(carried(), "refusée");
	PUT(PAYLOAD, 0, 0, 0, 0);
	assert_string_equal(found(), "src/cart.rs:12:9 ");
	PUT(ARGUMENTS, AT(TEXT), 2 * 5 + 1);
	assert_string_equal(found(), "src/cart.rs:12:9 refus");
}

TEST(what_is_not_proven_is_left_out)
{
	lay_out();
	words[STRING + 2] = 6; /* inside a character */
	assert_string_equal(carried(), "");
	PUT(HANDED_ON + 1, AT(INFO + 4));
	PUT(INFO + 4, AT(ARGUMENTS), AT(LOCATION + 3), 1);
	PUT(LOCATION + 3, AT(FILE_NAME), 11, UINT64_C(1) << 32 | 99);
	assert_string_equal(found(), "");
	lay_out();
	words[HANDED_ON] = 0;
	assert_string_equal(found(), "");
}

TEST(damaged_memory_is_read_within_bounds)
{
	for (int round = 0; round < 3000; round++) {
		lay_out();
		for (int i = 0; i < 60; i++) {
			const uint64_t values[] = { AT(next_random() % WORD_COUNT), next_random() % 2000,
						    UINT64_MAX };
			words[next_random() % WORD_COUNT] = values[next_random() % FS_COUNT(values)];
		}
		require(found() && carried());
	}
}

static bool is_machinery(const char *function)
{
	return fs_rust_is_machinery(&(struct fs_frame){ .function = function, .file = "" });
}

TEST(a_method_is_machinery_only_if_its_type_and_its_trait_are_the_librarys)
{
	assert_true(is_machinery("core::option::Option<T>::unwrap"));
	assert_true(is_machinery("<usize as core::slice::index::SliceIndex<[T]>>::index"));
	assert_true(is_machinery("<alloc::vec::Vec<T,A> as core::ops::index::Index<I>>::index"));
	assert_false(is_machinery("<shop::Cart as core::ops::index::Index<usize>>::index"));
	assert_false(is_machinery("<&mut shop::Cart as core::iter::Iterator>::next"));
	assert_false(is_machinery("<alloc::string::String as shop::Sale>::total"));
	assert_false(is_machinery("allocate") || is_machinery(""));
}

RUN_CASES(CASE(a_panic_has_its_place_and_its_message), CASE(what_is_not_proven_is_left_out),
	  CASE(damaged_memory_is_read_within_bounds),
	  CASE(a_method_is_machinery_only_if_its_type_and_its_trait_are_the_librarys))
