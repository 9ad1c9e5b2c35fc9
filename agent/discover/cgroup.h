/* Control groups: where they are, who is in one, and what a process's cgroup says about it. */
#pragma once

#include <limits.h>

#include "common/base/procfs.h"

enum {
	FS_CONTAINER_ID_LENGTH = 64
};

/* Clean text; empty where it does not apply. */
struct fs_cgroup_names {
	char unit[256]; /* the systemd service, without ".service" or an instance name */
	char container[FS_CONTAINER_ID_LENGTH + 1];
};

/* From the text of /proc/PID/cgroup. */
struct fs_cgroup_names fs_cgroup_parse(const char *text);

/* Writes the directory for a cgroup as a user names it: by its directory, or by its path in the unified
 * hierarchy. */
void fs_cgroup_resolve(const char *name, char directory[static PATH_MAX]);
/* Writes the directory of a process's cgroup in the unified hierarchy. False if that is the root, or not
 * mounted. */
bool fs_cgroup_of(pid_t pid, char directory[static PATH_MAX]);
/* Replaces `out` with the processes in a cgroup and in those below it, sorted. FS_GONE: no such cgroup. */
FS_MUST_CHECK struct fs_error *fs_cgroup_members(const char *directory, fs_pids *out);
bool fs_cgroup_has_member(const fs_pids *members, pid_t pid);
/* Whether the text of a /proc/PID/cgroup lies in or below a cgroup, as a user names it. */
bool fs_cgroup_holds(const char *name, const char *text, size_t size);
