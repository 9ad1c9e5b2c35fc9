#include "common/stack/abridge.h"
#include "tests/unit/support.h"

struct unfolding {
	const struct fs_folding *folding;
	const uint64_t *keys;
	size_t frame, fold;
	struct fs_buffer *out;
	bool expand;
};

/* Writes one letter for each frame; a fold either spelled out or as "(cycle)count". */
static void unfold(struct unfolding *at, size_t end) // NOLINT(misc-no-recursion)
{
	while (at->frame < end) {
		const struct fs_fold *fold =
			at->fold < at->folding->folds.count ? &at->folding->folds.items[at->fold] : NULL;
		if (!fold || fold->start != at->frame) {
			fs_buffer_printf(at->out, "%c", (int)at->keys[at->folding->kept.items[at->frame++]]);
			continue;
		}
		size_t inner = at->fold + 1;
		fs_buffer_puts(at->out, at->expand ? "" : "(");
		for (uint64_t round = 0; round < (at->expand ? fold->repeat : 1); round++) {
			at->frame = fold->start;
			at->fold = inner;
			unfold(at, fold->start + fold->length);
		}
		if (!at->expand)
			fs_buffer_printf(at->out, ")%d", (int)fold->repeat);
	}
}

static const char *fold_text_by(const char *text, bool expand, bool deeply)
{
	uint64_t *keys;
	require(FS_ARENA_NEW(&arena, keys, strlen(text)));
	for (size_t i = 0; text[i]; i++)
		keys[i] = (uint8_t)text[i];
	FS_AUTO(folding) struct fs_folding folding = { 0 };
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	assert_ok(fs_fold(keys, strlen(text), &folding));
	if (deeply)
		assert_ok(fs_fold_outer_cycles(keys, &folding));
	assert_true(fs_folds_are_valid(folding.folds.items, folding.folds.count, folding.kept.count));
	unfold(&(struct unfolding){ .folding = &folding, .keys = keys, .out = &out, .expand = expand },
	       folding.kept.count);
	return fs_arena_strdup(&arena, fs_buffer_text(&out));
}

static const char *fold_text(const char *text, bool expand)
{
	return fold_text_by(text, expand, false);
}

TEST(cycles_fold_and_their_surroundings_stay)
{
	assert_string_equal(fold_text("", false), "");
	assert_string_equal(fold_text("xaababy", false), "xaababy");
	assert_string_equal(fold_text("xaaay", false), "x(a)3y");
	assert_string_equal(fold_text("xabcabcabcaby", false), "x(abc)3aby");
	assert_string_equal(fold_text("aaabaaabaaabz", false), "((a)3b)3z");
	assert_string_equal(fold_text("abababxababababy", false), "(ab)3x(ab)4y");
	assert_string_equal(fold_text(repeated("abcd", 250000), false), "(abcd)250000");
}

TEST(the_longest_cycle_has_64_frames)
{
	char cycle[FS_CYCLE_MAX + 2] = "";
	for (int i = 0; i < FS_CYCLE_MAX; i++)
		cycle[i] = (char)('0' + i);
	assert_string_equal(fold_text(repeated(cycle, 5), false), fs_arena_printf(&arena, "(%s)5", cycle));
	cycle[FS_CYCLE_MAX] = '!';
	assert_string_equal(fold_text(repeated(cycle, 5), false), repeated(cycle, 5));
}

TEST(unfolding_gives_back_any_stack)
{
	for (int round = 0; round < 2000; round++) {
		FS_AUTO(buffer) struct fs_buffer text = { 0 };
		while (text.size < 200) {
			size_t length = 1 + next_random() % 12;
			fs_buffer_printf(&text, "%c", 'a' + (int)(next_random() % 3));
			if (next_random() % 4 == 0 && length <= text.size)
				fs_buffer_puts(&text, repeated(fs_buffer_text(&text) + text.size - length,
							       next_random() % 5));
		}
		assert_string_equal(fold_text(fs_buffer_text(&text), true), fs_buffer_text(&text));
	}
}

TEST(an_outer_cycle_folds_only_where_its_inner_counts_agree)
{
	const char *round = fs_arena_printf(&arena, "%sc", repeated("ab", 100));
	assert_string_equal(fold_text_by(repeated(round, 50), false, true), "((ab)100c)50");
	const char *larger = fs_arena_printf(&arena, "%sd", repeated(round, 30));
	assert_string_equal(fold_text_by(repeated(larger, 4), false, true), "(((ab)100c)30d)4");
	const char *uneven = fs_arena_printf(&arena, "%sab%s", repeated(round, 4), repeated(round, 4));
	assert_string_equal(fold_text_by(uneven, false, true), "((ab)100c)4(ab)101(c(ab)100)3c");
}

