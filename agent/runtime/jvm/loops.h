/*
 * Compiled code polls for safepoints once in each loop, and the compiler records there which inlined method
 * has the loop. So that record also places the instructions that go round with the poll.
 */
#pragma once

#include "agent/target/memory.h"

struct fs_jvm_body {
	const struct fs_memory *memory;
	uint64_t start, end;	/* of the code */
	const int32_t *records; /* offsets from the start, in order */
	size_t record_count;
};

/* The record of a poll that leads to `address` and back, past no other record; `record_count` if none does.
 */
size_t fs_jvm_find_loop(const struct fs_jvm_body *body, uint64_t address);
