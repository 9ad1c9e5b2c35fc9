/* What the two halves of lookahead.h share. */
#pragma once

#include "agent/runtime/perfmap/lookahead.h"
#include "agent/unwind/decoder_x86_64.h"

enum {
	FS_X86_WORD = 8,
	FS_X86_KEPT_BY_CALLS = 0xf038, /* rbx, rsp, rbp and r12 to r15 */
};

static inline struct fs_term fs_term_sum(unsigned base, int32_t offset)
{
	return (struct fs_term){ FS_TERM_SUM, (uint8_t)base, offset };
}

static inline struct fs_term fs_term_saved(unsigned base, int32_t offset)
{
	return (struct fs_term){ FS_TERM_SAVED, (uint8_t)base, offset };
}
