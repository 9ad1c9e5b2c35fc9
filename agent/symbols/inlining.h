/*
 * Inlined functions and lines in profiles. A file's DWARF is read once the file has used enough CPU time to
 * be worth that, by a helper, one file at a time. Nothing waits for it: until then, stacks lack them. One
 * thread only.
 */
#pragma once

#include "agent/unwind/trail.h"
#include "common/base/helper.h"

/* Set the first two, and zero the rest. */
struct fs_inlining {
	uint64_t dwarf_bytes_max; /* for one file; 0 reads none */
	const char *scratch_dir;

	struct fs_helper helper;
	struct fs_module *module; /* a reference to the one that is being read, or NULL */
	int table;
	uint64_t samples;
	char problem[FS_ERROR_TEXT_MAX]; /* why the first file that has no table has none; or "" */
};

/* Credits each file in the walk with `cpu_time`, and gives each step the frames inlined there. */
FS_MUST_CHECK struct fs_error *fs_inlining_apply(struct fs_inlining *inlining, struct fs_walk *walk,
						 int64_t cpu_time);
/* Only the first, for a sample that needs no walk. */
void fs_inlining_credit(struct fs_inlining *inlining, const struct fs_trail *trail, int64_t cpu_time);
/* For the stack that fs_walk_fold gave. A cycle gets none, as its rounds may differ in their lines. */
void fs_inlining_add_lines(const struct fs_walk *walk, struct fs_stack *stack);
/* Takes the helper's table, if it is ready. Call it now and then. */
void fs_inlining_turn(struct fs_inlining *inlining);
void fs_inlining_fini(struct fs_inlining *inlining);
