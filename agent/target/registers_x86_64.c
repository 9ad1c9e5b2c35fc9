#include "agent/target/registers.h"

#include <string.h>

enum {
	ALL_KNOWN = (1 << FS_REGISTER_COUNT) - 1,
	CODE_SEGMENT_32_BIT = 0x23
};

/* The upper halves and the further registers hold whatever the kernel left there. */
static struct fs_registers fit_width(struct fs_registers registers)
{
	for (unsigned number = 0; registers.is_32_bit && number < FS_REGISTER_COUNT; number++) {
		registers.value[number] &= UINT32_MAX;
		if (!fs_register_name(number, true))
			registers.known &= ~(1U << number);
	}
	return registers;
}

struct fs_registers fs_registers_from_perf(const void *values, bool is_32_bit)
{
	/* perf's order is ax bx cx dx si di bp sp ip r8-r15; DWARF's is ax dx cx bx si di bp sp r8-r15 ip. */
	static const uint8_t dwarf_number[FS_REGISTER_COUNT] = { 0, 3, 2,  1,  4,  5,  6,  7, 16,
								 8, 9, 10, 11, 12, 13, 14, 15 };
	struct fs_registers registers = { .known = ALL_KNOWN, .is_32_bit = is_32_bit };
	for (size_t i = 0; i < FS_REGISTER_COUNT; i++)
		memcpy(&registers.value[dwarf_number[i]], (const uint8_t *)values + i * sizeof(uint64_t),
		       sizeof(uint64_t));
	return fit_width(registers);
}

struct fs_registers fs_registers_from_ptrace(const struct user_regs_struct *values)
{
	return fit_width((struct fs_registers){
		.value = { values->rax, values->rdx, values->rcx, values->rbx, values->rsi, values->rdi,
			   values->rbp, values->rsp, values->r8, values->r9, values->r10, values->r11,
			   values->r12, values->r13, values->r14, values->r15, values->rip },
		.known = ALL_KNOWN,
		.is_32_bit = values->cs == CODE_SEGMENT_32_BIT,
	});
}

const char *fs_register_name(unsigned number, bool is_32_bit)
{
	static const char *const wide[FS_REGISTER_COUNT] = { "rax", "rdx", "rcx", "rbx", "rsi", "rdi",
							     "rbp", "rsp", "r8",  "r9",	 "r10", "r11",
							     "r12", "r13", "r14", "r15", "rip" };
	static const char *const narrow[FS_REGISTER_COUNT] = { "eax", "edx", "ecx",
							       "ebx", "esi", "edi",
							       "ebp", "esp", [FS_REGISTER_IP] = "eip" };
	return number < FS_REGISTER_COUNT ? (is_32_bit ? narrow : wide)[number] : NULL;
}

uint8_t fs_register_from_dwarf(uint64_t column, bool is_32_bit)
{
	/* Its order is eax ecx edx ebx esp ebp esi edi eip. */
	static const uint8_t narrow[] = { 0, 2, 1, 3, FS_REGISTER_SP, FS_REGISTER_FP, 4, 5, FS_REGISTER_IP };
	if (!is_32_bit)
		return (uint8_t)FS_MIN(column, FS_REGISTER_COUNT);
	return column < FS_COUNT(narrow) ? narrow[column] : FS_REGISTER_COUNT;
}

uint64_t fs_vector_from_dwarf(uint64_t column, bool is_32_bit)
{
	uint64_t xmm = column - (is_32_bit ? 21 : 17);
	return xmm < (is_32_bit ? 8 : 16) ? xmm : UINT64_MAX;
}

uint32_t fs_registers_kept_by_calls(bool is_32_bit)
{
	const uint32_t bx = 1 << 3, si_di = 3 << 4, r12_to_r15 = 15 << 12;
	return bx | 1 << FS_REGISTER_FP | 1 << FS_REGISTER_SP | 1 << FS_REGISTER_IP |
	       (is_32_bit ? si_di : r12_to_r15);
}

/* The size of `ff /2` with these operand bytes, prefixes aside. */
static size_t indirect_call_size(uint8_t modrm, uint8_t sib)
{
	unsigned mode = modrm >> 6, base = modrm & 7;
	if (mode == 3)
		return 2;
	bool has_sib = base == 4;
	bool long_offset = mode == 2 || (mode == 0 && (has_sib ? sib & 7 : base) == 5);
	return 2 + has_sib + (long_offset ? 4 : mode == 1);
}

enum fs_call fs_code_last_call(const uint8_t code[static FS_CALL_SIZE_MAX])
{
	const uint8_t *end = code + FS_CALL_SIZE_MAX;
	for (size_t size = 2; size <= FS_CALL_SIZE_MAX; size++) {
		const uint8_t *call = end - size;
		if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 &&
		    indirect_call_size(call[1], size > 2 ? call[2] : 0) == size)
			return FS_INDIRECT_CALL;
	}
	return end[-5] == 0xe8 ? FS_DIRECT_CALL : FS_NO_CALL;
}

size_t fs_code_jump_size(const uint8_t code[static FS_CALL_SIZE_MAX])
{
	if (code[0] == 0x0f && code[1] >> 4 == 8) /* conditional */
		return 6;
	return code[0] == 0xe9 ? 5 : code[0] == 0xeb ? 2 : 0;
}

bool fs_code_last_branch(const uint8_t code[static FS_CALL_SIZE_MAX], bool is_call, int32_t *ret_distance)
{
	const uint8_t *end = code + FS_CALL_SIZE_MAX;
	if (is_call ? end[-5] == 0xe8 : end[-5] == 0xe9 || (end[-6] == 0x0f && end[-5] >> 4 == 8)) {
		memcpy(ret_distance, end - sizeof *ret_distance, sizeof *ret_distance);
		return true;
	}
	*ret_distance = end[-1] - (end[-1] & 0x80 ? 256 : 0);
	return !is_call && end[-2] == 0xeb;
}
