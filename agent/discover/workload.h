/* The service, release and labels under which a process's data is filed. */
#pragma once

#include "agent/discover/cgroup.h"
#include "agent/discover/placement.h"
#include "agent/runtime/runtime.h"
#include "proto/labels.h"

/* What the operator set. It wins over anything that is found out. */
struct fs_naming {
	const char *service, *release; /* may be NULL */
	struct fs_strings labels;      /* checked KEY=VALUE texts */
};

/* A plain value. With one fs_naming, equal hashes mean equal workloads. */
struct fs_workload {
	struct fs_hash hash;
	char service[FS_NAME_MAX + 1];
	char release[FS_NAME_MAX + 1];
	struct fs_found_labels labels;
};

void fs_workload_identify(const struct fs_naming *naming, const struct fs_placement *placement,
			  const struct fs_application *application, struct fs_workload *ret);
/* The message lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_workload_encode(struct fs_arena *arena, const struct fs_naming *naming,
						  const struct fs_workload *workload, Fs__Workload **ret);
