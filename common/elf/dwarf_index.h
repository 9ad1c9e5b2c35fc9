/* Which unit and which function of a file's DWARF hold an address. Zeroed, an index is empty. */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/array.h"
#include "common/base/error.h"

struct fs_dwarf_span {
	uint64_t start, end;
	Dwarf_Off die;
};

struct fs_dwarf_index {
	FS_ARRAY(struct fs_dwarf_span) spans; /* by start */
	/* A linker leaves code that it dropped at address 0, where it may overlap what is really there. */
	uint64_t dropped_end;
	size_t steps;
};

/* Each fills an empty index, in a bounded number of steps. */
FS_MUST_CHECK struct fs_error *fs_dwarf_index_units(struct fs_dwarf_index *index, Dwarf *dwarf);
/* Without `thoroughly`, it leaves out the few functions that are described within a class or a function. */
FS_MUST_CHECK struct fs_error *fs_dwarf_index_functions(struct fs_dwarf_index *index, Dwarf_Die *unit,
							bool thoroughly);
bool fs_dwarf_index_find(const struct fs_dwarf_index *index, Dwarf *dwarf, uint64_t address, Dwarf_Die *ret);
/* Leaves it empty. */
void fs_dwarf_index_fini(struct fs_dwarf_index *index);
