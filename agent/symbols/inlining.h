/*
 * Inlined functions in profiles. A file's DWARF is read once the file has used enough CPU time to be worth
 * that, by a helper, one file at a time. Nothing waits for it: until then, stacks lack that file's inlined
 * frames. One thread only.
 */
#pragma once

#include "agent/unwind/walker.h"
#include "common/base/helper.h"

/* Set the first two, and zero the rest. */
struct fs_inlining {
	uint64_t dwarf_bytes_max; /* for one file; 0 reads none */
	const char *scratch_dir;

	struct fs_helper helper;
	struct fs_module *module; /* a reference to the one that is being read, or NULL */
	int table;
	char problem[FS_ERROR_TEXT_MAX]; /* why the latest file that has no table has none; or "" */
};

/* Credits the walk's innermost file with `cpu_time`, and gives each step the frames inlined there. */
FS_MUST_CHECK struct fs_error *fs_inlining_apply(struct fs_inlining *inlining, struct fs_walk *walk,
						 int64_t cpu_time);
/* Takes the helper's table, if it is ready. Call it now and then. */
void fs_inlining_turn(struct fs_inlining *inlining);
void fs_inlining_fini(struct fs_inlining *inlining);
