/* The Go plug-in's parsers, on a small file that is made here, whole and damaged; and a plan's stacks. */
#include <elf.h>
#include <sys/mman.h>

#include "agent/runtime/go/messages.h"
#include "agent/runtime/go/program.h"
#include "agent/unwind/chain.h"
#include "tests/unit/support.h"

#define BASE UINT64_C(0x400000)
#define AT(field) (BASE + offsetof(struct file, field))
#define SECTION_NAMES "\0.go.buildinfo\0.noptrdata"
#define NAMES "main.outer\0main.inner[go.shape.int]"
#define FENCE "0123456789abcdef"
#define LINES                                                                                                \
	FENCE "path\texample.com/shop/v2\nmod\texample.com/shop/v2\t(devel)\t\n"                             \
	      "build\tvcs.revision=00112233445566778899\nbuild\tvcs.modified=true\n" FENCE

/* Of Go 1.22. Its one function pushes a register, and has a call inlined from its ninth byte on. */
static struct file {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	Elf64_Shdr sections[4];
	char section_names[32];
	uint8_t code[16];
	uint8_t build[256];
	uint64_t table_header[5];
	char names[40];
	uint32_t units[1];
	char files[12];
	uint8_t values[24];
	uint32_t index[4], record[18], calls[4];
	uint64_t module[41];
} whole = {
	.header = { { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		    ET_EXEC,
		    EM_X86_64,
		    EV_CURRENT,
		    .e_phoff = offsetof(struct file, segment),
		    .e_shoff = offsetof(struct file, sections),
		    .e_phentsize = sizeof(Elf64_Phdr),
		    .e_phnum = 1,
		    .e_shentsize = sizeof(Elf64_Shdr),
		    .e_shnum = 4,
		    .e_shstrndx = 3 },
	.segment = { PT_LOAD, PF_R | PF_X, .p_vaddr = BASE, .p_filesz = sizeof(struct file) },
	.sections = { { 0 },
		      { 1, SHT_PROGBITS, 0, AT(build), AT(build) - BASE, .sh_size = sizeof whole.build },
		      { 15, SHT_PROGBITS, 0, AT(module), AT(module) - BASE, .sh_size = sizeof whole.module },
		      { 0, SHT_STRTAB, 0, 0, AT(section_names) - BASE, .sh_size = sizeof SECTION_NAMES } },
	.section_names = SECTION_NAMES,
	.code = { 0x55, 0x48, 0x89, 0xe3, 0x48, 0x83, 0xe4, 0xf0, 0xff, 0xd0, 0x48, 0x89, 0xdc, 0x90, 0x90,
		  0x90 },
	.table_header = { 0x08010000fffffff1, 1, 1, 0, AT(names) - AT(table_header) },
	.names = NAMES,
	.files = "/src/a.go",
	/* From 1: sizes. From 6: files. From 9: lines. From 14: inlined calls. */
	.values = { 0, 2, 1, 16, 15, 0, 2, 16, 0, 22, 8, 20, 8, 0, 0, 8, 2, 8, 0 },
	.index = { 0, sizeof whole.index, sizeof whole.code },
	.record = { [4] = 1, 6, 9, 3, [10] = 4 << 24, [13] = 14 },
	.calls = { 0, sizeof "main.outer", 2 },
	.module = { AT(table_header),
		    AT(names),
		    40,
		    40,
		    AT(units),
		    1,
		    1,
		    AT(files),
		    12,
		    12,
		    AT(values),
		    24,
		    24,
		    AT(index),
		    88,
		    88,
		    AT(index),
		    2,
		    2,
		    [22] = AT(code),
		    AT(build),
		    [40] = AT(calls) },
};

static int complete_file(void **state FS_UNUSED)
{
	FS_AUTO(buffer) struct fs_buffer build = { 0 };
	fs_buffer_append(&build, (char[32]){ "\xff Go buildinf:\x08\x02" }, 32);
	fs_buffer_puts(&build, "\x08go1.22.3");
	fs_buffer_put_varint(&build, strlen(LINES));
	fs_buffer_puts(&build, LINES);
	memcpy(whole.build, fs_buffer_text(&build), FS_MIN(build.size, sizeof whole.build));
	return 0;
}

/* NULL if it is refused. */
static struct fs_elf *open_file(const struct file *file, size_t size, struct fs_go_binary *binary)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	int fd = memfd_create("go", MFD_CLOEXEC);
	assert_ok(fs_write_all(fd, file, size));
	return !fs_failed(fs_elf_open(fd, &elf)) && fs_go_binary_open(binary, elf) ? fs_take(elf) : NULL;
}

static void a_function_has_its_sizes_lines_and_inlined_calls(void **state FS_UNUSED)
{
	static struct fs_go_binary binary;
	FS_AUTO(elf) struct fs_elf *elf = open_file(&whole, sizeof whole, &binary);
	struct fs_go_function function;
	require(elf && fs_go_function_at(&binary, AT(code) + 9, &function));
	assert_int_equal(binary.build.version, 22);
	assert_string_equal(binary.build.package, "example.com/shop/v2");
	assert_string_equal(binary.build.release, "001122334455+dirty");

	int32_t size = -1;
	assert_true(fs_go_frame_size(&binary, &function, AT(code), &size) && size == 0);
	assert_true(fs_go_frame_size(&binary, &function, AT(code) + 1, &size) && size == 8);
	struct fs_go_source source;
	fs_go_source_at(&binary, &function, AT(code) + 9, &source);
	assert_string_equal(source.name, "main.inner[...]");
	assert_int_equal(source.line, 20);
	fs_go_source_at(&binary, &function, source.caller, &source);
	assert_string_equal(source.name, "main.outer");
	assert_string_equal(source.file, "/src/a.go");
	assert_true(source.line == 10 && !source.caller);

	struct fs_go_stance stance;
	assert_true(fs_go_find_stance(&binary, &function, AT(code) + 9, &stance));
	assert_true(stance.footing == FS_GO_SHIFTED && stance.has_keeper && stance.keeper_size == 8);
	assert_false(fs_go_function_at(&binary, AT(code) + sizeof whole.code, &function));
}

