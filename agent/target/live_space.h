/*
 * The space of a live process. A JIT compiler may keep its code and tables in a file in memory. That file is
 * held open, so that the process's last samples can be named after its end.
 */
#pragma once

#include "agent/target/space.h"

/* Zeroed, it is closed. It must not move while it is open. */
struct fs_live_space {
	struct fs_space space;

	/* The rest is private. */
	pid_t pid;
	bool is_claimed, is_stale;
	int proc, root, memory, shared;
	uint64_t shared_inode;
	int64_t shared_blocks, listed;
	struct fs_buffer maps, command_line;
	fs_proc_mappings mappings;
};

/* Does nothing if it is open. `pid` is 0 if the process has ended. */
void fs_live_space_open(struct fs_live_space *live, pid_t pid);
/* Call now and then: follows the growth of the file in memory. */
void fs_live_space_tend(struct fs_live_space *live);
/* Whether it was claimed, and the process has since ended or run another program. */
bool fs_live_space_is_gone(const struct fs_live_space *live);
/* Whether that is so, or its mappings could not be listed at the last try. */
bool fs_live_space_is_stale(const struct fs_live_space *live);
void fs_live_space_close(struct fs_live_space *live);
