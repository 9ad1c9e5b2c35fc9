/* What is kept of passes at tripwires, until their process's exit tells whether one of them was its death. */
#pragma once

#include "agent/capture/writer.h"

/* With neither files nor a sample, only the fact of the pass is left. */
struct fs_deposit {
	struct fs_capture_process process; /* its `exit` tells of the pass, and `died` when that was */
	struct fs_capture_thread thread;
	bool is_doomed;
	struct fs_descriptors files; /* a capture */
	struct fs_region sample;     /* the stack; owned */
	size_t size;
};

/* Zeroed, it is empty. */
struct fs_escrow {
	FS_ARRAY(struct fs_deposit *) deposits;
};

/*
 * Takes a deposit from malloc, in place of its thread's earlier one. The least likely to be a death make
 * room: a process has at most FS_PASSES_MAX, and the memory and descriptors of all are bounded.
 */
void fs_escrow_put(struct fs_escrow *escrow, struct fs_deposit *deposit);
/* Lends those of a process, the newest first. */
size_t fs_escrow_list(const struct fs_escrow *escrow, pid_t pid,
		      struct fs_deposit *ret[static FS_PASSES_MAX]);
/* Drops those of one thread, or with 0 of all. */
void fs_escrow_drop(struct fs_escrow *escrow, pid_t pid, pid_t tid);
void fs_escrow_fini(struct fs_escrow *escrow);
