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

static bool decode_stub(const uint8_t *code, size_t size, uint64_t address, struct fs_plt_stub *stub)
{
	bool shared = false;
	size_t at = 0;
	for (const struct instruction *next; (next = decode(code + at, size - at)); at += next->size) {
		bool done = stub->start + at + next->size <= address;
		shared |= next->effect == PUSH_LINK_MAP;
		stub->pushed += 8 * (next->effect == PUSH_LINK_MAP ? 1 + done : next->effect == PUSH && done);
		if (next->effect == JUMP_THROUGH_SLOT && !shared) {
			int32_t distance = 0;
			memcpy(&distance, code + at + next->size - sizeof distance, sizeof distance);
			stub->slot = stub->start + at + next->size + (uint64_t)(int64_t)distance;
		}
	}
	return address < stub->start + at;
}

/* Stubs that are never bound lazily may be a jump and a two-byte no-op. */
static size_t stub_size(const struct fs_elf *elf, enum fs_elf_part part)
{
	uint8_t first[SHORT_STUB_SIZE];
	bool is_short = fs_elf_read_part(elf, part, 0, first, sizeof first) && first[0] == 0xff &&
			first[1] == 0x25 && first[6] == 0x66 && first[7] == 0x90;
	return is_short ? SHORT_STUB_SIZE : STUB_SIZE;
}

bool fs_plt_find(const struct fs_elf *elf, uint64_t address, struct fs_plt_stub *ret)
{
	for (enum fs_elf_part part = FS_ELF_PLT; part < FS_ELF_PART_COUNT && elf->is_64_bit; part++) {
		const struct fs_elf_range *range = &elf->parts[part];
		if (address - range->address >= range->size)
			continue;
		uint8_t code[STUB_SIZE];
		size_t size = stub_size(elf, part);
		uint64_t offset = (address - range->address) / size * size;
		*ret = (struct fs_plt_stub){ .start = range->address + offset };
		return fs_elf_read_part(elf, part, offset, code, size) &&
		       decode_stub(code, size, address, ret);
	}
	return false;
}

static bool find_relocation(const struct fs_elf *elf, enum fs_elf_part part, uint64_t slot, Elf64_Rela *ret)
{
	Elf64_Rela chunk[RELOCATION_CHUNK];
	/* From the end, where linkers put those that name a function. */
	for (size_t left = elf->parts[part].size / sizeof *chunk; left;) {
		size_t count = FS_MIN(left, RELOCATION_CHUNK);
		left -= count;
		if (!fs_elf_read_part(elf, part, left * sizeof *chunk, chunk, count * sizeof *chunk))
			return false;
		for (size_t i = 0; i < count; i++) {
			if (chunk[i].r_offset == slot) {
				*ret = chunk[i];
				return true;
			}
		}
	}
	return false;
}

void fs_plt_target(const struct fs_elf *elf, const struct fs_symbols *symbols, const struct fs_plt_stub *stub,
		   struct fs_buffer *out)
{
	Elf64_Rela relocation;
	fs_buffer_truncate(out, 0);
	if (!stub->slot || (!find_relocation(elf, FS_ELF_RELA_PLT, stub->slot, &relocation) &&
			    !find_relocation(elf, FS_ELF_RELA_DYN, stub->slot, &relocation)))
		return;
	if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_IRELATIVE)
		fs_symbols_name(symbols, (uint64_t)relocation.r_addend, out);
	else
		fs_symbols_dynamic_name(elf, ELF64_R_SYM(relocation.r_info), out);
}
