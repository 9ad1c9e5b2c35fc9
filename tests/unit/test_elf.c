#include <link.h>
#include <sys/mman.h>

#include "agent/unwind/cfi.h"
#include "common/elf/demangle.h"
#include "common/elf/plt.h"
#include "tests/unit/support.h"

/* A function with a size, then bytes that belong to none, then a label without one. */
void sized_function(void);
__asm__(".text\n.globl __plain_alias, sized_function, bare_label\n"
	".type sized_function, @function\n.type __plain_alias, @function\n"
	"__plain_alias:\nsized_function:\nnop\nret\n.size sized_function, 2\n.size __plain_alias, 2\n"
	"int3\nint3\nbare_label:\nnop\nret");

static int take_bias(struct dl_phdr_info *info, size_t size FS_UNUSED, void *bias)
{
	*(uint64_t *)bias = info->dlpi_addr;
	return 1;
}

static uint64_t own_address(void (*function)(void))
{
	uint64_t bias = 0;
	dl_iterate_phdr(take_bias, &bias);
	return (uintptr_t)function - bias;
}

static struct fs_elf *open_elf(const char *path)
{
	struct fs_elf *elf = NULL;
	assert_ok(fs_elf_open(fs_open_regular(AT_FDCWD, path), &elf));
	require(elf);
	return elf;
}

TEST(a_symbol_names_its_extent_and_nothing_near_it)
{
	FS_AUTO(elf) struct fs_elf *elf = open_elf("/proc/self/exe");
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	struct fs_symbols *symbols = NULL;
	uint64_t address = own_address(sized_function), start = 0;
	assert_ok(fs_symbols_load(elf, NULL, &symbols));
	assert_true(fs_symbols_find(symbols, address + 1, 0, &start) && start == address);
	fs_symbols_name(symbols, start, &name);
	assert_string_equal(fs_buffer_text(&name), "sized_function");
	assert_false(fs_symbols_find(symbols, address + 2, 0, &start));
	assert_false(fs_symbols_find(symbols, address + 5, 0, &start));
	assert_true(fs_symbols_find(symbols, address + 5, address + 4, &start) && start == address + 4);
	fs_symbols_free(symbols);
}

static const char *demangled(const char *symbol)
{
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	const char *suffix = fs_demangle(fs_arena_strdup(&arena, symbol), &name);
	return fs_arena_printf(&arena, "%s|%s", fs_buffer_text(&name), suffix);
}

TEST(names_lose_their_mangling_version_and_suffix)
{
	assert_string_equal(demangled("_ZN4shop7reserveEi.constprop.0.isra.0"),
			    "shop::reserve(int)|constprop.0.isra.0");
	assert_string_equal(demangled("_Z3maxIiET_S0_S0_"), "max<int>(int, int)|");
	assert_string_equal(demangled("memcpy@@GLIBC_2.14"), "memcpy|");
	assert_string_equal(demangled("_ZN4shop7reserve17h055f58174c94c15bE.llvm.42"),
			    "shop::reserve|llvm.42");
	assert_string_equal(demangled("parse.cold"), "parse|cold");
	assert_string_equal(demangled("main.coldStart"), "main.coldStart|");
	assert_string_equal(demangled("_Znot"), "_Znot|");
}

TEST(a_name_that_expands_exponentially_stays_mangled)
{
	FS_AUTO(buffer) struct fs_buffer symbol = { 0 };
	fs_buffer_puts(&symbol, "_Z1f1AIiiE");
	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++)
		fs_buffer_printf(&symbol, "S_IS%c_S%c_E", *digit, *digit);
	assert_string_equal(demangled(fs_buffer_text(&symbol)),
			    fs_arena_printf(&arena, "%s|", fs_buffer_text(&symbol)));
	assert_string_equal(demangled("_Z1f1AIiiES_IS0_S0_E"),
			    "f(A<int, int>, A<A<int, int>, A<int, int> >)|");
}

TEST(only_regular_files_are_opened_and_a_root_confines_links)
{
	FS_AUTO(fd) int root = open(scratch_dir, O_PATH);
	require(mkfifoat(root, "fifo", 0600) == 0 && symlinkat("/bin/sh", root, "link") == 0);
	assert_int_equal(fs_open_regular(root, "/fifo"), -1);
	assert_int_equal(fs_open_regular(root, "/link"), -1);
	assert_int_equal(fs_open_regular(AT_FDCWD, "/dev/null"), -1);
	scratch_file("file", "x", 1);
	FS_AUTO(fd) int fd = fs_open_regular(root, "/../../file");
	assert_true(fd >= 0);
}

