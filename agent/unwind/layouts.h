/*
 * The layout of the frame at each instruction of some 64-bit code, worked out from the code alone. Each
 * function is followed from its start along every branch. It counts only if all ways to an instruction agree,
 * and each return finds the stack as the function did.
 */
#pragma once

#include "agent/unwind/instructions.h"

enum fs_layout_kind {
	FS_LAYOUT_UNSEEN,
	FS_LAYOUT_KNOWN,
	FS_LAYOUT_ROOT, /* the code has marked itself as having no caller */
	FS_LAYOUT_LOST,
};

enum {
	FS_LAYOUT_WORD = 8,
	FS_LAYOUT_FP_DEPTH = 2 * FS_LAYOUT_WORD,
	FS_LAYOUT_SLOTS = 6,
	FS_SLOT_UNCHANGED = 0,
	FS_SLOT_LOST = UINT8_MAX,
};

struct fs_layout {
	int32_t depth; /* of the stack pointer below the CFA; 0 if it varies */
	uint8_t kind;
	bool has_fp; /* the frame pointer lies FS_LAYOUT_FP_DEPTH below the CFA */
	/* How many words below the CFA the caller's value of a register is, or one of the two above. */
	uint8_t slots[FS_LAYOUT_SLOTS];
};

/* The register that a slot is for. */
unsigned fs_layout_register(size_t slot);

/* It lasts until the next. Offsets are as the pieces have them. */
struct fs_layout_row {
	uint64_t offset;
	uint32_t function;
	struct fs_layout layout;
};

typedef FS_ARRAY(struct fs_layout_row) fs_layout_rows;

/* Fills an empty array, in order. The pieces are as for fs_flow_build. Takes linear time on any bytes. */
FS_MUST_CHECK struct fs_error *fs_layouts_find(const struct fs_code_piece *pieces, size_t piece_count,
					       fs_layout_rows *out);
