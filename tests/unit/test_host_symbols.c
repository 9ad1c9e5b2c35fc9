#include "agent/symbols/kallsyms.h"
#include "agent/symbols/kernel_frames.h"
#include "common/base/scratch.h"
#include "common/elf/source_table.h"
#include "tests/unit/support.h"

static struct fs_error *load(const char *text, struct fs_kallsyms **ret)
{
	FILE *file = fopen(scratch_file("kallsyms", text, strlen(text)), "r");
	require(file);
	struct fs_error *error = fs_kallsyms_load(file, scratch_dir, ret);
	fclose(file);
	return error;
}

static const char *name_at(const struct fs_kallsyms *symbols, uint64_t address)
{
	struct fs_kernel_symbol symbol;
	struct fs_frame frame;
	char name[FS_KERNEL_NAME_MAX] = "";
	if (fs_kallsyms_find(symbols, address, &symbol))
		fs_kallsyms_name(symbols, &symbol, name);
	assert_ok(fs_kernel_frame_make(&arena, name, &frame));
	return fs_arena_printf(&arena, "%s %s", frame.function, frame.module);
}

TEST(the_kernel_and_its_modules_name_their_own_code_and_no_other)
{
	FS_AUTO(kallsyms) struct fs_kallsyms *symbols = NULL;
	assert_ok(load("0000000000000000 A fixed_percpu_data\n"
		       "ffffffff81000000 T _stext\n"
		       "ffffffff81000000 T startup_64\n"
		       "ffffffff81000100 T __pfx_vfs_read\n"
		       "ffffffff81000110 t vfs_read.constprop.0\n"
		       "ffffffff81003000 T _etext\n"
		       "ffffffff82000000 D jiffies\n"
		       "ffffffffc0002100 t ext4_write\t[ext4]\n"
		       "ffffffffc0000000 t ext4_read\t[ext4]\n"
		       "ffffffffc0008000 t bpf_prog_6deef7357e7b4530\t[bpf]\n"
		       "not a symbol\nffff\n",
		       &symbols));
	assert_string_equal(name_at(symbols, 0xffffffff81000008), "startup_64 [kernel]");
	assert_string_equal(name_at(symbols, 0xffffffff81002fff), "vfs_read [kernel]");
	assert_string_equal(name_at(symbols, 0xffffffffc00020ff), "ext4_read [ext4]");
	assert_string_equal(name_at(symbols, 0xffffffffc0002100), "ext4_write [ext4]");
	const uint64_t nameless[] = { 8, 0xffffffff82000000, 0xffffffffc0003000, 0xffffffffc0008004,
				      UINT64_MAX };
	for (size_t i = 0; i < FS_COUNT(nameless); i++)
		assert_string_equal(name_at(symbols, nameless[i]), " [kernel]");
}

TEST(each_of_many_functions_is_found_at_both_of_its_ends)
{
	const uint64_t base = 0xffffffff81000000;
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_AUTO(kallsyms) struct fs_kallsyms *symbols = NULL;
	for (unsigned long i = 0; i < 5000; i++)
		fs_buffer_printf(&text, "%lx T f%lu\n%lx T __f\n", base + i * 16, i, base + i * 16);
	assert_ok(load(fs_buffer_text(&text), &symbols));
	for (unsigned long at = 0; at < 5000UL * 16; at += at % 16 ? 1 : 15)
		assert_string_equal(name_at(symbols, base + at),
				    fs_arena_printf(&arena, "f%lu [kernel]", at / 16));
}

TEST(hidden_addresses_name_nothing)
{
	struct fs_kallsyms *symbols = NULL;
	assert_fails(load("0000000000000000 T _stext\n0000000000000000 T vfs_read\n", &symbols), FS_DENIED,
		     "kptr_restrict");
}

static inline __attribute__((always_inline)) uintptr_t inner_call(uintptr_t (*where)(void))
{
	return where() + 1;
}

static __attribute__((noinline)) uintptr_t return_address(void)
{
	return (uintptr_t)__builtin_return_address(0);
}

extern const char __executable_start[]; // NOLINT(clang-diagnostic-reserved-*): the linker's

TEST(a_table_of_inlined_calls_finds_them_and_withstands_damage)
{
	uint64_t address = inner_call(return_address) - 2 - (uintptr_t)__executable_start;
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	FS_AUTO(fd) int table = -1;
	struct fs_source_place places[FS_INLINING_MAX + 1];
	size_t count = 0;
	assert_ok(fs_elf_open(fs_open_regular(AT_FDCWD, "/proc/self/exe"), &elf));
	assert_ok(fs_scratch_open(scratch_dir, &table));
	assert_ok(fs_source_table_write(elf, NULL, table));
	assert_ok(fs_source_table_find(table, address, &arena, places, &count));
	require(count == 2);
	assert_string_equal(places[0].function, "inner_call");
	assert_true(places[0].line && places[0].line < places[1].line);

	/* One row, for a call that lies in itself; and then the same cut short. */
	const struct {
		uint64_t lines, rows, start, call, padding;
		uint32_t outer, name, file, line;
		uint16_t name_size;
		char text[4];
	} endless = { 0, 1, 0, 8, 0, 8, 24, 0, 0, 4, { 'l', 'o', 'o', 'p' } };
	for (size_t size = 0; size <= sizeof endless; size++) {
		FS_AUTO(fd) int damaged = open(scratch_file("table", &endless, size), O_RDONLY);
		assert_ok(fs_source_table_find(damaged, address, &arena, places, &count));
		assert_true(count <= 1);
	}
}

RUN_CASES(CASE(the_kernel_and_its_modules_name_their_own_code_and_no_other),
	  CASE(each_of_many_functions_is_found_at_both_of_its_ends), CASE(hidden_addresses_name_nothing),
	  CASE(a_table_of_inlined_calls_finds_them_and_withstands_damage))
