/* Runs instructions on terms instead of numbers, as far as they move words between registers and the stack.
 */
#pragma once

#include "agent/runtime/perfmap/way_out_x86_64.h"

enum {
	FS_MACHINE_STORES_MAX = 24
};

struct fs_machine {
	struct fs_term registers[FS_X86_REGISTERS];
	struct fs_store {
		struct fs_term address, value;
	} stores[FS_MACHINE_STORES_MAX];
	size_t store_count;
	uint8_t last_base; /* of a stack pointer that cannot be told from the frame's registers */
	bool is_lost;	   /* it has forgotten a store that may matter */
};

void fs_machine_init(struct fs_machine *machine);
/* For anything but a jump, a call or a return. */
void fs_machine_run(struct fs_machine *machine, const struct fs_x86_instruction *instruction);
/* Bit N: register N is unknown from here on. */
void fs_machine_clobber(struct fs_machine *machine, unsigned registers);
/* The word `offset` bytes above the address `base`. */
struct fs_term fs_machine_load(const struct fs_machine *machine, struct fs_term base, int64_t offset);
struct fs_term fs_term_add(struct fs_term term, int64_t offset);

static inline bool fs_term_equal(struct fs_term a, struct fs_term b)
{
	return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}
