#include <dwarf.h>
#include <link.h>
#include <sys/mman.h>

#include "agent/unwind/cfi.h"
#include "agent/unwind/sites.h"
#include "common/elf/demangle.h"
#include "common/elf/plt.h"
#include "common/elf/source.h"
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

TEST(both_manglings_of_rust_give_one_name)
{
	assert_string_equal(demangled("_RNvMCs1234_4shopNtB2_4Cart5total.llvm.7"),
			    "shop::Cart::total|llvm.7");
	assert_string_equal(demangled("_ZN4shop4Cart5total17h055f58174c94c15bE"), "shop::Cart::total|");
	assert_string_equal(demangled("_RINvCs1234_4shop6renderFEyEB2_"), "shop::render|");
	assert_string_equal(demangled("_RNCNvCs1234_4shop4main0B3_"), "shop::main::{{closure}}|");
	assert_string_equal(demangled("_RNvXCs1234_4shopNtB2_4CartNtB2_4Sale5total"),
			    "<shop::Cart as shop::Sale>::total|");
	assert_string_equal(demangled("_RNvB_"), "_RNvB_|");
	assert_string_equal(demangled("_Restore"), "_Restore|");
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

/* A 32-bit file whose one FDE, for the 16 bytes at 0x1000, has these instructions. */
static const struct fs_rule *narrow_rule(const void *instructions, size_t size)
{
	struct {
		Elf32_Ehdr file;
		Elf32_Phdr load, header;
		uint32_t table[5], cie[6], fde[4];
		uint8_t instructions[256];
	} image = {
		.file = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB,
				       EV_CURRENT },
			  .e_version = EV_CURRENT,
			  .e_phoff = sizeof image.file,
			  .e_phnum = 2,
			  .e_phentsize = sizeof image.load },
		.load = { .p_type = PT_LOAD, .p_filesz = sizeof image },
	};
	uint32_t table = offsetof(__typeof__(image), table), fde = offsetof(__typeof__(image), fde);
	image.header = (Elf32_Phdr){ PT_GNU_EH_FRAME, table, table, .p_filesz = sizeof image.table };
	memcpy(image.table, (uint32_t[]){ 0x3b031b01, 0, 1, 0x1000 - table, fde - table },
	       sizeof image.table);
	/* "zR", and the rule for a function's first instruction. */
	memcpy(image.cie, "\x14\0\0\0\0\0\0\0\x01zR\0\x01\x7c\x08\x01\x1b\x0c\x04\x04\x88\x01\0",
	       sizeof image.cie);
	memcpy(image.fde,
	       (uint32_t[]){ 12 + sizeof image.instructions, sizeof image.cie + 4, 0x1000 - (fde + 8), 16 },
	       sizeof image.fde);
	memcpy(image.instructions + 1, instructions, size);

	FS_AUTO(elf) struct fs_elf *elf = open_elf(scratch_file("narrow", &image, sizeof image));
	struct fs_cfi *cfi = NULL;
	struct fs_cfi_answer answer;
	assert_ok(fs_cfi_new(elf, &cfi));
	assert_ok(fs_cfi_find(cfi, 0x1008, &arena, &answer));
	fs_cfi_free(cfi);
	return answer.rule;
}

TEST(a_32_bit_table_is_read_with_our_registers_unless_it_is_immodest)
{
	const struct fs_rule *rule = narrow_rule((uint8_t[]){ DW_CFA_def_cfa, 5, 8 }, 3);
	require(rule && rule->is_32_bit && rule->cfa_register == FS_REGISTER_FP && rule->cfa_offset == 8);
	assert_true(rule->recovery_count == 1 && rule->recoveries[0].number == FS_REGISTER_IP &&
		    rule->recoveries[0].offset == -4);
	assert_null(narrow_rule((uint8_t[]){ DW_CFA_undefined, 0xff, 0xff, 0xff, 0x07 }, 5));
	assert_non_null(narrow_rule(repeated("\x0a", 8), 8)); /* DW_CFA_remember_state */
	assert_null(narrow_rule(repeated("\x0a", 200), 200));

	for (int round = 0; round < 2000; round++) {
		uint8_t noise[12];
		for (size_t i = 0; i < sizeof noise; i++)
			noise[i] = (uint8_t)(next_random() % (i % 2 ? 8 : 0x17));
		enum fs_stack_end end;
		if ((rule = narrow_rule(noise, sizeof noise)))
			fs_rule_apply(rule, &(struct fs_memory){ 0 },
				      &(struct fs_registers){ .known = UINT32_MAX, .is_32_bit = true }, &end);
	}
}

