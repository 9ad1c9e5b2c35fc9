/*
 * What a panic says, from the memory of a 64-bit thread. Rust promises no layout of these records, so each is
 * taken only if all its parts agree; what cannot be proven is left out.
 */
#pragma once

#include "agent/target/memory.h"

struct fs_rust_panic {
	char file[256];
	uint32_t line, column;
	char message[704]; /* "" if unknown */
};

/*
 * Looks for the PanicInfo that the frames above `sp` are passing along. False if there is none, or if there
 * are two that differ. Reads the message too, unless that has been moved into an exception.
 */
bool fs_rust_find_panic(const struct fs_memory *memory, uint64_t sp, struct fs_rust_panic *ret);
/* Whether the unwinder's exception at that address is a panic. */
bool fs_rust_is_exception(const struct fs_memory *memory, uint64_t exception);
/* Sets the message, if what the exception carries is text. */
void fs_rust_read_exception(const struct fs_memory *memory, uint64_t exception, struct fs_rust_panic *panic);