TEST(unfolding_gives_back_any_stack_of_outer_cycles)
{
	for (int round = 0; round < 300; round++) {
		FS_AUTO(buffer) struct fs_buffer text = { 0 };
		while (text.size < 5000) {
			size_t length = 1 + next_random() % (next_random() % 2 ? 4 : 300);
			fs_buffer_printf(&text, "%c", 'a' + (int)(next_random() % 3));
			if (length <= text.size)
				fs_buffer_puts(&text, repeated(fs_buffer_text(&text) + text.size - length,
							       next_random() % (length < 5 ? 60 : 6)));
		}
		assert_string_equal(fold_text_by(fs_buffer_text(&text), true, true), fs_buffer_text(&text));
	}
}

/* Of 20,000 random keys of so many kinds, how many stay. */
static size_t abridge_noise(uint32_t kinds)
{
	static uint64_t keys[20000];
	for (size_t i = 0; i < FS_COUNT(keys); i++)
		keys[i] = next_random() % kinds;
	FS_AUTO(folding) struct fs_folding folding = { 0 };
	struct fs_gap gap;
	assert_ok(fs_fold(keys, FS_COUNT(keys), &folding));
	assert_ok(fs_abridge(keys, &folding, &gap));
	assert_true(fs_folds_are_valid(folding.folds.items, folding.folds.count, folding.kept.count));
	size_t total = gap.to - gap.from;
	for (size_t i = 0; i < folding.kept.count; i++)
		total += fs_folds_multiplicity(folding.folds.items, folding.folds.count, i);
	assert_int_equal(total, FS_COUNT(keys));
	return folding.kept.count;
}

TEST(abridging_keeps_what_is_new_up_to_a_bound_and_counts_the_rest)
{
	assert_in_range(abridge_noise(3), 2 * 3 * FS_ABRIDGED_SIGHTINGS, 120);
	assert_int_equal(abridge_noise(UINT32_MAX), 2 * FS_ABRIDGED_END_MAX);
}

TEST(folds_that_cross_or_stick_out_are_refused)
{
	assert_true(fs_folds_are_valid((struct fs_fold[]){ { 0, 3, 3 }, { 1, 2, 3 }, { 3, 1, 3 } }, 3, 4));
	assert_false(fs_folds_are_valid((struct fs_fold[]){ { 0, 2, 3 }, { 1, 2, 3 } }, 2, 4));
	assert_false(fs_folds_are_valid((struct fs_fold[]){ { 2, 1, 3 }, { 0, 1, 3 } }, 2, 4));
	assert_false(fs_folds_are_valid((struct fs_fold[]){ { UINT32_MAX, 2, 3 } }, 1, 4));
	assert_false(fs_folds_are_valid((struct fs_fold[]){ { 0, 0, 3 } }, 1, 4));
}

static const char *hash_of(struct fs_stack stack)
{
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	struct fs_hash hash;
	assert_ok(fs_stack_hash(&stack, &scratch, &hash));
	return fs_text_hex(fs_arena_alloc(&arena, 33, 1), &hash, sizeof hash);
}

TEST(a_repeat_count_is_not_part_of_a_stacks_identity)
{
	struct fs_stack cut = make_stack("f|f|f|main");
	cut.end = FS_END_COPY;
	assert_string_equal(hash_of(make_stack("f|f|f|main")), hash_of(make_stack("f|f|f|f|f|main")));
	assert_string_not_equal(hash_of(make_stack("f|f|f|main")), hash_of(make_stack("f|main")));
	assert_string_not_equal(hash_of(make_stack("f|f|f|main")), hash_of(cut));
	assert_string_not_equal(hash_of(make_stack("ab!c")), hash_of(make_stack("a!bc")));
}

/* Stores hold these hashes, so they never change. */
TEST(hashes_are_those_of_the_first_release)
{
	assert_string_equal(hash_of(make_stack("libc.so.6!read|0x1234|f|f|f|main")),
			    "a7440d3cbb6ee7f346f3d8afd94403b4");
}

RUN_CASES(CASE(cycles_fold_and_their_surroundings_stay), CASE(the_longest_cycle_has_64_frames),
	  CASE(unfolding_gives_back_any_stack), CASE(an_outer_cycle_folds_only_where_its_inner_counts_agree),
	  CASE(unfolding_gives_back_any_stack_of_outer_cycles),
	  CASE(abridging_keeps_what_is_new_up_to_a_bound_and_counts_the_rest),
	  CASE(folds_that_cross_or_stick_out_are_refused),
	  CASE(a_repeat_count_is_not_part_of_a_stacks_identity), CASE(hashes_are_those_of_the_first_release))