static void a_table_of_an_unknown_format_names_nothing(void **state FS_UNUSED)
{
	static struct fs_go_binary binary;
	struct file file = whole;
	file.table_header[0]++;
	FS_AUTO(elf) struct fs_elf *elf = open_file(&file, sizeof file, &binary);
	struct fs_go_function function;
	assert_true(elf && !binary.function_count && !fs_go_function_at(&binary, AT(code), &function));
}

static void exercise(const struct file *file, size_t size)
{
	static struct fs_go_binary binary;
	FS_AUTO(elf) struct fs_elf *elf = open_file(file, size, &binary);
	if (!elf)
		return;
	struct fs_go_landmarks landmarks;
	struct fs_go_function function;
	struct fs_go_source source;
	fs_go_find_landmarks(&binary, &landmarks);
	for (uint64_t at = AT(code); at <= AT(build) && fs_go_function_at(&binary, at, &function); at += 3) {
		fs_go_source_at(&binary, &function, at, &source);
		fs_go_find_stance(&binary, &function, at, &(struct fs_go_stance){ 0 });
		fs_go_find_layout(&binary, &function, &function, &landmarks.layout);
		fs_go_find_goroutines(&binary, &function);
	}
}

static void a_damaged_or_cut_file_does_no_harm(void **state FS_UNUSED)
{
	for (size_t at = 0; at < sizeof whole; at++) {
		struct file file = whole;
		for (int round = 0; round < 4; round++) {
			((uint8_t *)&file)[at] = round < 2 ? (uint8_t)-round : (uint8_t)next_random();
			exercise(&file, sizeof file);
		}
		exercise(&whole, at);
		fs_go_build_parse(whole.build, FS_MIN(at, sizeof whole.build), &(struct fs_go_build){ 0 });
	}
}

static void any_memory_gives_a_bounded_message(void **state FS_UNUSED)
{
	static struct fs_go_binary binary;
	FS_AUTO(elf) FS_UNUSED struct fs_elf *elf = open_file(&whole, sizeof whole, &binary);
	uint64_t words[128];
	const uint64_t start = 0x10000;
	struct fs_memory memory = { .stack = { start, (const uint8_t *)words, sizeof words } };
	struct fs_go_process process = { &binary, 0, &memory };
	for (int round = 0; round < 20000; round++) {
		for (size_t i = 0; i < FS_COUNT(words); i++) {
			uint64_t choices[] = { start + next_random() % FS_COUNT(words) * 8,
					       next_random() % 20, (uint64_t)next_random() << 56, AT(code) };
			words[i] = choices[next_random() % FS_COUNT(choices)];
		}
		FS_AUTO(buffer) struct fs_buffer text = { 0 };
		fs_go_put_panic(&process, start, &text);
		fs_go_put_thrown(&process, start, next_random() % 4096, &text);
		fs_go_find_fault(&memory, start, AT(code), &(struct fs_go_signal){ 0 });
		assert_true(text.size < 6000);
	}
}

static void a_plans_stack_is_read_as_it_was_and_only_within_its_bounds(void **state FS_UNUSED)
{
	enum {
		START = 0x10000,
		LOW = START + 1024,
		SP = LOW + 1024,
		HIGH = SP + 1024
	};
	uint64_t words[1024] = { LOW, SP, HIGH, HIGH + 8, [(SP - START) / 8 - 1] = 7 };
	struct fs_memory memory = { .stack = { START, (const uint8_t *)words, sizeof words } },
			 nothing = { 0 };
	struct fs_chain_plan plan = { START, .head_reads = 4,
				      .head = { { 1, 0 }, { 1, 8 }, { 1, 16 }, { 1, 24 } }, .stack_count = 2,
				      .stacks = { { 2, 5, 4, 4096 }, { 2, 3, 4, 0 } } };
	FS_AUTO(array) fs_chain_words taken = { 0 };
	struct fs_chain chain;
	struct fs_chain_overlay overlay;
	assert_true(fs_chain_plan_is_sound(&plan));
	assert_ok(fs_chain_follow(&plan, &memory, 0, 100, &taken));
	require(fs_chain_view(&plan, taken.items, taken.count, &chain));
	const struct fs_memory *laid = fs_chain_overlay(&overlay, &chain, &nothing);
	uint64_t pair[2];
	assert_true(fs_memory_read(laid, SP - 8, pair, sizeof pair) && pair[0] == 7);
	assert_false(fs_memory_read(laid, HIGH - 8, pair, sizeof pair));
	assert_false(fs_memory_read(laid, LOW, pair, sizeof pair));
	plan.stacks[1].high = FS_CHAIN_WORDS_MAX;
	assert_false(fs_chain_plan_is_sound(&plan));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_function_has_its_sizes_lines_and_inlined_calls),
		cmocka_unit_test(a_table_of_an_unknown_format_names_nothing),
		cmocka_unit_test(a_damaged_or_cut_file_does_no_harm),
		cmocka_unit_test(any_memory_gives_a_bounded_message),
		cmocka_unit_test(a_plans_stack_is_read_as_it_was_and_only_within_its_bounds),
	};
	return cmocka_run_group_tests(tests, complete_file, NULL);
}