/* How many frames the file's DWARF gives for a stretch of our own code. */
static size_t count_described(int fd)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	FS_AUTO(source) struct fs_source *source = NULL;
	assert_ok(fs_elf_open(dup(fd), &elf));
	assert_ok(fs_source_open(elf, NULL, (struct fs_source_needs){ 0 }, &source));
	size_t count = 0;
	for (uint64_t offset = 0; offset < 40000; offset += 401) {
		uint64_t address = own_address((void (*)(void))fs_source_find) + offset;
		struct fs_source_chain chain;
		struct fs_source_function function;
		assert_ok(fs_source_find(source, address, &chain));
		assert_ok(fs_source_function(source, address, &function));
		count += chain.count;
	}
	return count;
}

TEST(damaged_dwarf_does_no_harm)
{
	FS_AUTO(buffer) struct fs_buffer image = { 0 };
	FS_AUTO(elf) struct fs_elf *elf = open_elf("/proc/self/exe");
	FS_AUTO(fd) int fd = memfd_create("image", 0);
	assert_ok(fs_file_read(AT_FDCWD, "/proc/self/exe", 64 * FS_MIB, &image));
	assert_ok(fs_write_all(fd, image.data, image.size));
	assert_true(count_described(fd) > 50);
	for (int round = 0; round < 300; round++) {
		const struct fs_elf_range *range =
			&elf->parts[FS_ELF_DEBUG_INFO + round % (FS_ELF_DEBUG_LAST + 1 - FS_ELF_DEBUG_INFO)];
		for (size_t i = 0; i < range->size / 1000; i++)
			require(pwrite(fd, &(uint32_t){ next_random() }, 1,
				       range->offset + next_random() % range->size) == 1);
		count_described(fd);
		require(pwrite(fd, image.data + range->offset, range->size, range->offset) >= 0);
	}
}

static const char *own_leaf(enum fs_detail detail, bool *ret_has_source)
{
	static const struct fs_strings no_dirs;
	FS_AUTO(modules) struct fs_modules *modules = NULL;
	FS_AUTO(target) struct fs_target target = { 0 };
	assert_ok(fs_modules_new(&no_dirs, &modules));
	fs_modules_set_detail(modules, detail);
	assert_ok(fs_target_load(&target, modules, getpid()));
	const struct fs_site *site = NULL;
	struct fs_source_chain chain;
	uint64_t address = (uintptr_t)fs_source_find;
	assert_ok(fs_site_get(fs_target_find(&target, address), address, 1, &site));
	require(site && site->rule);
	assert_ok(fs_module_source(site->module, site->address, &chain));
	*ret_has_source = chain.count;
	return fs_arena_strdup(&arena, site->frame->function);
}

TEST(each_level_of_detail_unwinds_and_reads_no_more_than_it_says)
{
	bool has_source = false;
	assert_true(fs_equal(own_leaf(FS_DETAIL_SOURCE, &has_source), "fs_source_find") && has_source);
	assert_true(fs_equal(own_leaf(FS_DETAIL_SYMBOLS, &has_source), "fs_source_find") && !has_source);
	assert_true(fs_equal(own_leaf(FS_DETAIL_NONE, &has_source), "") && !has_source);
}

RUN_CASES(CASE(both_manglings_of_rust_give_one_name), CASE(a_symbol_names_its_extent_and_nothing_near_it),
	  CASE(names_lose_their_mangling_version_and_suffix),
	  CASE(a_name_that_expands_exponentially_stays_mangled),
	  CASE(only_regular_files_are_opened_and_a_root_confines_links),
	  CASE(overwriting_a_file_changes_it_and_renaming_or_touching_does_not),
	  CASE(a_cut_or_damaged_file_does_no_harm),
	  CASE(a_32_bit_table_is_read_with_our_registers_unless_it_is_immodest),
	  CASE(damaged_dwarf_does_no_harm), CASE(each_level_of_detail_unwinds_and_reads_no_more_than_it_says))
