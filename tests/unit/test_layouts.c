#include "agent/unwind/cfi.h"
#include "agent/unwind/layouts.h"
#include "tests/unit/support.h"

struct score {
	size_t known, right, wrong;
};

static const struct fs_recovery *find_recovery(const struct fs_rule *rule, unsigned number)
{
	for (size_t i = 0; i < rule->recovery_count; i++)
		if (rule->recoveries[i].number == number)
			return &rule->recoveries[i];
	return NULL;
}

/* A compiler's tables may be late with a slot, or keep one that has been popped. */
static bool agrees(const struct fs_layout *layout, const struct fs_rule *rule)
{
	for (size_t i = 0; i < FS_LAYOUT_SLOTS; i++) {
		const struct fs_recovery *saved = find_recovery(rule, fs_layout_register(i));
		uint8_t slot = layout->slots[i];
		if (saved && saved->kind == FS_SAVED_AT_OFFSET && slot != FS_SLOT_UNCHANGED &&
		    slot != FS_SLOT_LOST && saved->offset != -slot * FS_LAYOUT_WORD)
			return false;
	}
	if (rule->cfa_register == FS_REGISTER_SP)
		return layout->depth == rule->cfa_offset;
	return rule->cfa_register != FS_REGISTER_FP || rule->cfa_offset != FS_LAYOUT_FP_DEPTH ||
	       layout->has_fp;
}

/* In bytes of the code that has tables. */
static struct score compare_with_tables(const char *path)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	FS_AUTO(array) fs_layout_rows rows = { 0 };
	struct fs_cfi *cfi = NULL;
	assert_ok(fs_elf_open(fs_open_regular(AT_FDCWD, path), &elf));
	struct fs_elf_range text = elf->parts[FS_ELF_TEXT];
	uint8_t *code = fs_arena_alloc(&arena, text.size, 1);
	require(code && fs_elf_read(elf, text.address, code, text.size));
	assert_ok(fs_layouts_find(&(struct fs_code_piece){ code, (uint32_t)text.size, 0 }, 1, &rows));
	assert_ok(fs_cfi_new(elf, &cfi));
	struct score score = { 0 };
	for (size_t i = 0; i + 1 < rows.count; i++) {
		const struct fs_layout_row *row = &rows.items[i];
		struct fs_cfi_answer answer;
		assert_ok(fs_cfi_find(cfi, text.address + row->offset, &arena, &answer));
		if (!answer.rule || answer.rule->is_root || answer.rule->cfa_expression)
			continue;
		size_t size = row[1].offset - row->offset;
		score.known += size;
		if (row->layout.kind == FS_LAYOUT_KNOWN)
			*(agrees(&row->layout, answer.rule) ? &score.right : &score.wrong) += size;
	}
	fs_cfi_free(cfi);
	return score;
}

TEST(layouts_from_a_librarys_code_agree_with_the_tables_that_its_compiler_wrote)
{
	/* This machine's own copies, as no test could hold as much real code. */
	static const char *const libraries[] = { "libz.so.1", "libelf.so.1", "libzstd.so.1" };
	for (size_t i = 0; i < FS_COUNT(libraries); i++) {
		struct score score = compare_with_tables(
			fs_arena_printf(&arena, "/usr/lib/x86_64-linux-gnu/%s", libraries[i]));
		assert_true(score.right > score.known / 10 * 9);
		assert_true(score.wrong <= score.known / 1000);
	}
}

/* One character for each byte: the depth in words, F for a frame pointer alone, R for a root, or a dash. */
static const char *picture(const uint8_t *code, uint32_t size)
{
	FS_AUTO(array) fs_layout_rows rows = { 0 };
	assert_ok(fs_layouts_find(&(struct fs_code_piece){ code, size, 0 }, 1, &rows));
	char *text = fs_arena_alloc(&arena, size + 1, 1);
	require(text && rows.items);
	for (uint32_t at = 0; at < size; at++) {
		const struct fs_layout *layout = &rows.items[fs_array_count_up_to(&rows, at) - 1].layout;
		text[at] = (char)(layout->kind == FS_LAYOUT_ROOT    ? 'R'
				  : layout->kind != FS_LAYOUT_KNOWN ? '-'
				  : layout->depth ? '0' + layout->depth / FS_LAYOUT_WORD % 10
						  : 'F');
	}
	return text;
}

