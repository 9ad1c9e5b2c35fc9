#include "agent/runtime/dotnet/code_x86_64.h"

enum operation {
	PUSH = 0,
	ALLOCATE_LARGE = 1,
	ALLOCATE_SMALL = 2,
	SET_FRAME = 3,
	SAVE = 4,
	SAVE_FAR = 5,
	SAVE_VECTOR = 8,
	SAVE_VECTOR_FAR = 9,
	SET_FRAME_FAR = 11,
};

enum {
	VERSION_MASK = 7,
	IS_CHAINED = 0x20,
	REGISTER_BX = 3,
	WORD = 8,
	FRAME_UNIT = 16,
};

/* By the number that instructions and unwind codes give a register. */
static const uint8_t dwarf_numbers[16] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };

static int32_t read_i32(const uint8_t *bytes)
{
	int32_t value;
	memcpy(&value, bytes, sizeof value);
	return value;
}

uint64_t fs_code_getter_variable(const uint8_t code[static FS_GETTER_SIZE], uint64_t start)
{
	static const uint8_t prolog[] = { 0x55, 0x48, 0x89, 0xe5 };
	size_t at = memcmp(code, prolog, sizeof prolog) == 0 ? sizeof prolog : 0;
	if (memcmp(code + at, "\x8b\x05", 2) == 0) /* mov eax, [variable] */
		return start + at + 6 + (uint64_t)read_i32(code + at + 2);
	if (memcmp(code + at, "\x48\x8d\x05", 3) == 0 && code[at + 7] == 0x8b &&
	    !code[at + 8]) /* by way of rax */
		return start + at + 7 + (uint64_t)read_i32(code + at + 3);
	return 0;
}

size_t fs_unwind_codes_size(const uint8_t header[static FS_UNWIND_HEADER_SIZE])
{
	return (header[0] & (VERSION_MASK | IS_CHAINED)) == 1 ? FS_UNWIND_HEADER_SIZE + 2 * (size_t)header[2]
							      : 0;
}

static bool stop(struct fs_stepping *stepping, enum fs_stack_end end)
{
	stepping->end = end;
	return false;
}

static bool load(struct fs_stepping *stepping, unsigned number, uint64_t address)
{
	struct fs_registers *registers = stepping->registers;
	registers->known |= 1U << number;
	return fs_memory_read(stepping->memory, address, &registers->value[number], WORD) ||
	       stop(stepping, FS_END_COPY);
}

static bool pop(struct fs_stepping *stepping, unsigned number)
{
	uint64_t *sp = &stepping->registers->value[FS_REGISTER_SP];
	*sp += WORD;
	return load(stepping, number, *sp - WORD);
}

static size_t pop_size(const uint8_t *code)
{
	return code[0] >> 3 == 0x58 >> 3 ? 1 : code[0] == 0x41 && code[1] >> 3 == 0x58 >> 3 ? 2 : 0;
}

/* A return or a tail call. The compiler marks an indirect one with REX.W, which a switch's jump lacks. */
static bool leaves(const struct fs_unwindable *part, const uint8_t *code, uint64_t address)
{
	if (code[0] == 0xc3 || (code[0] == 0xff && code[1] == 0x25) ||
	    ((code[0] & 0xf8) == 0x48 && code[1] == 0xff && (code[2] >> 3 & 7) == 4))
		return true;
	if (code[0] != 0xe9 && code[0] != 0xeb)
		return false;
	uint64_t to = address + (uint64_t)(code[0] == 0xe9 ? 5 + (int64_t)read_i32(code + 1)
							   : 2 + code[1] - (code[1] & 0x80 ? 256 : 0));
	return to <= part->start || to >= part->end;
}

/* The size of the pops that lead to the part's exit; SIZE_MAX if this is no epilog. */
static size_t match_epilog(const struct fs_unwindable *part, const uint8_t *code, uint64_t address)
{
	const size_t longest_exit = 5;
	size_t at = 0;
	while (at + 2 + longest_exit <= FS_EPILOG_SIZE_MAX && pop_size(code + at))
		at += pop_size(code + at);
	return leaves(part, code + at, address + at) ? at : SIZE_MAX;
}

