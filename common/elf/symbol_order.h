/* A function as symbols.c holds it, and their order. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct fs_symbol {
	uint64_t address;
	uint32_t size : 29, source : 2, local : 1; /* a lower source is preferred */
	uint32_t name;
};

/*
 * By address. Among aliases the preferred ones come last, which is where a search lands. Samples wait while a
 * table is sorted, so this takes linear time, and no second copy of the table.
 */
void fs_symbols_sort(struct fs_symbol *symbols, size_t count);
