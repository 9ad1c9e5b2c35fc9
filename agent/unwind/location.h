/* The bytes of a variable in one frame, from its DWARF location. It uses only registers that are known. */
#pragma once

#include "agent/target/memory.h"
#include "agent/target/registers.h"
#include "common/elf/variables.h"

enum fs_finding {
	FS_FOUND,
	FS_OPTIMISED_OUT, /* it is nowhere, or in a register that a callee was free to overwrite */
	FS_UNREADABLE,	  /* it is in memory that is not there */
	FS_UNRECORDED,	  /* it is in a register that was not copied */
	FS_NOT_UNDERSTOOD,
};

struct fs_frame_state {
	const struct fs_memory *memory;
	struct fs_registers registers;
	bool is_interrupted;	  /* it is not in a call, so every register is its own */
	struct fs_region vectors; /* see struct fs_core_thread */
	bool has_cfa;
	uint64_t cfa, bias;
	struct fs_location frame_base;
	/* What a register, as DWARF numbers it, held when the function was entered. False if that is not
	 * certain. */
	bool (*find_entry_value)(const struct fs_frame_state *frame, uint64_t number, uint64_t *ret);
};

/* Reads `size` bytes from `offset` within the variable. */
enum fs_finding fs_location_read(const struct fs_frame_state *frame, const struct fs_location *location,
				 uint64_t offset, void *out, size_t size);
/* The result of an expression that gives a value, and not a place. */
enum fs_finding fs_location_evaluate(const struct fs_frame_state *frame, const struct fs_location *expression,
				     uint64_t *ret);
