/* What installing the core handler leaves on the host, for the handler, the agent and the removal to read. */
#pragma once

#include "agent/core/pattern.h"

#define FS_CORE_RECORD_DIR "/etc/fleetstack"
#define FS_CORE_RECORD_FILE "core-handler.json"
#define FS_CORE_RECORD_PATH FS_CORE_RECORD_DIR "/" FS_CORE_RECORD_FILE

/* In the order in which they are set: the kernel warns if fs.suid_dumpable is 2 while the pattern is
 * relative. */
enum fs_sysctl {
	FS_PIPE_LIMIT,
	FS_CORE_PATTERN,
	FS_SUID_DUMPABLE,
	FS_SYSCTL_COUNT
};

/* As in "kernel.core_pattern". */
extern const char *const fs_sysctl_names[FS_SYSCTL_COUNT];

/* The value lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_sysctl_read(struct fs_arena *arena, const char *name, const char **ret);
/* Fails unless the value then reads back. */
FS_MUST_CHECK struct fs_error *fs_sysctl_write(const char *name, const char *value);

/* The values live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_sysctls_read(struct fs_arena *arena,
					       const char *values[static FS_SYSCTL_COUNT]);
/* With our pattern in place: why the handler captures nothing under these values; else NULL. */
const char *fs_core_handler_fault(const char *const values[static FS_SYSCTL_COUNT]);

struct fs_core_record {
	const char *state_dir;
	const char *previous[FS_SYSCTL_COUNT], *installed[FS_SYSCTL_COUNT];
	const char *boot_id; /* and the time on that boot's clock, of the first installation */
	int64_t time;
};

/* The strings live in `arena`. FS_GONE: the handler is not installed. */
FS_MUST_CHECK struct fs_error *fs_core_record_load(struct fs_arena *arena, struct fs_core_record *ret);
FS_MUST_CHECK struct fs_error *fs_core_record_save(const struct fs_core_record *record);

/* What the handler does for one agent just now. */
struct fs_core_coverage {
	bool reports_here; /* it is in place, and files its reports in this agent's state directory */
	/* A process that dropped its privileges before then, on the boot clock, dumps no core. May be
	 * FS_NEVER. */
	int64_t covers_protected_since;
};

struct fs_core_coverage fs_core_coverage(const char *state_dir);
