#include "common/elf/plt.h"

#include <elf.h>

enum {
	STUB_SIZE = 16,
	SHORT_STUB_SIZE = 8,
	RELOCATION_CHUNK = 512
};

enum effect {
	NONE,
	PUSH,
	PUSH_LINK_MAP, /* opens the shared stub, which is entered with one word pushed already */
	JUMP_THROUGH_SLOT,
	JUMP_THROUGH_TABLE, /* 32-bit code that can be moved: the slot is relative to the GOT, in ebx */
};

static const struct instruction {
	const char *opcode;
	unsigned size;
	enum effect effect;
} instructions[] = {
	{ "\xf3\x0f\x1e\xfa", 4, NONE }, /* endbr64 */
	{ "\xff\x25", 6, JUMP_THROUGH_SLOT },
	{ "\xf2\xff\x25", 7, JUMP_THROUGH_SLOT },
	{ "\xff\x35", 6, PUSH_LINK_MAP },
	{ "\xf3\x0f\x1e\xfb", 4, NONE }, /* endbr32 */
	{ "\xff\xa3", 6, JUMP_THROUGH_TABLE },
	{ "\xff\xb3", 6, PUSH_LINK_MAP },
	{ "\x68", 5, PUSH },
	{ "\xe9", 5, NONE }, /* jmp to the shared stub */
	{ "\xf2\xe9", 6, NONE },
};

static const struct instruction *decode(const uint8_t *code, size_t size)
{
	for (size_t i = 0; i < FS_COUNT(instructions); i++)
		if (instructions[i].size <= size &&
		    memcmp(code, instructions[i].opcode, strlen(instructions[i].opcode)) == 0)
			return &instructions[i];
	return NULL;
}

/* What the last four bytes of a jump are relative to. */
static uint64_t slot_base(const struct fs_elf *elf, enum effect effect, uint64_t next_instruction)
{
	if (effect == JUMP_THROUGH_TABLE)
		return elf->parts[FS_ELF_GOT_PLT].address ?: elf->parts[FS_ELF_GOT].address;
	return elf->is_64_bit ? next_instruction : 0;
}

static bool decode_stub(const struct fs_elf *elf, const uint8_t *code, size_t size, uint64_t address,
			struct fs_plt_stub *stub)
{
	bool shared = false;
	size_t at = 0;
	unsigned word = elf->is_64_bit ? 8 : 4;
	for (const struct instruction *next; (next = decode(code + at, size - at)); at += next->size) {
		uint64_t end = stub->start + at + next->size;
		bool done = end <= address;
		shared |= next->effect == PUSH_LINK_MAP;
		stub->pushed +=
			word * (next->effect == PUSH_LINK_MAP ? 1 + done : next->effect == PUSH && done);
		if (next->effect >= JUMP_THROUGH_SLOT && !shared) {
			int32_t distance = 0;
			memcpy(&distance, code + at + next->size - sizeof distance, sizeof distance);
			stub->slot = slot_base(elf, next->effect, end) + (uint64_t)(int64_t)distance;
		}
	}
	return address < stub->start + at;
}

/* Stubs that are never bound lazily may be a jump and a two-byte no-op. */
static size_t stub_size(const struct fs_elf *elf, enum fs_elf_part part)
{
	uint8_t first[SHORT_STUB_SIZE];
	bool is_short = fs_elf_read_part(elf, part, 0, first, sizeof first) && first[0] == 0xff &&
			(first[1] == 0x25 || first[1] == 0xa3) && first[6] == 0x66 && first[7] == 0x90;
	return is_short ? SHORT_STUB_SIZE : STUB_SIZE;
}

bool fs_plt_find(const struct fs_elf *elf, uint64_t address, struct fs_plt_stub *ret)
{
	for (enum fs_elf_part part = FS_ELF_PLT; part < FS_ELF_PART_COUNT; part++) {
		const struct fs_elf_range *range = &elf->parts[part];
		if (address - range->address >= range->size)
			continue;
		uint8_t code[STUB_SIZE];
		size_t size = stub_size(elf, part);
		uint64_t offset = (address - range->address) / size * size;
		*ret = (struct fs_plt_stub){ .start = range->address + offset };
		return fs_elf_read_part(elf, part, offset, code, size) &&
		       decode_stub(elf, code, size, address, ret);
	}
	return false;
}

/* A 32-bit relocation leaves its addend in the slot. */
static Elf64_Rela widen(const struct fs_elf *elf, const uint8_t *bytes, uint64_t slot)
{
	Elf64_Rela wide;
	if (elf->is_64_bit)
		return *(Elf64_Rela *)memcpy(&wide, bytes, sizeof wide);
	Elf32_Rel narrow;
	memcpy(&narrow, bytes, sizeof narrow);
	uint32_t addend = 0;
	bool is_indirect = narrow.r_offset == slot && ELF32_R_TYPE(narrow.r_info) == R_386_IRELATIVE &&
			   fs_elf_read(elf, slot, &addend, sizeof addend);
	return (Elf64_Rela){ narrow.r_offset,
			     ELF64_R_INFO(ELF32_R_SYM(narrow.r_info),
					  is_indirect ? R_X86_64_IRELATIVE : R_X86_64_JUMP_SLOT),
			     addend };
}

static bool find_relocation(const struct fs_elf *elf, enum fs_elf_part part, uint64_t slot, Elf64_Rela *ret)
{
	uint8_t chunk[RELOCATION_CHUNK * sizeof(Elf64_Rela)];
	size_t size = elf->is_64_bit ? sizeof(Elf64_Rela) : sizeof(Elf32_Rel);
	/* From the end, where linkers put those that name a function. */
	for (size_t left = elf->parts[part].size / size; left;) {
		size_t count = FS_MIN(left, RELOCATION_CHUNK);
		left -= count;
		if (!fs_elf_read_part(elf, part, left * size, chunk, count * size))
			return false;
		for (size_t i = 0; i < count; i++) {
			*ret = widen(elf, chunk + i * size, slot);
			if (ret->r_offset == slot)
				return true;
		}
	}
	return false;
}

void fs_plt_target(const struct fs_elf *elf, const struct fs_symbols *symbols, const struct fs_plt_stub *stub,
		   struct fs_buffer *out)
{
	Elf64_Rela relocation;
	fs_buffer_truncate(out, 0);
	if (!stub->slot || (!find_relocation(elf, elf->is_64_bit ? FS_ELF_RELA_PLT : FS_ELF_REL_PLT,
					     stub->slot, &relocation) &&
			    !find_relocation(elf, elf->is_64_bit ? FS_ELF_RELA_DYN : FS_ELF_REL_DYN,
					     stub->slot, &relocation)))
		return;
	if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_IRELATIVE)
		fs_symbols_name(symbols, (uint64_t)relocation.r_addend, out);
	else
		fs_symbols_dynamic_name(elf, ELF64_R_SYM(relocation.r_info), out);
}
