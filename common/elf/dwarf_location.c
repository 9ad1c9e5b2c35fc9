#include "common/elf/dwarf_location.h"

#include <dwarf.h>

enum {
	BRANCH_SIZE = 3
};

static const struct fs_location invalid = { &(const struct fs_operation){ 0 }, 1 };

static uint8_t standard_form(uint8_t atom)
{
	switch (atom) {
	// clang-format off
	case DW_OP_GNU_addr_index:       return DW_OP_addrx;
	case DW_OP_GNU_const_type:       return DW_OP_const_type;
	case DW_OP_GNU_deref_type:       return DW_OP_deref_type;
	case DW_OP_GNU_entry_value:      return DW_OP_entry_value;
	case DW_OP_GNU_implicit_pointer: return DW_OP_implicit_pointer;
	case DW_OP_GNU_regval_type:      return DW_OP_regval_type;
	default:                         return atom;
		// clang-format on
	}
}

uint64_t fs_dwarf_register(Dwarf_Attribute *attribute)
{
	Dwarf_Op *only = NULL;
	size_t count = 0;
	if (dwarf_getlocation(attribute, &only, &count) != 0 || count != 1)
		return UINT64_MAX;
	if (only->atom >= DW_OP_reg0 && only->atom <= DW_OP_reg31)
		return only->atom - DW_OP_reg0;
	return only->atom == DW_OP_regx || standard_form(only->atom) == DW_OP_regval_type ? only->number
											  : UINT64_MAX;
}

/* A branch beyond the start of the last operation ends the expression. */
static uint64_t find_destination(const Dwarf_Op *all, size_t count, const Dwarf_Op *branch)
{
	uint64_t offset = branch->offset + BRANCH_SIZE + (uint64_t)(int16_t)branch->number;
	for (size_t i = 0; i < count; i++)
		if (all[i].offset >= offset)
			return all[i].offset == offset ? i : UINT64_MAX;
	return count;
}

static struct fs_operation decode(Dwarf_Attribute *attribute, const Dwarf_Op *all, size_t count,
				  const Dwarf_Op *raw)
{
	struct fs_operation operation = { standard_form(raw->atom), raw->number, raw->number2, NULL };
	Dwarf_Attribute operand;
	Dwarf_Block block;
	switch (operation.atom) {
	case DW_OP_bra:
	case DW_OP_skip:
		operation.first = find_destination(all, count, raw);
		return operation;
	case DW_OP_entry_value:
		operation.first = dwarf_getlocation_attr(attribute, raw, &operand) == 0
					  ? fs_dwarf_register(&operand)
					  : UINT64_MAX;
		return operation;
	case DW_OP_addrx:
		operation.atom = dwarf_getlocation_attr(attribute, raw, &operand) == 0 &&
						 dwarf_formaddr(&operand, &operation.first) == 0
					 ? DW_OP_addr
					 : 0;
		return operation;
	case DW_OP_const_type:
	case DW_OP_implicit_value:
		if (dwarf_getlocation_attr(attribute, raw, &operand) != 0 ||
		    dwarf_formblock(&operand, &block) != 0)
			return (struct fs_operation){ 0 };
		return (struct fs_operation){ operation.atom, block.length, 0, block.data };
	default:
		return operation;
	}
}

struct fs_error *fs_dwarf_location(struct fs_arena *arena, Dwarf_Attribute *attribute, uint64_t address,
				   struct fs_location *ret)
{
	Dwarf_Op *raw = NULL;
	size_t count = 0;
	int found = attribute ? dwarf_getlocation_addr(attribute, address, &raw, &count, 1) : 0;
	*ret = found < 0 || count > FS_OPERATIONS_MAX ? invalid : (struct fs_location){ 0 };
	if (found <= 0 || ret->count)
		return NULL;
	struct fs_operation *operations;
	FS_NEED(FS_ARENA_NEW(arena, operations, count));
	for (size_t i = 0; i < count; i++)
		operations[i] = decode(attribute, raw, count, &raw[i]);
	*ret = (struct fs_location){ operations, count };
	return NULL;
}

struct fs_error *fs_dwarf_constant(struct fs_arena *arena, Dwarf_Attribute *attribute,
				   struct fs_location *ret)
{
	*ret = attribute ? invalid : (struct fs_location){ 0 };
	Dwarf_Block block;
	uint64_t number[FS_SCALAR_MAX / sizeof(uint64_t)] = { 0 };
	unsigned form = dwarf_whatform(attribute);
	struct fs_operation literal = { .atom = DW_OP_implicit_value };
	if (dwarf_formblock(attribute, &block) == 0) {
		literal.first = block.length;
		literal.bytes = block.data;
	} else if (dwarf_formudata(attribute, number) == 0) {
		bool is_negative =
			(form == DW_FORM_sdata || form == DW_FORM_implicit_const) && (int64_t)number[0] < 0;
		number[1] = is_negative ? UINT64_MAX : 0;
		literal.first = sizeof number;
		FS_NEED(literal.bytes = fs_arena_copy(arena, number, sizeof number));
	} else {
		return NULL;
	}
	FS_NEED(ret->operations = fs_arena_copy(arena, &literal, sizeof literal));
	return NULL;
}
