/* The linker's call stubs. They have no symbols, and those of lld have no unwind information either. */
#pragma once

#include "common/elf/symbols.h"

struct fs_plt_stub {
	uint64_t start;
	uint64_t slot; /* the GOT entry that it jumps through; 0 for the part that calls the dynamic linker */
	unsigned pushed; /* bytes on the stack above the return address, just before `address` executes */
};

/* Decodes the stub's instructions. False if `address` is not in one, or they are of an unknown kind. */
bool fs_plt_find(const struct fs_elf *elf, uint64_t address, struct fs_plt_stub *ret);
/* Replaces `out` with the raw name of the function that the stub leads to, or with nothing. */
void fs_plt_target(const struct fs_elf *elf, const struct fs_symbols *symbols, const struct fs_plt_stub *stub,
		   struct fs_buffer *out);
