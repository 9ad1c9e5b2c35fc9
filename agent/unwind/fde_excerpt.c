#include "agent/unwind/fde_excerpt.h"

#include <dwarf.h>

#include "common/base/reader.h"

enum {
	RECORD_MAX = 256 * FS_KIB,
	RECORD_HEADER = 8, /* a length, and the distance back to the CIE */
	POINTER_SIZE = 4,
	REGISTERS_MAX = 128,
	STATES_MAX = 32,
	PRIMARY_MASK = 0xc0,
};

/* Of each instruction: Register, Number, Block, or a count of bytes. */
static const char *const operands[DW_CFA_advance_loc] = {
	[DW_CFA_nop] = "",
	[DW_CFA_advance_loc1] = "1",
	[DW_CFA_advance_loc2] = "2",
	[DW_CFA_advance_loc4] = "4",
	[DW_CFA_offset_extended] = "RN",
	[DW_CFA_restore_extended] = "R",
	[DW_CFA_undefined] = "R",
	[DW_CFA_same_value] = "R",
	[DW_CFA_register] = "RR",
	[DW_CFA_remember_state] = "",
	[DW_CFA_restore_state] = "",
	[DW_CFA_def_cfa] = "RN",
	[DW_CFA_def_cfa_register] = "R",
	[DW_CFA_def_cfa_offset] = "N",
	[DW_CFA_def_cfa_expression] = "B",
	[DW_CFA_expression] = "RB",
	[DW_CFA_offset_extended_sf] = "RN",
	[DW_CFA_def_cfa_sf] = "RN",
	[DW_CFA_def_cfa_offset_sf] = "N",
	[DW_CFA_val_offset] = "RN",
	[DW_CFA_val_offset_sf] = "RN",
	[DW_CFA_val_expression] = "RB",
	[DW_CFA_GNU_args_size] = "N",
	[DW_CFA_GNU_negative_offset_extended] = "RN",
};

static uint8_t read_byte(struct fs_reader *reader)
{
	uint8_t byte;
	fs_reader_copy(reader, &byte, 1);
	return byte;
}

static void skip_operand(struct fs_reader *reader, char kind)
{
	uint64_t value = kind > '9' ? fs_reader_varint(reader) : (uint64_t)(kind - '0');
	if (kind == 'R')
		reader->failed |= value >= REGISTERS_MAX;
	else if (kind != 'N')
		fs_reader_bytes(reader, value);
}

static bool has_modest_instructions(struct fs_reader *reader)
{
	for (unsigned states = 0; fs_reader_left(reader);) {
		uint8_t code = read_byte(reader), primary = code & PRIMARY_MASK;
		const char *kinds = !primary ? operands[code] : primary == DW_CFA_offset ? "N" : "";
		states += (code == DW_CFA_remember_state) - (code == DW_CFA_restore_state);
		if (!kinds || states > STATES_MAX)
			return false;
		while (*kinds)
			skip_operand(reader, *kinds++);
	}
	return !reader->failed;
}

static bool is_plain_pointer(uint8_t encoding)
{
	unsigned format = encoding & 0x0f, base = encoding & 0x70;
	return (format == DW_EH_PE_absptr || format == DW_EH_PE_udata4 || format == DW_EH_PE_sdata4) &&
	       base <= DW_EH_PE_pcrel;
}

/* Pointers of another size would make libdw look for the instructions where we did not. */
static bool has_plain_pointers(const char *letters, struct fs_reader data)
{
	for (; *letters; letters++) {
		if (*letters != 'S' && (!strchr("PLR", *letters) || !is_plain_pointer(read_byte(&data))))
			return false;
		fs_reader_bytes(&data, *letters == 'P' ? POINTER_SIZE : 0);
	}
	return !data.failed;
}

static bool is_modest_cie(struct fs_reader cie, bool *ret_augmented)
{
	fs_reader_u32(&cie);
	bool is_cie = fs_reader_u32(&cie) == 0;
	uint8_t version = read_byte(&cie);
	const char *letters = (const char *)cie.data + cie.pos;
	while (read_byte(&cie))
		continue;
	fs_reader_varint(&cie); /* the factors for code and data */
	fs_reader_varint(&cie);
	if (!is_cie || (version != 1 && version != 3) || read_byte(&cie) >= REGISTERS_MAX || cie.failed)
		return false;
	*ret_augmented = *letters;
	if (*letters) {
		uint64_t size = fs_reader_varint(&cie);
		struct fs_reader data = { .data = fs_reader_bytes(&cie, size), .size = size };
		if (*letters != 'z' || !data.data || !has_plain_pointers(letters + 1, data))
			return false;
	}
	return has_modest_instructions(&cie);
}

static bool is_modest_fde(struct fs_reader fde, bool augmented)
{
	fs_reader_bytes(&fde, RECORD_HEADER + 2 * POINTER_SIZE);
	if (augmented)
		skip_operand(&fde, 'B');
	return has_modest_instructions(&fde);
}

/* The result lasts until `out` grows, and is empty on failure. */
static struct fs_reader append_record(const struct fs_elf *elf, uint64_t address, struct fs_buffer *out)
{
	uint32_t length = 0;
	if (!fs_elf_read(elf, address, &length, sizeof length) || length > RECORD_MAX)
		return (struct fs_reader){ .data = (const uint8_t *)"", .failed = true };
	size_t size = sizeof length + length;
	uint8_t *room = fs_buffer_extend(out, size);
	/* The length that was checked must be the one that libdw sees, even if the file changes. */
	bool whole =
		room && fs_elf_read(elf, address, room, size) && memcmp(room, &length, sizeof length) == 0;
	return (struct fs_reader){ .data = whole ? room : (const uint8_t *)"",
				   .size = whole ? size : 0,
				   .failed = !whole };
}

bool fs_fde_excerpt(const struct fs_elf *elf, uint64_t address, struct fs_buffer *out, uint64_t *ret_address)
{
	uint32_t back = 0;
	bool augmented = false;
	size_t cie_at = out->size;
	if (!fs_elf_read(elf, address + sizeof back, &back, sizeof back) ||
	    !is_modest_cie(append_record(elf, address + sizeof back - back, out), &augmented))
		return false;
	size_t fde_at = out->size;
	if (!is_modest_fde(append_record(elf, address, out), augmented))
		return false;
	back = (uint32_t)(fde_at - cie_at + sizeof back);
	memcpy(out->data + fde_at + sizeof back, &back, sizeof back);
	*ret_address = address - (fde_at - cie_at);
	return true;
}
