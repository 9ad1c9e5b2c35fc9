/* The rules of unwinding, the code that they are derived from, and the walker. */
#include <elf.h>

#include "agent/unwind/cfi.h"
#include "agent/unwind/decoder_x86_64.h"
#include "agent/unwind/fde_index.h"
#include "agent/unwind/layouts.h"
#include "agent/unwind/location.h"
#include "agent/unwind/signal_return.h"
#include "agent/unwind/tail_calls.h"
#include "tests/fuzz/fuzz.h"

enum {
	STACK = 0x7f000000,
	BASE = 0x10000000,
	FILES_MAX = 4,
	SEED_MAX = 1024,
};

/* Half of all pages are there, and hold addresses near the stack. */
static bool read_noise(const void *context FS_UNUSED, uint64_t address, void *out, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)out)[i] = (STACK + (address + i) / 8 % 256 * 16) >> (address + i) % 8 * 8;
	return !(address & 0x1000);
}

static const struct fs_memory noise = { .read = read_noise };

static struct fs_registers some_registers(bool is_32_bit)
{
	struct fs_registers registers = { .known = 0x1fffd, .is_32_bit = is_32_bit };
	for (size_t i = 0; i < FS_REGISTER_COUNT; i++)
		registers.value[i] = i % 5 == 3 ? UINT64_MAX << 4 * (i - 3) : STACK + 8 * i;
	return registers;
}

/* Calls `visit` with each of the small programs, opened. */
static void each_program(void (*visit)(const struct fs_elf *))
{
	for (char **path = fuzz_material("elf/*"); *path; path++) {
		FS_AUTO(elf) struct fs_elf *elf = NULL;
		fuzz_ok(fs_elf_open(open(*path, O_RDONLY | O_CLOEXEC), &elf));
		visit(elf);
	}
}

/* Of a file that has only code and .eh_frame, both of which are the rest of the input. */
struct frame_header {
	uint16_t address, is_32_bit;
};

static struct fs_elf *make_file(struct frame_header header, const uint8_t *data, size_t size)
{
	static const char names[] = "\0.eh_frame\0.text";
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
#define PUT_HEADERS(bits, machine)                                                                           \
	struct {                                                                                             \
		Elf##bits##_Ehdr file;                                                                       \
		Elf##bits##_Phdr load;                                                                       \
		Elf##bits##_Shdr sections[4];                                                                \
	} all = { 0 };                                                                                       \
	size_t start = sizeof all + sizeof names;                                                            \
	all.file = (Elf##bits##_Ehdr){ { 0x7f, 'E', 'L', 'F', ELFCLASS##bits, ELFDATA2LSB, EV_CURRENT },     \
				       ET_DYN,                                                               \
				       machine,                                                              \
				       EV_CURRENT,                                                           \
				       0,                                                                    \
				       sizeof all.file,                                                      \
				       sizeof all.file + sizeof all.load,                                    \
				       0,                                                                    \
				       sizeof all.file,                                                      \
				       sizeof all.load,                                                      \
				       1,                                                                    \
				       sizeof *all.sections,                                                 \
				       4,                                                                    \
				       3 };                                                                  \
	all.load = (Elf##bits##_Phdr){ .p_type = PT_LOAD,                                                    \
				       .p_flags = PF_R | PF_X,                                               \
				       .p_offset = start,                                                    \
				       .p_vaddr = header.address,                                            \
				       .p_filesz = size,                                                     \
				       .p_memsz = size };                                                    \
	all.sections[1] = all.sections[2] = (Elf##bits##_Shdr){ .sh_name = 1,                                \
								.sh_type = SHT_PROGBITS,                     \
								.sh_flags = SHF_ALLOC,                       \
								.sh_addr = header.address,                   \
								.sh_offset = start,                          \
								.sh_size = size };                           \
	all.sections[2].sh_name = sizeof ".eh_frame" + 1;                                                    \
	all.sections[3] = (Elf##bits##_Shdr){ .sh_type = SHT_STRTAB,                                         \
					      .sh_offset = sizeof all,                                       \
					      .sh_size = sizeof names };                                     \
	fs_buffer_append(&file, &all, sizeof all)
	if (header.is_32_bit % 2) {
		PUT_HEADERS(32, EM_386);
	} else {
		PUT_HEADERS(64, EM_X86_64);
	}
	fs_buffer_append(&file, names, sizeof names);
	fs_buffer_append(&file, data, size);
	struct fs_elf *elf = NULL;
	fuzz_ok(fs_elf_open(fuzz_descriptor(file.data, file.size), &elf));
	return elf;
}

static void follow_rule(struct fs_cfi *cfi, uint64_t address, bool is_32_bit)
{
	struct fs_cfi_answer answer = { 0 };
	if (fs_failed(fs_cfi_find(cfi, address, &fuzz_arena, &answer)) ||
	    !(answer.rule ?: answer.derived_rule))
		return;
	struct fs_registers registers = some_registers(is_32_bit);
	enum fs_stack_end end;
	fs_rule_find_cfa(answer.rule ?: answer.derived_rule, &noise, &registers, &address);
	fs_rule_apply(answer.rule ?: answer.derived_rule, &noise, &registers, &end);
}

