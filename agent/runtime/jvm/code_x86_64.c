#include "agent/runtime/jvm/code_x86_64.h"

#include <string.h>

#define STARTS(code, text) (memcmp(code, text, sizeof(text) - 1) == 0)
#define ENDS(code, text) STARTS((code) - (sizeof(text) - 1), text)
#define MOV_RBP_RSP "\x48\x8b\xec"

enum {
	WORD = 8,
	LINKAGE = 2 * WORD, /* the return address and the frame pointer */
	PUSH_RBP = 0x55,
	POP_RBP = 0x5d,
	RET = 0xc3,
	JUMP = 0xe9,
	ADD = 0xc4, /* as the operand byte of an operation on rsp */
	SUB = 0xec,
	INSTRUCTION_MAX = 15,
	PUSHED_MAX = 4096,
};

static int32_t read_32(const uint8_t *code)
{
	int32_t value;
	memcpy(&value, code, sizeof value);
	return value;
}

/* The size of an "add rsp" or "sub rsp"; 0 if it is something else. */
static size_t match_rsp(const uint8_t *code, uint8_t operation, uint32_t *ret_amount)
{
	if (code[0] != 0x48 || (code[1] != 0x83 && code[1] != 0x81) || code[2] != operation)
		return 0;
	*ret_amount = code[1] == 0x83 ? code[3] : (uint32_t)read_32(code + 3);
	return code[1] == 0x83 ? 4 : 7;
}

/* Likewise of "mov [rsp + offset], rbp". */
static size_t match_store_of_rbp(const uint8_t *code, uint32_t offset)
{
	if (STARTS(code, "\x48\x89\x6c\x24") && code[4] == offset)
		return 5;
	if (STARTS(code, "\x48\x89\xac\x24") && (uint32_t)read_32(code + 4) == offset)
		return 8;
	return !offset && STARTS(code, "\x48\x89\x2c\x24") ? 4 : 0;
}

/* It is searched for, not decoded: the VM writes a jump over the first bytes of code that it retires. */
struct fs_jvm_prologue fs_jvm_find_prologue(const uint8_t code[static FS_JVM_PROLOGUE_MAX],
					    uint32_t frame_size)
{
	for (uint32_t at = 0; frame_size >= LINKAGE && at + INSTRUCTION_MAX < FS_JVM_PROLOGUE_MAX; at++) {
		size_t size = match_store_of_rbp(code + at, frame_size - LINKAGE);
		if (size)
			return (struct fs_jvm_prologue){ at + (uint32_t)size, at };
		if (code[at] != PUSH_RBP)
			continue;
		uint32_t amount = 0, next = at + 1 + (STARTS(code + at + 1, MOV_RBP_RSP) ? 3 : 0);
		size = match_rsp(code + next, SUB, &amount);
		bool follows_stack_probe = at && code[at - 1] == 0xff;
		if (amount == frame_size - LINKAGE && (size || follows_stack_probe))
			return (struct fs_jvm_prologue){ at + 1, size ? next + (uint32_t)size : at + 1 };
	}
	return (struct fs_jvm_prologue){ 0 };
}

/* Between the end of its frame and its return, code only looks at the thread for a poll or an exception. */
static bool only_returns(const uint8_t *code)
{
	if (STARTS(code, "\x49\x3b\xa7") || STARTS(code, "\x49\x3b\x67"))
		code += code[2] == 0xa7 ? 7 : 4;
	else if (STARTS(code, "\x49\x81\x7f") || STARTS(code, "\x49\x83\x7f"))
		code += code[1] == 0x81 ? 8 : 5;
	if (code[0] == 0x0f && code[1] >> 4 == 8)
		code += 6;
	return code[0] == RET;
}

static bool follows_shrinking(const uint8_t *code, uint32_t frame_size)
{
	uint32_t amount = 0;
	return (match_rsp(code - 4, ADD, &amount) == 4 || match_rsp(code - 7, ADD, &amount) == 7) &&
	       amount == frame_size - LINKAGE;
}

struct fs_jvm_shape fs_jvm_shape_at(const struct fs_jvm_code *code, int64_t offset,
				    struct fs_jvm_prologue prologue, uint32_t frame_size)
{
	const uint8_t *next = code->bytes + FS_JVM_AROUND;
	bool has_saved = offset >= prologue.saved;
	if (frame_size < LINKAGE || offset < 0)
		return (struct fs_jvm_shape){ 0 };
	if (offset < prologue.grown)
		return (struct fs_jvm_shape){ has_saved ? WORD : 0, has_saved };
	if (*next == POP_RBP && (only_returns(next + 1) || follows_shrinking(next, frame_size)))
		return (struct fs_jvm_shape){ WORD, true };
	bool rethrows = *next == JUMP && next[-1] == POP_RBP && follows_shrinking(next - 1, frame_size);
	if (only_returns(next) || rethrows)
		return (struct fs_jvm_shape){ 0 };
	return (struct fs_jvm_shape){ frame_size - WORD + fs_jvm_pending_pops(code, frame_size), has_saved };
}

/* The size of an operand that is based on rsp; 0 for any other. */
static size_t match_stack_operand(const uint8_t *code)
{
	static const uint8_t sizes[] = { 2, 3, 6, 0 };
	return (code[0] & 7) == 4 && code[1] == 0x24 ? sizes[code[0] >> 6] : 0;
}

