/* The memory limit that binds a process, in either version of cgroups. */
#pragma once

#include <limits.h>

#include "common/base/map.h"
#include "common/base/procfs.h"
#include "proto/memory.pb-c.h"

/* Where a hierarchy is mounted, and which of its cgroups lies there. Empty if it is not. */
struct fs_cgroup_mount {
	char directory[256], root[256];
};

/* Remembers what it has read, as many processes share a cgroup. Zeroed, it is ready for use. */
struct fs_limits {
	bool has_mounts;
	struct fs_cgroup_mount legacy, unified;
	struct fs_map by_directory;
};

/* Takes the mounts from the text of a mountinfo file, which it changes. Else the agent's own are used. */
void fs_limits_set_mounts(struct fs_limits *limits, char *mountinfo);
/*
 * For the text of a /proc/PID/cgroup, which it changes. What was read within `age_max` of `now` will do.
 * False if the cgroup is out of sight, as from another cgroup namespace.
 */
bool fs_limits_find(struct fs_limits *limits, char *cgroups, int64_t now, int64_t age_max,
		    Fs__MemoryLimit *ret);
/* Forgets what was read before `time`. */
void fs_limits_expire(struct fs_limits *limits, int64_t time);
void fs_limits_fini(struct fs_limits *limits);
