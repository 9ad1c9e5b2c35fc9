#include "agent/unwind/decoder_x86_64.h"

#include <string.h>

enum {
	REX_B = 1,
	REX_X = 2,
	REX_R = 4,
	REX_W = 8,
};

/*
 * What follows an opcode: . nothing, m an operand byte, B that and 1 byte, Z that and 2 or 4, b 1 byte, w 2,
 * z 2 or 4, d 4, q 8, v 2, 4 or 8, t as B or Z for a test. An x is no instruction of a program's.
 */
// clang-format off
static const char forms[2][256 + 1] = {
	"mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx"
	"xxxxxxxxxxxxxxxx" "................" "xxxmxxxxzZbBxxxx" "bbbbbbbbbbbbbbbb"
	"BZxBmmmmmmmmmmmm" "..........x....." "qqqq....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.xxBZx.xxxxxx" "mmmmxxx.mmmmmmmm" "bbbbxxxxddxbxxxx" "xxxxx.tt..xx..mm",

	"mmmmx.xxxxxxxmxx" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "x.xxxxxxxxxxxxxx"
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
	"dddddddddddddddd" "mmmmmmmmmmmmmmmm" "xx.mBmxxxxxmBmmm" "mmmmmmmmmxBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmx",
};

/* What it writes: r its register, m its other operand, R and M a byte of them, 2 both, o the register in the
 * opcode, O a byte of that, a rax, d rdx, * any that calls do not keep, g it depends on the operand byte. */
static const char effects[2][256 + 1] = {
	"MmRraa..MmRraa.." "MmRraa..MmRraa.." "MmRraa..MmRraa.." "MmRraa.........."
	"................" "........oooooooo" "...r.....r.r...." "................"
	"gg.g..22MmRrmr.m" "ooooooooad.....a" "aa..****..******" "OOOOOOOOoooooooo"
	"Mm....Mm........" "MmMm...a.......a" "***............." "......gg......Mg",

	"m*rr.*.........." "................" "............rr.." ".*.............."
	"rrrrrrrrrrrrrrrr" "r..............." "................" "..............g."
	"................" "MMMMMMMMMMMMMMMM" "..*.mm.....mmm.r" "gg.m..rrr.mmrrrr"
	"22...r.*oooooooo" ".......r........" "................" "................",
};
// clang-format on

static int64_t take_signed(const uint8_t **at, size_t size)
{
	uint64_t value = 0, sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
	memcpy(&value, *at, size);
	*at += size;
	return (int64_t)((value ^ sign) - sign);
}

static void take_prefixes(const uint8_t **at, struct fs_x86_instruction *out)
{
	static const uint8_t prefixes[] = {
		0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3
	};
	for (size_t i = 0; i < FS_X86_SIZE_MAX - 1 && memchr(prefixes, **at, sizeof prefixes); i++, ++*at) {
		out->is_short |= **at == 0x66;
		out->has_f3 |= **at == 0xf3;
	}
}

/* Gives the REX bits, which VEX and EVEX hold inverted. */
static unsigned take_opcode(const uint8_t **at, struct fs_x86_instruction *out)
{
	const uint8_t *code = *at;
	unsigned rex = 0, table = 0;
	if (code[0] == 0xc4 || code[0] == 0xc5 || code[0] == 0x62) {
		bool is_brief = code[0] == 0xc5;
		rex = (~(unsigned)code[1] >> 5 & (is_brief ? REX_R : 7)) |
		      (!is_brief && code[2] >> 7 ? REX_W : 0);
		table = is_brief ? 1 : code[1] & 7;
		out->has_f3 = (code[is_brief ? 1 : 2] & 3) == 2;
		code += is_brief ? 2 : code[0] == 0xc4 ? 3 : 4;
	} else {
		out->has_rex = *code >> 4 == 4;
		rex = out->has_rex ? *code++ & 15 : 0;
		if (*code == 0x0f)
			table = code[1] == 0x38 ? 2 : code[1] == 0x3a ? 3 : 1;
		code += FS_MIN(table, 2);
	}
	out->opcode = (uint16_t)(table << 8 | *code);
	out->is_wide = rex & REX_W;
	out->rm = (*code & 7) | (rex & REX_B ? 8 : 0);
	*at = code + 1;
	return rex;
}

static void take_operand(const uint8_t **at, unsigned rex, struct fs_x86_instruction *out)
{
	unsigned byte = *(*at)++, mode = byte >> 6, base = byte & 7;
	out->reg = (byte >> 3 & 7) | (rex & REX_R ? 8 : 0);
	out->in_memory = mode != 3;
	if (out->in_memory && base == FS_X86_SP) {
		unsigned scaled = *(*at)++;
		out->has_index = (scaled >> 3 & 7) != FS_X86_SP || (rex & REX_X);
		base = scaled & 7;
	}
	bool lacks_base = mode == 0 && base == FS_X86_BP;
	out->rm = lacks_base ? FS_X86_NO_REGISTER : (uint8_t)(base | (rex & REX_B ? 8 : 0));
	out->displacement = (int32_t)take_signed(at, mode == 2 || lacks_base ? 4 : mode == 1);
}

