/* All the registers of stopped threads, as a file in memory from which a core's notes are made. */
#pragma once

#include "agent/trace/hold.h"

/* Followed by `size` bytes, laid out for the thread's own width. A thread's NT_PRSTATUS comes first. */
struct fs_regset {
	pid_t tid;
	uint32_t type; /* of its note */
	uint32_t size;
};

/* `first` leads. Threads that have not stopped are left out. */
FS_MUST_CHECK struct fs_error *fs_regsets_write(const fs_hold *hold, pid_t first, int *ret_fd);
