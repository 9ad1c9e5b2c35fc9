/* Finds the method that holds an address of jitted code, by the header that the runtime puts before each. */
#pragma once

#include "agent/runtime/dotnet/assembly/precompiled.h"

struct fs_jitted {
	uint64_t body;		    /* where the method's code starts */
	uint64_t header, method;    /* the runtime's records of the code, and of the method */
	uint64_t debug_info;	    /* as il_map.h takes it */
	uint64_t start, end, codes; /* the part that holds the address, and its unwind codes */
};

/* No code lies below `floor`. False if the address is in no method, as in a stub. */
bool fs_jitted_find(const struct fs_memory *memory, uint64_t address, uint64_t floor, struct fs_jitted *ret);
/* Whether the same method still stands there, as far as two reads can tell. */
bool fs_jitted_is_in_place(const struct fs_memory *memory, const struct fs_jitted *jitted);