#define PICTURE(code) picture((const uint8_t *)(code), sizeof(code) - 1)

TEST(a_stack_pointer_that_varies_leaves_the_frame_pointer)
{
	/* push %rbp; mov %rsp, %rbp; sub %rax, %rsp; leave; ret */
	assert_string_equal(PICTURE("\x55\x48\x89\xe5\x48\x29\xc4\xc9\xc3"), "1222222F1");
	/* sub %rax, %rsp; ret */
	assert_string_equal(PICTURE("\x48\x29\xc4\xc3"), "111-");
}

TEST(code_whose_ways_disagree_or_that_returns_unbalanced_has_no_layout)
{
	/* je 1f; push %rax; 1: ret */
	assert_string_equal(PICTURE("\x74\x01\x50\xc3"), "----");
	/* push %rax; ret */
	assert_string_equal(PICTURE("\x50\xc3"), "--");
}

TEST(what_follows_a_call_that_never_returns_is_another_function)
{
	/* 1: ud2; push %rax; call 1b; push %rbx; pop %rbx; ret */
	assert_string_equal(PICTURE("\x0f\x0b\x50\xe8\xf8\xff\xff\xff\x53\x5b\xc3"), "11122222121");
}

TEST(a_call_from_one_piece_into_another_is_known_never_to_return)
{
	/* 1: ud2; and elsewhere: push %rax; call 1b; push %rbx; pop %rbx; ret */
	const struct fs_code_piece pieces[] = { { (const uint8_t *)"\x0f\x0b", 2, 0 },
						{ (const uint8_t *)"\x50\xe8\xea\xff\xff\xff\x53\x5b\xc3", 9,
						  16 } };
	FS_AUTO(array) fs_layout_rows rows = { 0 };
	assert_ok(fs_layouts_find(pieces, FS_COUNT(pieces), &rows));
	require(rows.items);
	const struct fs_layout_row *between = &rows.items[fs_array_count_up_to(&rows, 8) - 1],
				   *after = &rows.items[fs_array_count_up_to(&rows, 22) - 1];
	assert_int_equal(between->layout.kind, FS_LAYOUT_LOST);
	assert_true(after->function == 22 && after->layout.depth == FS_LAYOUT_WORD);
}

TEST(clearing_the_frame_pointer_marks_a_root_only_if_it_was_not_saved)
{
	/* xor %ebp, %ebp; call *%rax; hlt */
	assert_string_equal(PICTURE("\x31\xed\xff\xd0\xf4"), "11RRR");
	/* push %rbp; xor %ebp, %ebp; pop %rbp; ret */
	assert_string_equal(PICTURE("\x55\x31\xed\x5d\xc3"), "12221");
}

TEST(any_bytes_come_to_an_end)
{
	/* Pushes, pops, calls, jumps and returns, mostly. */
	static const uint8_t likely[] = { 0x55, 0x5d, 0x53, 0xe8, 0xeb, 0x74,
					  0xc3, 0xff, 0xe0, 0xc9, 0x00, 0xf4 };
	uint8_t code[2000];
	for (int round = 0; round < 200; round++) {
		for (size_t i = 0; i < sizeof code; i++)
			code[i] = next_random() % 4 ? likely[next_random() % sizeof likely]
						    : (uint8_t)next_random();
		assert_int_equal(strlen(picture(code, sizeof code)), sizeof code);
	}
}

RUN_CASES(CASE(layouts_from_a_librarys_code_agree_with_the_tables_that_its_compiler_wrote),
	  CASE(a_stack_pointer_that_varies_leaves_the_frame_pointer),
	  CASE(code_whose_ways_disagree_or_that_returns_unbalanced_has_no_layout),
	  CASE(what_follows_a_call_that_never_returns_is_another_function),
	  CASE(a_call_from_one_piece_into_another_is_known_never_to_return),
	  CASE(clearing_the_frame_pointer_marks_a_root_only_if_it_was_not_saved),
	  CASE(any_bytes_come_to_an_end))