static void run_cfi(const uint8_t *data, size_t size)
{
	struct frame_header header;
	struct fs_reader input = { .data = data, .size = size };
	fuzz_take(&input, &header, sizeof header);
	FS_AUTO(elf) struct fs_elf *elf = make_file(header, data + input.pos, fs_reader_left(&input));
	struct fs_fde_index index = { 0 };
	struct fs_cfi *cfi = NULL;
	if (!fs_failed(fs_fde_index_load(&index, elf)) && !fs_failed(fs_cfi_new(elf, &cfi))) {
		for (size_t i = 0; i < FS_MIN(index.entries.count, 16); i++)
			follow_rule(cfi,
				    fs_fde_index_address(&index, index.entries.items[i].start) + i % 4 * 9,
				    !elf->is_64_bit);
		fs_cfi_derive(cfi);
		follow_rule(cfi, header.address + size / 2, !elf->is_64_bit);
		fs_signal_return_find(elf, header.address + 7);
	}
	fs_cfi_free(cfi);
	fs_fde_index_fini(&index);
}

static void sow_frames_of(const struct fs_elf *elf)
{
	struct {
		struct frame_header header;
		uint8_t frames[SEED_MAX];
	} seed = { .header = { elf->parts[FS_ELF_EH_FRAME].address, !elf->is_64_bit } };
	size_t size = FS_MIN(elf->parts[FS_ELF_EH_FRAME].size, SEED_MAX);
	if (fs_elf_read_part(elf, FS_ELF_EH_FRAME, 0, seed.frames, size))
		fuzz_seed(&seed, sizeof seed.header + size);
}

static void sow_cfi(void)
{
	each_program(sow_frames_of);
}

static void run_expression(const uint8_t *data, size_t size)
{
	FS_AUTO(free) struct fs_expression *expression = malloc(sizeof *expression + size);
	fuzz_require(expression);
	expression->size = size;
	memcpy(expression->code, data, size);
	for (uint64_t is_32_bit = 0, value; is_32_bit < 2; is_32_bit++) {
		struct fs_registers registers = some_registers(is_32_bit);
		fs_expression_evaluate(expression, &registers, &noise, size % 2 ? &is_32_bit : NULL, &value);
	}
}

static void sow_expression(void)
{
	/* A PLT's CFA, a realigned stack, and a division in a loop. */
	FUZZ_SEED_TEXTS("\x77\x08\x80\x01\x3f\x1a\x3b\x2a\x33\x24\x22", "\x76\x78\x06",
			"\x11\x7f\x12\x1b\x12\x28\xf8\xff");
}

static bool find_entry_value(const struct fs_frame_state *frame FS_UNUSED, uint64_t number, uint64_t *ret)
{
	*ret = -number;
	return number % 2;
}

/* Each operation is its atom and two operands, as dwarf_location.c gives them. */
static void run_location(const uint8_t *data, size_t size)
{
	struct fs_reader input = { .data = data, .size = size };
	uint8_t flags = fuzz_number(&input, 1), vectors[16 * FS_VECTOR_SIZE] = { 0 };
	size_t wanted = fuzz_number(&input, 1), offset = fuzz_number(&input, 1), count = 0;
	struct fs_operation operations[FS_OPERATIONS_MAX];
	for (; count < FS_OPERATIONS_MAX && fs_reader_left(&input); count++) {
		struct fs_operation *operation = &operations[count];
		*operation = (struct fs_operation){ .atom = fuzz_number(&input, 1) };
		operation->first = fuzz_number(&input, 8);
		operation->second = fuzz_number(&input, 8);
		if (operation->atom == 0x9e || operation->atom == 0xa4) /* the two with literal values */
			operation->bytes =
				fs_arena_alloc(&fuzz_arena, operation->first %= FS_SCALAR_MAX + 1, 1);
	}
	size_t base_count = FS_MIN(count, (size_t)flags / 64);
	const struct fs_frame_state frame = { .memory = &noise,
					      .registers = some_registers(flags & 1),
					      .is_interrupted = flags & 2,
					      .vectors = { 0, vectors, flags & 4 ? sizeof vectors : 0 },
					      .has_cfa = flags & 8,
					      .cfa = STACK,
					      .frame_base = { operations, base_count },
					      .find_entry_value = find_entry_value };
	const struct fs_location location = { operations + base_count, count - base_count };
	uint64_t value;
	fs_location_read(&frame, &location, offset, fs_arena_alloc(&fuzz_arena, wanted, 1), wanted);
	fs_location_evaluate(&frame, &location, &value);
}

static void sow_location(void)
{
	/* Each atom, behind a frame base and two constants, and before a piece. */
	for (unsigned atom = 3; atom < 0xb0; atom++) {
		const uint8_t seed[3 + 5 * 17] = {
			0x4e, 8, 0, 0x9c, [20] = 0x11, 9, [37] = 0x11, 2, [54] = atom, 4, [71] = 0x93, 8
		};
		fuzz_seed(seed, sizeof seed);
	}
}

