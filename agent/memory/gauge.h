/* One reading of a process's memory, from /proc. The process is not stopped, and no page table is walked. */
#pragma once

#include "common/base/procfs.h"
#include "proto/memory.pb-c.h"

struct fs_gauge {
	struct fs_proc_stat stat; /* its `layout` is that of the program that was read */
	Fs__MemoryParts parts;
};

/*
 * `before` is the process's last reading, or NULL; if it has touched no page since, one file is read and not
 * three. FS_GONE: the process that has that start time has ended, is being killed, or is in an exec.
 */
FS_MUST_CHECK struct fs_error *fs_gauge_read(pid_t pid, int64_t started, const struct fs_gauge *before,
					     struct fs_gauge *ret);
