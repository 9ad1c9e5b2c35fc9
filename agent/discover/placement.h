/* What a process's surroundings say of it: its cgroup, its container, and its FLEETSTACK_* variables. */
#pragma once

#include "common/base/hash.h"
#include "proto/labels.h"

enum {
	FS_OWN_LABELS_MAX = 16, /* from the environment */
	FS_OWN_KEY_MAX = 63,
	FS_LABEL_BYTES_MAX = 1024, /* those and the container's, together */
};

/* KEY=VALUE texts, each with its NUL, and zeros behind them. The most telling come first. */
struct fs_found_labels {
	char texts[FS_LABEL_BYTES_MAX + 1];
};

/* A plain value of clean texts, which are empty where nothing is said. */
struct fs_placement {
	char service[FS_NAME_MAX + 1], release[FS_NAME_MAX + 1];
	struct fs_found_labels labels;
	struct fs_hash cgroup; /* of the names in it */
};

/* From the text of /proc/PID/cgroup, and from `variables` as fs_environment_read gives them. */
void fs_placement_parse(const char *cgroup, const struct fs_buffer *variables, struct fs_placement *ret);
/*
 * Brings a placement, which may be zeroed, up to date. `proc` is the directory of a thread. False in mid-exec
 * or after the end, when there are no variables: those that it has then hold for as long as its cgroup does.
 */
bool fs_placement_update(int proc, struct fs_placement *placement);
