/*
 * Damage to something real that is too large to be an input: a process's memory, a Go program, an assembly.
 * A sound run notes what it reads, and an input is a few patches to those places. The reads are grouped by
 * the code that made them, so that a header which is read once is hit as often as a table of thousands.
 */
#pragma once

#include "common/base/array.h"
#include "common/base/map.h"
#include "tests/fuzz/fuzz.h"

enum {
	FUZZ_PATCHES_MAX = 12
};

/* Any bytes are one. */
struct fuzz_patch {
	uint16_t group, read, offset;
	uint8_t how, width;
	uint64_t value;
};

struct fuzz_extent {
	uint64_t address, size;
};

typedef FS_ARRAY(struct fuzz_extent) fuzz_extents;
/* Reads all `size` bytes or fails. */
typedef bool fuzz_read_fn(const void *context, uint64_t address, void *out, size_t size);

/* Set the first two fields, run once to learn, and then call fuzz_damage_plan before each further run. */
struct fuzz_damage {
	fuzz_read_fn *read;
	const void *context;

	bool has_learnt;
	FS_ARRAY(fuzz_extents) groups;
	struct fs_map by_caller;
	struct fuzz_change {
		uint64_t address, value;
		size_t width;
		bool is_unreadable;
		uint64_t hidden; /* bit N: read N does not see it, as when the process runs on */
	} changes[FUZZ_PATCHES_MAX];
	size_t change_count;
};

void fuzz_damage_plan(struct fuzz_damage *damage, const uint8_t *patches, size_t size);
/* The context is the damage. */
fuzz_read_fn fuzz_damage_read;