static size_t immediate_size(char form, const struct fs_x86_instruction *instruction)
{
	size_t full = instruction->is_short && !instruction->is_wide ? 2 : 4;
	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'd':
		return 4;
	case 'q':
		return 8;
	case 'v':
		return instruction->is_wide ? 8 : full;
	case 't':
		return (instruction->reg & 7) > 1 ? 0 : instruction->opcode & 1 ? full : 1;
	default:
		return form == 'z' || form == 'Z' ? full : 0;
	}
}

static int effect_in_group(const struct fs_x86_instruction *instruction)
{
	unsigned member = instruction->reg & 7;
	int operand = instruction->opcode & 1 ? 'm' : 'M';
	switch (instruction->opcode) {
	case 0xf6:
	case 0xf7:
		return member < 2 ? '.' : member < 4 ? operand : 'D';
	case 0xff:
		return member < 2 ? operand : '.';
	case 0x17e:
		return instruction->has_f3 ? '.' : 'm';
	case 0x1b0:
	case 0x1b1:
		return '*';
	default:
		return member == 7 ? '.' : operand; /* a comparison */
	}
}

static int effect_of(const struct fs_x86_instruction *instruction)
{
	unsigned opcode = instruction->opcode;
	if (opcode < 0x200) {
		int effect = (unsigned char)effects[opcode >> 8][opcode & 255];
		return effect == 'g' ? effect_in_group(instruction) : effect;
	}
	if (opcode >= 0x314 && opcode <= 0x317)
		return 'm';
	return opcode == 0x2f3			    ? '*'
	       : (opcode & 255) >= 0xf0		    ? 'r'
	       : opcode == 0x361 || opcode == 0x363 ? '*'
						    : '.';
}

/* Without REX, the bytes 4 to 7 are the second ones of the first four registers. */
static unsigned bit_of(const struct fs_x86_instruction *instruction, unsigned number, bool is_byte)
{
	return 1U << (is_byte && !instruction->has_rex ? number & 3 : number);
}

static void find_effects(struct fs_x86_instruction *out)
{
	const unsigned scratch = 0x0fc7;
	int effect = effect_of(out);
	bool is_byte = strchr("RMO", effect) || (effect == '2' && !(out->opcode & 1));
	unsigned written = effect == '*' ? scratch : 0;
	written |= strchr("aD", effect) || (out->opcode > 0x90 && out->opcode < 0x98) ? 1U << FS_X86_AX : 0;
	written |= strchr("dD", effect) ? 1U << FS_X86_DX : 0;
	written |= strchr("rR2", effect) ? bit_of(out, out->reg, is_byte) : 0;
	written |= strchr("mM2oO", effect) && !out->in_memory ? bit_of(out, out->rm, is_byte) : 0;
	out->written = (uint16_t)written;
	out->writes_memory = out->in_memory && strchr("mM2", effect);
}

bool fs_x86_decode(const uint8_t *code, struct fs_x86_instruction *ret)
{
	const uint8_t *at = code;
	*ret = (struct fs_x86_instruction){ 0 };
	take_prefixes(&at, ret);
	unsigned rex = take_opcode(&at, ret), table = ret->opcode >> 8;
	char form = (char)(table < 2	? forms[table][ret->opcode & 255]
			   : table == 2 ? 'm'
			   : table == 3 ? 'B'
					: 'x');
	if (strchr("mBZt", form))
		take_operand(&at, rex, ret);
	ret->immediate = take_signed(&at, immediate_size(form, ret));
	ret->size = (uint8_t)(at - code);
	find_effects(ret);
	return form != 'x' && ret->size <= FS_X86_SIZE_MAX;
}

enum fs_x86_flow fs_x86_flow_of(const struct fs_x86_instruction *instruction)
{
	unsigned opcode = instruction->opcode, member = instruction->reg & 7;
	if (opcode >> 4 == 0x7 || opcode >> 4 == 0x18 || opcode >> 2 == 0xe0 >> 2)
		return FS_X86_BRANCH;
	if (opcode == 0xe9 || opcode == 0xeb)
		return FS_X86_JUMP;
	if (opcode == 0xe8 || (opcode == 0xff && member == 2))
		return FS_X86_CALL;
	if (opcode == 0xff && member == 4)
		return FS_X86_INDIRECT_JUMP;
	return opcode == 0xc2 || opcode == 0xc3 ? FS_X86_RETURN : FS_X86_STRAIGHT;
}

bool fs_x86_moves(const struct fs_x86_instruction *instruction, unsigned to, unsigned from)
{
	if (!instruction->is_wide || instruction->in_memory)
		return false;
	return (instruction->opcode == 0x8b && instruction->reg == to && instruction->rm == from) ||
	       (instruction->opcode == 0x89 && instruction->reg == from && instruction->rm == to);
}
