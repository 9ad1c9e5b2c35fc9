/* What the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/stack/stack.h"

/* cmocka leaves a failed test by longjmp, which the analyser cannot know. */
#define require(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))

_Noreturn static inline void give_up(const char *condition, int line)
{
	fail_msg("line %d: %s", line, condition);
	abort();
}

static inline void check_error(struct fs_error *error, int code, const char *words, int line)
{
	char text[FS_ERROR_TEXT_MAX];
	fs_error_format(error, text);
	bool as_expected = (error ? (int)error->code : 0) == code && strstr(text, words);
	fs_error_free(error);
	if (!as_expected) {
		fail_msg("line %d: expected code %d with '%s', got '%s'", line, code, words, text);
		abort();
	}
}

/* Both free the error. */
#define assert_ok(call) check_error(call, 0, "", __LINE__)
#define assert_fails(call, code, words) check_error(call, code, words, __LINE__)

/* Each test gets an empty arena and an empty directory. */
static struct fs_arena arena;
static char scratch_dir[64];

static inline int set_up(void **state FS_UNUSED)
{
	snprintf(scratch_dir, sizeof scratch_dir, "/tmp/fleetstack-unit-XXXXXX");
	return mkdtemp(scratch_dir) ? 0 : -1;
}

static inline int remove_entry(const char *path, const struct stat *status FS_UNUSED, int kind FS_UNUSED,
			       struct FTW *walk FS_UNUSED)
{
	return remove(path);
}

static inline int tear_down(void **state FS_UNUSED)
{
	fs_arena_fini(&arena);
	return nftw(scratch_dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

#define TEST(name) static void name(void **state FS_UNUSED)
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define RUN_CASES(...)                                                                                       \
	int main(void)                                                                                       \
	{                                                                                                    \
		const struct CMUnitTest cases[] = { __VA_ARGS__ };                                           \
		return cmocka_run_group_tests(cases, NULL, NULL);                                            \
	}

static inline const char *scratch_file(const char *name, const void *data, size_t size)
{
	const char *path = fs_arena_printf(&arena, "%s/%s", scratch_dir, name);
	FILE *file = fopen(path, "w");
	require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
	return path;
}

/* The same sequence in every run. */
static inline uint32_t next_random(void)
{
	static uint64_t seed = 1;
	seed = seed * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)(seed >> 33);
}

/*
 * A whole, folded stack from "frame|frame|...", innermost first. A frame is "[module!]function", where the
 * module is "app" unless it is given, and the function "0xSTART" is code without a name. A leading "~" marks
 * it as inlined. Frames of a "*.dll" or of "[dynamic]" are those of .NET.
 */
static inline struct fs_stack make_stack(const char *text)
{
	FS_AUTO(array) FS_ARRAY(struct fs_frame *) all = { 0 };
	FS_AUTO(array) FS_ARRAY(uint64_t) keys = { 0 };
	for (char *rest = fs_arena_strdup(&arena, text); rest;) {
		char *function = strsep(&rest, "|");
		bool is_inlined = *function == '~';
		function += is_inlined;
		const char *module = strchr(function, '!') ? strsep(&function, "!") : "app";
		struct fs_frame frame = {
			.function = function, .module = module, .runtime = "native", .file = ""
		};
		if (fs_ends_with(module, ".dll") || fs_equal(module, "[dynamic]"))
			frame.runtime = "dotnet";
		if (fs_starts_with(function, "0x")) {
			frame.address = frame.function_start = strtoull(function, NULL, 16);
			frame.function = "";
		}
		frame.flags = fs_equal(function, "<signal>") ? FS_FRAME_SIGNAL
			      : is_inlined		     ? FS_FRAME_INLINED
							     : 0;
		assert_ok(fs_frame_seal(&frame));
		require(fs_array_push(&all, fs_frame_dup(&arena, &frame)) &&
			fs_array_push(&keys, fs_hash_short(&frame.hash)));
	}
	FS_AUTO(folding) struct fs_folding folding = { 0 };
	assert_ok(fs_fold(keys.items, keys.count, &folding));
	struct fs_stack stack = { .fold_count = folding.folds.count };
	stack.folds = fs_arena_copy(&arena, folding.folds.items, folding.folds.count * sizeof *stack.folds);
	require(FS_ARENA_NEW(&arena, stack.frames, folding.kept.count) && all.items);
	FS_ARRAY_EACH(position, &folding.kept)
		stack.frames[stack.frame_count++] = all.items[*position];
	return stack;
}

/* `text`, `times` over. */
static inline const char *repeated(const char *text, size_t times)
{
	FS_AUTO(buffer) struct fs_buffer all = { 0 };
	while (times--)
		fs_buffer_puts(&all, text);
	return fs_arena_strdup(&arena, fs_buffer_text(&all));
}
