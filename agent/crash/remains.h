/* A dead process as the tracer copied it, in the form that the unwinder reads. */
#pragma once

#include "agent/runtime/runtimes.h"
#include "agent/trace/capture_writer.h"

/* Zeroed, it is empty. */
struct fs_remains {
	struct fs_capture_process process;
	FS_ARRAY(struct fs_capture_thread) threads; /* at least one; the offending one first */
	FS_ARRAY(struct fs_proc_mapping) mappings;
	struct fs_region cgroup; /* text; its address means nothing */
	struct fs_target target;
	struct fs_runtimes runtimes;

	FS_ARRAY(struct fs_region) memory; /* by address, not overlapping */
	struct fs_region capture;
	struct fs_buffer maps_text;
};

/* `files` may be closed afterwards. FS_MALFORMED: the capture is incomplete. */
FS_MUST_CHECK struct fs_error *fs_remains_open(struct fs_remains *remains,
					       const struct fs_capture_files *files,
					       struct fs_modules *modules);
void fs_remains_close(struct fs_remains *remains);
#define fs_cleanup_remains fs_remains_close
/* Borrows from the remains. */
struct fs_memory fs_remains_memory(const struct fs_remains *remains);
