/* A dead process as it was captured, in the form that the unwinder reads. */
#pragma once

#include "agent/capture/writer.h"
#include "agent/runtime/runtimes.h"
#include "agent/target/core.h"
#include "common/base/map.h"

/* The descriptors that came with a capture. */
struct fs_kept_files {
	bool are_owned; /* once a plug-in has claimed the space; until then they are borrowed */
	int root;
	struct {
		uint64_t key;
		int fd;
	} all[FS_DESCRIPTORS_MAX];
	size_t count;
};

struct fs_taken_chain {
	const uint64_t *words; /* borrowed */
	size_t count;
};

/* Zeroed, it is empty. It must not move. */
struct fs_remains {
	struct fs_capture_process process;
	FS_ARRAY(struct fs_capture_thread) threads; /* at least one; the offending one first */
	fs_proc_mappings mappings;
	struct fs_region cgroup;      /* text; its address means nothing */
	struct fs_region placement;   /* a struct fs_placement, or empty */
	struct fs_region stderr_tail; /* its address is its offset in the file */
	bool lacks_source;	      /* the caller sets it if debug information had to be left unread */
	struct fs_target target;
	struct fs_runtimes runtimes;

	FS_ARRAY(struct fs_region) memory; /* by address, not overlapping */
	struct fs_region capture;
	struct fs_buffer maps_text;
	struct fs_space space; /* of a capture or a core */
	struct fs_region command_line;
	struct fs_kept_files files;
	struct fs_map chains; /* of a snapshot, which has no space: thread ID to struct fs_taken_chain */
	struct fs_core *core; /* NULL unless they are those of a core file, which then has the memory */
};

/* `files` may be closed afterwards. FS_MALFORMED: the capture is incomplete. */
FS_MUST_CHECK struct fs_error *fs_remains_open(struct fs_remains *remains, const struct fs_descriptors *files,
					       struct fs_modules *modules);
/* Fails as fs_core_open does. Close the remains after a failure too. */
FS_MUST_CHECK struct fs_error *fs_remains_open_core(struct fs_remains *remains, const char *path,
						    const struct fs_core_options *options,
						    struct fs_modules *modules);
void fs_remains_close(struct fs_remains *remains);
#define fs_cleanup_remains fs_remains_close
/* As in struct fs_space; the context is the remains. */
const fs_proc_mappings *fs_remains_list(void *context, int64_t since);
/* Borrows from the remains. */
struct fs_memory fs_remains_memory(const struct fs_remains *remains);
/* The thread must have registers. `fault` is the signal that it died of, or NULL. */
FS_MUST_CHECK struct fs_error *fs_remains_walk(struct fs_remains *remains,
					       const struct fs_capture_thread *thread,
					       const struct fs_capture_signal *fault, struct fs_walk *walk);
/* As fs_remains_walk, for only the innermost `depth` frames. */
FS_MUST_CHECK struct fs_error *fs_remains_walk_some(struct fs_remains *remains,
						    const struct fs_capture_thread *thread, size_t depth,
						    struct fs_walk *walk);