static bool run_epilog(const uint8_t *code, size_t size, struct fs_stepping *stepping)
{
	for (size_t at = 0; at < size; at += pop_size(code + at)) {
		unsigned number = code[at] == 0x41 ? 8 + (code[at + 1] & 7) : code[at] & 7;
		if (!pop(stepping, dwarf_numbers[number]))
			return false;
	}
	return true;
}

static size_t operand_slots(unsigned operation, unsigned info)
{
	static const uint8_t slots[16] = {
		[ALLOCATE_LARGE] = 1,  [SAVE] = 1,	   [SAVE_FAR] = 2, [SAVE_VECTOR] = 1,
		[SAVE_VECTOR_FAR] = 2, [SET_FRAME_FAR] = 2
	};
	return slots[operation] + (operation == ALLOCATE_LARGE && info);
}

static bool undo(unsigned operation, unsigned info, uint64_t operand, uint8_t frame,
		 struct fs_stepping *stepping)
{
	struct fs_registers *registers = stepping->registers;
	uint64_t *sp = &registers->value[FS_REGISTER_SP];
	unsigned base = dwarf_numbers[frame & 15];
	switch (operation) {
	case PUSH:
		return pop(stepping, dwarf_numbers[info]);
	case ALLOCATE_LARGE:
		*sp += info ? operand : WORD * operand;
		return true;
	case ALLOCATE_SMALL:
		*sp += (uint64_t)WORD * (info + 1);
		return true;
	case SET_FRAME:
	case SET_FRAME_FAR:
		*sp = registers->value[base] - FRAME_UNIT * (operation == SET_FRAME ? frame >> 4 : operand);
		return fs_register_is_known(registers, base) || stop(stepping, FS_END_CORRUPT);
	case SAVE:
	case SAVE_FAR:
		return frame ? stop(stepping, FS_END_NO_RULE)
			     : load(stepping, dwarf_numbers[info],
				    *sp + (operation == SAVE ? WORD * operand : operand));
	default:
		return operation == SAVE_VECTOR || operation == SAVE_VECTOR_FAR ||
		       stop(stepping, FS_END_NO_RULE);
	}
}

/* Each code has the offset at which its instruction of the prolog has run. */
static bool undo_prolog(const uint8_t *codes, uint64_t offset, struct fs_stepping *stepping)
{
	const uint8_t *end = codes + fs_unwind_codes_size(codes);
	for (const uint8_t *slot = codes + FS_UNWIND_HEADER_SIZE; slot < end;) {
		unsigned operation = slot[1] & 15, info = slot[1] >> 4;
		size_t operand_size = 2 * operand_slots(operation, info);
		uint64_t operand = 0;
		if (2 + operand_size > (size_t)(end - slot))
			return stop(stepping, FS_END_NO_RULE);
		if (operand_size)
			memcpy(&operand, slot + 2, operand_size);
		if (slot[0] <= offset && !undo(operation, info, operand, codes[3], stepping))
			return false;
		slot += 2 + operand_size;
	}
	return true;
}

bool fs_unwind_managed(const struct fs_unwindable *part, const uint8_t *code, struct fs_stepping *stepping)
{
	uint64_t address = stepping->registers->value[FS_REGISTER_IP];
	size_t epilog = code ? match_epilog(part, code, address) : SIZE_MAX;
	return (epilog == SIZE_MAX ? undo_prolog(part->codes, address - part->start, stepping)
				   : run_epilog(code, epilog, stepping)) &&
	       pop(stepping, FS_REGISTER_IP);
}

/* After an overflow the handler has a stack of its own, and only rbx leads back. */
void fs_unwind_fault(struct fs_registers *registers)
{
	if (fs_register_is_known(registers, REGISTER_BX))
		registers->value[FS_REGISTER_SP] = registers->value[REGISTER_BX];
}