TEST(overwriting_a_file_changes_it_and_renaming_or_touching_does_not)
{
	FS_AUTO(buffer) struct fs_buffer image = { 0 };
	assert_ok(fs_file_read(AT_FDCWD, "/bin/true", FS_MIB, &image));
	const char *path = scratch_file("program", image.data, image.size);
	FS_AUTO(elf) struct fs_elf *elf = open_elf(path);
	require(utimensat(AT_FDCWD, path, (struct timespec[2]){ 0 }, 0) == 0);
	elf->status.st_ctim.tv_sec--; /* file times are coarse */
	assert_false(fs_elf_has_changed(elf));
	image.data[elf->build_id_offset] ^= 1;
	scratch_file("program", image.data, image.size);
	elf->status.st_ctim.tv_sec--;
	assert_true(fs_elf_has_changed(elf));
}

/* Uses the file in every way that the agent would. Returns the number of rules found. */
static size_t exercise(const uint8_t *image, size_t size)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	int fd = memfd_create("image", 0);
	assert_ok(fs_write_all(fd, image, size));
	if (fs_failed(fs_elf_open(fd, &elf)))
		return 0;
	FS_AUTO(arena) struct fs_arena rules = { 0 };
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	struct fs_symbols *symbols = NULL;
	struct fs_cfi *cfi = NULL;
	assert_ok(fs_symbols_load(elf, NULL, &symbols));
	assert_ok(fs_cfi_new(elf, &cfi));
	size_t found = 0;
	for (uint64_t address = 0x2000; address < 0x7000; address += 97) {
		struct fs_cfi_answer answer;
		struct fs_plt_stub stub;
		struct fs_registers registers = { .known = UINT32_MAX };
		enum fs_stack_end end;
		assert_ok(fs_cfi_find(cfi, address, &rules, &answer));
		found += answer.rule != NULL;
		if (answer.rule)
			fs_rule_apply(answer.rule, &(struct fs_memory){ .stack = { 0, image, size } },
				      &registers, &end);
		if (fs_plt_find(elf, address, &stub))
			fs_plt_target(elf, symbols, &stub, &name);
	}
	fs_cfi_free(cfi);
	fs_symbols_free(symbols);
	return found;
}

TEST(a_cut_or_damaged_file_does_no_harm)
{
	FS_AUTO(buffer) struct fs_buffer image = { 0 };
	FS_AUTO(elf) struct fs_elf *elf = open_elf("/bin/true");
	assert_ok(fs_file_read(AT_FDCWD, "/bin/true", FS_MIB, &image));
	size_t whole = exercise(image.data, image.size);
	assert_true(whole > 100);
	for (size_t size = 0; size < image.size; size += size < 1024 ? 7 : 997)
		assert_true(exercise(image.data, size) <= whole);

	const struct fs_elf_range targets[] = { { .size = 1024 },
						{ .offset = image.size - 2048, .size = 2048 },
						elf->parts[FS_ELF_EH_FRAME],
						elf->parts[FS_ELF_EH_FRAME_HDR] };
	for (int round = 0; round < 600; round++) {
		FS_AUTO(free) uint8_t *copy = memcpy(malloc(image.size + 1), image.data, image.size);
		const struct fs_elf_range *range = &targets[round % 4];
		for (int i = 0; i < 24; i++)
			copy[range->offset + next_random() % range->size] = (uint8_t)next_random();
		exercise(copy, image.size);
	}
	assert_ok(fs_cfi_self_test());
}

RUN_CASES(CASE(a_symbol_names_its_extent_and_nothing_near_it),
	  CASE(names_lose_their_mangling_version_and_suffix),
	  CASE(a_name_that_expands_exponentially_stays_mangled),
	  CASE(only_regular_files_are_opened_and_a_root_confines_links),
	  CASE(overwriting_a_file_changes_it_and_renaming_or_touching_does_not),
	  CASE(a_cut_or_damaged_file_does_no_harm))