static void run_code(const uint8_t *data, size_t size)
{
	for (size_t at = 0; at < FS_MIN(size, 64); at++) {
		uint8_t code[2 * FS_X86_SIZE_MAX] = { 0 };
		struct fs_x86_instruction instruction;
		memcpy(code, data + at, FS_MIN(size - at, sizeof code));
		if (fs_x86_decode(code, &instruction)) {
			fuzz_require(instruction.size && instruction.size <= FS_X86_SIZE_MAX);
			fs_x86_flow_of(&instruction);
		}
		fs_code_last_call(code);
		fs_code_jump_size(code);
	}
	if (size < 2)
		return;
	uint32_t cut = 1 + data[0] % (size - 1);
	const struct fs_code_piece pieces[] = { { fs_arena_copy(&fuzz_arena, data, cut), cut, 0 },
						{ data + cut, size - cut, cut + data[1] % 2 * 16 } };
	FS_AUTO(array) fs_layout_rows rows = { 0 };
	fuzz_ok(fs_layouts_find(pieces, FS_COUNT(pieces), &rows));
	for (size_t i = 1; i < rows.count; i++)
		fuzz_require(rows.items[i - 1].offset <= rows.items[i].offset);
}

static void sow_code_of(const struct fs_elf *elf)
{
	uint8_t code[SEED_MAX / 2];
	for (size_t i = 0; elf->is_64_bit && fs_elf_read_part(elf, FS_ELF_TEXT, i, code, sizeof code);
	     i += SEED_MAX)
		fuzz_seed(code, sizeof code);
}

static void sow_code(void)
{
	each_program(sow_code_of);
}

/* The small programs, mapped one after the other. */
static const struct fs_target *programs(void)
{
	static struct fs_target target;
	static struct fs_modules *modules;
	static const struct fs_strings no_debug_dirs;
	if (modules)
		return &target;
	fuzz_ok(fs_modules_new(&no_debug_dirs, &modules));
	char **paths = fuzz_material("dwarf/*");
	for (size_t i = 0; paths[i] && i < FILES_MAX; i++) {
		FS_AUTO(fd) int fd = open(paths[i], O_RDONLY | O_CLOEXEC);
		struct stat status;
		fuzz_require(fstat(fd, &status) == 0);
		const struct fs_proc_mapping mapping = { BASE + i * 0x10000,
							 BASE + (i + 1) * 0x10000,
							 0x1000,
							 status.st_dev,
							 status.st_ino,
							 true,
							 false,
							 true,
							 paths[i] };
		fuzz_ok(fs_target_map(&target, modules, &mapping,
				      &(struct fs_file_source){ .fd = fd, .root = -1 }, !i));
	}
	return &target;
}

/* The registers, and then the stack. */
static void run_walker(const uint8_t *data, size_t size)
{
	struct fs_reader input = { .data = data, .size = size };
	uint8_t flags = fuzz_number(&input, 1);
	struct fs_registers registers = { .known = 0x1ffff, .is_32_bit = flags & 1 };
	fuzz_take(&input, registers.value, sizeof registers.value);
	const struct fs_memory memory = { .stack = { STACK, data + input.pos, fs_reader_left(&input) } };
	const struct fs_walk_input walking = { .target = programs(),
					       .memory = &memory,
					       .registers = registers,
					       .depth_max = 256,
					       .has_fault = flags & 2,
					       .fault_address = registers.value[FS_REGISTER_IP] };
	FS_AUTO(walk) struct fs_walk walk = { .keeps_registers = flags & 4 };
	struct fs_stack stack;
	fuzz_ok(fs_walk(&walk, &walking));
	fuzz_require(walk.steps.count && walk.steps.count <= walking.depth_max);
	fuzz_ok(fs_walk_add_tail_calls(&walk, walking.target));
	fuzz_ok(fs_walk_fold(&walk, flags & 8, &stack));
}

/* Stacks that are full of the return addresses of one program. */
static void sow_walker(void)
{
	FS_ARRAY_EACH(mapping, &programs()->mappings) {
		const struct fs_elf *elf = mapping->module->elf;
		uint64_t words[FS_REGISTER_COUNT + 96] = { 0 }, address = elf->parts[FS_ELF_TEXT].address;
		uint8_t code[FS_CALL_SIZE_MAX];
		for (size_t i = 0; i < FS_COUNT(words) && fs_elf_read(elf, address++, code, sizeof code);)
			if (fs_code_last_call(code))
				words[i++] = mapping->bias + address - 1 + sizeof code;
		words[FS_REGISTER_SP] = STACK;
		words[FS_REGISTER_FP] = STACK + 64;
		fuzz_seed_after(!elf->is_64_bit, words, sizeof words);
	}
}

const struct fuzz_parser fuzz_parsers[] = {
	{ 'f', "cfi", run_cfi, sow_cfi, FUZZ_BYTES },
	{ 'e', "expression", run_expression, sow_expression, FUZZ_BYTES },
	{ 'l', "location", run_location, sow_location, FUZZ_BYTES },
	{ 'x', "code", run_code, sow_code, FUZZ_BYTES },
	{ 'w', "walker", run_walker, sow_walker, FUZZ_BYTES },
	{ 0 },
};
