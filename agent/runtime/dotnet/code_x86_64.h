/* What the plug-in knows of x86-64: the unwind codes of managed code, and a few instructions. */
#pragma once

#include "agent/unwind/walker.h"

enum {
	FS_GETTER_SIZE = 16,
	FS_EPILOG_SIZE_MAX = 24,
	FS_UNWIND_HEADER_SIZE = 4,
	FS_STUB_PUSHES_MAX = 2,
};

/* The address of the variable that the function at `start` only returns; 0 if it does anything else. */
uint64_t fs_code_getter_variable(const uint8_t code[static FS_GETTER_SIZE], uint64_t start);

/* The size of the unwind codes that start with this header; 0 if they are of an unknown kind. */
size_t fs_unwind_codes_size(const uint8_t header[static FS_UNWIND_HEADER_SIZE]);

/* A method's body or a funclet. */
struct fs_unwindable {
	uint64_t start, end;
	const uint8_t *codes; /* whole, by fs_unwind_codes_size */
};

/*
 * Turns the registers into the caller's, or sets the end. Epilogs have no codes, so an interrupted frame
 * needs the FS_EPILOG_SIZE_MAX bytes at its address as `code`; others give NULL.
 */
bool fs_unwind_managed(const struct fs_unwindable *part, const uint8_t *code, struct fs_stepping *stepping);
/* After the frame that the runtime forges to handle a fault: restores the stack pointer of the fault. */
void fs_unwind_fault(struct fs_registers *registers);
