/* Which plug-ins may know deaths of a program that are an exit status. Each file is examined once. */
#pragma once

#include "agent/runtime/runtimes.h"
#include "common/base/map.h"

struct fs_tripwires {
	const struct fs_runtime_ops *owner; /* NULL while there are none */
	struct fs_tripwire all[FS_TRIPWIRES_MAX];
	size_t count;
};

struct fs_program {
	uint32_t candidates;	       /* bit N: the plug-in at that position of the table */
	struct fs_tripwires tripwires; /* those that were found at an exec, counted from the entry */
};

/* Zeroed, it is empty. */
struct fs_programs {
	struct fs_map by_file;
};

/* What that thread runs; it lasts until the next call. NULL if that cannot be told. */
struct fs_program *fs_programs_get(struct fs_programs *programs, pid_t tid);
/* The candidates for the sake of the libraries that the thread has mapped. */
uint32_t fs_programs_find_by_libraries(pid_t tid);
void fs_programs_fini(struct fs_programs *programs);