/* The size of a load of a general, vector or mask register from the stack; 0 if it is something else. */
static size_t match_reload(const uint8_t *code)
{
	size_t prefix = code[0] == 0xc5 ? 2 : code[0] == 0xc4 ? 3 : code[0] == 0x62 ? 4 : 0;
	bool loads = prefix ? code[prefix] == 0x10 || code[prefix] == 0x6f || code[prefix] == 0x7e ||
				      code[prefix] == 0x90
			    : (code[0] & 0xfb) == 0x48 && code[1] == 0x8b;
	size_t opcode_end = prefix ? prefix + 1 : 2;
	size_t operand = loads ? match_stack_operand(code + opcode_end) : 0;
	return operand ? opcode_end + operand : 0;
}

/* The size of an instruction that undoes a saving of registers; 0 for any other, and for an epilogue. */
static size_t match_restore(const uint8_t *code, uint32_t frame_size, uint32_t *popped)
{
	uint32_t amount = 0;
	size_t size = match_rsp(code, ADD, &amount);
	if (size && code[size] == POP_RBP && amount == frame_size - LINKAGE)
		return 0;
	if (!size && (code[0] & 0xf8) == 0x58 && code[0] != POP_RBP)
		size = 1, amount = WORD;
	else if (!size && code[0] == 0x41 && (code[1] & 0xf8) == 0x58)
		size = 2, amount = WORD;
	else if (!size && code[0] == 0x8f && match_stack_operand(code + 1))
		size = 1 + match_stack_operand(code + 1), amount = WORD;
	*popped += FS_MIN(amount, PUSHED_MAX);
	return size ?: STARTS(code, "\xc5\xf8\x77") ? 3 : match_reload(code);
}

uint32_t fs_jvm_pending_pops(const struct fs_jvm_code *code, uint32_t frame_size)
{
	uint32_t popped = 0;
	for (size_t at = FS_JVM_AROUND, size = 1; size && at + INSTRUCTION_MAX < sizeof code->bytes;
	     at += size)
		size = match_restore(code->bytes + at, frame_size, &popped);
	return popped;
}

/* It has two calls, of which the first is for a stack that had to be aligned. */
bool fs_jvm_forwards_exception(const struct fs_jvm_code *code, struct fs_jvm_shape *ret)
{
	const uint8_t *next = code->bytes + FS_JVM_AROUND;
	uint32_t padding = 0;
	next += match_rsp(next, ADD, &padding);
	if (*next == JUMP)
		next += 5 + FS_MIN((uint32_t)read_32(next + 1), (uint32_t)INSTRUCTION_MAX);
	*ret = (struct fs_jvm_shape){ padding, false };
	return STARTS(next, "\x48\x8b\xd8\x49\x8b\xc6\x5a\xff\xe3"); /* pop rdx; jmp rbx */
}

bool fs_jvm_follows_call(const struct fs_jvm_code *code)
{
	return fs_code_last_call(code->bytes + FS_JVM_AROUND - FS_CALL_SIZE_MAX) != FS_NO_CALL;
}

uint64_t fs_jvm_call_target(const struct fs_jvm_code *code, uint64_t address)
{
	const uint8_t *next = code->bytes + FS_JVM_AROUND;
	uint64_t target = 0;
	if (ENDS(next, "\x41\xff\xd2") && STARTS(next - 13, "\x49\xba")) /* through r10 */
		memcpy(&target, next - 11, sizeof target);
	else if (next[-5] == 0xe8)
		target = address + (uint64_t)(int64_t)read_32(next - 4);
	return target;
}

size_t fs_jvm_find_frame_start(const uint8_t *code, size_t size)
{
	static const char start[] = "\x50\x55" MOV_RBP_RSP; /* the return address is pushed back first */
	const uint8_t *found = memmem(code, size, start, sizeof start - 1);
	return found ? (size_t)(found - code) + sizeof start - 1 : 0;
}

/* "leave; pop; mov rsp" ends a frame, and the next jump through that register leads to the caller. */
bool fs_jvm_is_leaving(const struct fs_jvm_code *code, struct fs_jvm_leaving *ret)
{
	const uint8_t *next = code->bytes + FS_JVM_AROUND;
	for (const uint8_t *at = next - 1; at >= code->bytes; at--) {
		if (at + 2 <= next && (STARTS(at, "\xff\xe5") || STARTS(at, "\xff\xe7")))
			return false;
		if (STARTS(at, "\xc9\x41\x5d\x48\x8b\xe3"))
			*ret = (struct fs_jvm_leaving){ at + 1 == next, FS_JVM_EXIT_RETURN, FS_JVM_EXIT_SP };
		else if (STARTS(at, "\xc9\x5f\x49\x8b\xe3"))
			*ret = (struct fs_jvm_leaving){ at + 1 == next, FS_JVM_NATIVE_EXIT_RETURN,
							FS_JVM_NATIVE_EXIT_SP };
		else
			continue;
		return true;
	}
	return false;
}

uint64_t fs_jvm_next_variable(const uint8_t *code, size_t size, uint64_t start, size_t *offset)
{
	const size_t lea_size = 7;
	while (*offset + lea_size <= size) {
		const uint8_t *lea = code + (*offset)++;
		if ((lea[0] & 0xfb) == 0x48 && lea[1] == 0x8d && (lea[2] & 0xc7) == 5)
			return start + (uint64_t)(lea - code) + lea_size +
			       (uint64_t)(int64_t)read_32(lea + 3);
	}
	return 0;
}
