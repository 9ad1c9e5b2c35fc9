#include "common/elf/dwarf_exits.h"

#include <dwarf.h>

enum {
	STEPS_MAX = 1 << 18
};

static bool has_either(Dwarf_Die *die, unsigned standard, unsigned gnu)
{
	return dwarf_hasattr(die, standard) || dwarf_hasattr(die, gnu);
}

static bool address_of(Dwarf_Die *die, unsigned attribute, uint64_t *ret)
{
	Dwarf_Attribute value;
	return dwarf_formaddr(dwarf_attr(die, attribute, &value), ret) == 0;
}

static bool add_exit(Dwarf_Die *call, struct fs_source_function *function)
{
	struct fs_source_exit jump = { .is_direct =
					       has_either(call, DW_AT_call_origin, DW_AT_abstract_origin) };
	jump.is_start = !address_of(call, DW_AT_call_return_pc, &jump.address) &&
			!address_of(call, DW_AT_low_pc, &jump.address);
	if (function->exit_count == FS_EXITS_MAX ||
	    (jump.is_start && !address_of(call, DW_AT_call_pc, &jump.address)))
		return false;
	function->exits[function->exit_count++] = jump;
	return true;
}

/* False if some may be missing. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by FS_INLINING_MAX
static bool add_exits(Dwarf_Die *scope, unsigned depth, size_t *steps, struct fs_source_function *function)
{
	Dwarf_Die die;
	int more = dwarf_child(scope, &die);
	for (; more == 0 && ++*steps < STEPS_MAX; more = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		bool is_scope = tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine;
		if (is_scope && (depth == FS_INLINING_MAX || !add_exits(&die, depth + 1, steps, function)))
			return false;
		if (has_either(&die, DW_AT_call_tail_call, DW_AT_GNU_tail_call) && !add_exit(&die, function))
			return false;
	}
	return more > 0;
}

void fs_dwarf_exits(Dwarf_Die *function, struct fs_source_function *ret)
{
	size_t steps = 0;
	*ret = (struct fs_source_function){ .id = dwarf_dieoffset(function) };
	bool lists_all = has_either(function, DW_AT_call_all_calls, DW_AT_GNU_all_call_sites) ||
			 has_either(function, DW_AT_call_all_tail_calls, DW_AT_GNU_all_tail_call_sites);
	ret->is_complete = lists_all && add_exits(function, 0, &steps, ret);
}
