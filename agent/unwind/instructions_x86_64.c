#include "agent/unwind/instructions.h"

#include "agent/unwind/decoder_x86_64.h"

static void set(struct fs_instruction *out, enum fs_effect effect, int64_t value)
{
	out->effect = (uint8_t)effect;
	out->value = (int32_t)value;
}

static bool describe_flow(const struct fs_x86_instruction *decoded, struct fs_instruction *out)
{
	static const uint8_t effects[] = {
		[FS_X86_STRAIGHT] = FS_EFFECT_NONE, [FS_X86_BRANCH] = FS_EFFECT_BRANCH,
		[FS_X86_JUMP] = FS_EFFECT_JUMP,	    [FS_X86_INDIRECT_JUMP] = FS_EFFECT_INDIRECT_JUMP,
		[FS_X86_CALL] = FS_EFFECT_CALL,	    [FS_X86_RETURN] = FS_EFFECT_RETURN,
	};
	uint8_t effect = effects[fs_x86_flow_of(decoded)];
	effect = effect == FS_EFFECT_CALL && decoded->opcode == 0xff ? FS_EFFECT_INDIRECT_CALL : effect;
	set(out, effect, effect >= FS_EFFECT_CALL ? decoded->immediate + decoded->size + out->offset : 0);
	return effect != FS_EFFECT_NONE;
}

static bool describe_push_or_pop(const struct fs_x86_instruction *decoded, struct fs_instruction *out)
{
	unsigned opcode = decoded->opcode;
	bool has_operand =
		opcode >> 4 == 0x5 || opcode == 0x8f || (opcode == 0xff && (decoded->reg & 7) == 6);
	bool pops = opcode >> 3 == 0x58 >> 3 || opcode == 0x8f || opcode == 0x9d;
	if (!has_operand && !pops && opcode != 0x68 && opcode != 0x6a && opcode != 0x9c)
		return false;
	unsigned number =
		has_operand && !decoded->in_memory ? fs_x86_dwarf_number(decoded->rm) : FS_REGISTER_COUNT;
	if (decoded->is_short || (pops && number == FS_REGISTER_SP))
		set(out, FS_EFFECT_SP_LOST, 0);
	else
		set(out, pops ? FS_EFFECT_POP : FS_EFFECT_PUSH, number);
	return true;
}

static void describe_sp_change(const struct fs_x86_instruction *decoded, struct fs_instruction *out)
{
	unsigned member = decoded->reg & 7;
	bool by_constant = decoded->is_wide && (decoded->opcode == 0x81 || decoded->opcode == 0x83);
	bool by_offset =
		decoded->is_wide && decoded->opcode == 0x8d && decoded->in_memory && !decoded->has_index;
	if (by_constant && (member == 0 || member == 5)) /* add, sub */
		set(out, FS_EFFECT_ADD_TO_SP, member ? -decoded->immediate : decoded->immediate);
	else if (by_offset && decoded->rm == FS_X86_SP)
		set(out, FS_EFFECT_ADD_TO_SP, decoded->displacement);
	else if ((by_offset && decoded->rm == FS_X86_BP) || fs_x86_moves(decoded, FS_X86_SP, FS_X86_BP))
		set(out, FS_EFFECT_SP_FROM_FP, decoded->displacement);
	else
		set(out, FS_EFFECT_SP_LOST, 0);
}

static void describe_data(const struct fs_x86_instruction *decoded, struct fs_instruction *out)
{
	unsigned opcode = decoded->opcode;
	if (opcode == 0xc9) {
		set(out, FS_EFFECT_LEAVE, FS_REGISTER_FP);
		out->written = 1U << FS_REGISTER_FP;
	} else if (decoded->written & 1U << FS_X86_SP) {
		describe_sp_change(decoded, out);
	} else if (fs_x86_moves(decoded, FS_X86_BP, FS_X86_SP)) {
		set(out, FS_EFFECT_FP_FROM_SP, 0);
	} else if ((opcode == 0x31 || opcode == 0x33) && !decoded->in_memory && decoded->reg == FS_X86_BP &&
		   decoded->rm == FS_X86_BP) {
		set(out, FS_EFFECT_FP_CLEARED, 0);
	} else if (opcode == 0x8d && decoded->rm == FS_X86_NO_REGISTER && !decoded->has_index) {
		set(out, FS_EFFECT_ADDRESS, (int64_t)out->offset + decoded->size + decoded->displacement);
	} else if (opcode == 0x11f || (opcode == 0x90 && decoded->rm == FS_X86_AX && !decoded->has_f3)) {
		set(out, FS_EFFECT_PADDING, 0);
	}
}

uint32_t fs_instruction_decode(const struct fs_code_piece *piece, uint32_t offset, struct fs_instruction *ret)
{
	uint8_t bytes[2 * FS_X86_SIZE_MAX] = { 0 };
	struct fs_x86_instruction decoded;
	size_t left = piece->offset + piece->size - offset;
	memcpy(bytes, piece->bytes + (offset - piece->offset), FS_MIN(left, FS_X86_SIZE_MAX));
	*ret = (struct fs_instruction){ .offset = offset };
	if (!fs_x86_decode(bytes, &decoded) || decoded.size > left) {
		bool halts = bytes[0] == 0xf4 || bytes[0] == 0xcc,
		     is_ud2 = bytes[0] == 0x0f && bytes[1] == 0x0b;
		set(ret, halts ? FS_EFFECT_HALT : FS_EFFECT_TRAP, 0);
		return is_ud2 ? 2 : 1;
	}
	for (unsigned rest = decoded.written; rest; rest &= rest - 1)
		ret->written |= (uint16_t)(1U << fs_x86_dwarf_number((unsigned)__builtin_ctz(rest)));
	if (!describe_flow(&decoded, ret) && !describe_push_or_pop(&decoded, ret))
		describe_data(&decoded, ret);
	return decoded.size;
}

bool fs_code_is_musl(const struct fs_elf *elf)
{
	/* xor %rbp, %rbp; mov %rsp, %rdi; lea _DYNAMIC(%rip), %rsi; and $-16, %rsp; call */
	static const uint8_t before[] = { 0x48, 0x31, 0xed, 0x48, 0x89, 0xe7, 0x48, 0x8d, 0x35 },
			     after[] = { 0x48, 0x83, 0xe4, 0xf0, 0xe8 };
	uint8_t code[sizeof before + sizeof(int32_t) + sizeof after];
	return elf->is_64_bit && elf->entry && fs_elf_read(elf, elf->entry, code, sizeof code) &&
	       memcmp(code, before, sizeof before) == 0 &&
	       memcmp(code + sizeof code - sizeof after, after, sizeof after) == 0;
}
