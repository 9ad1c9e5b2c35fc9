/* A capture that is being written: its sections, and the descriptors that go with them. */
#pragma once

#include "agent/capture/writer.h"
#include "common/base/map.h"

struct fs_sections {
	struct fs_descriptors *files; /* the first is the capture */
	struct fs_held_process *held;
	fs_proc_mappings mappings;
	int root;	    /* borrowed from `files`; -1 if it is not there */
	struct fs_map keys; /* of the files that it has */
};

FS_MUST_CHECK struct fs_error *fs_sections_put(struct fs_sections *sections, enum fs_capture_kind kind,
					       uint64_t address, const void *data, size_t size);
/* Each leaves out what cannot be opened or finds no room: the reporter has other ways there. */
FS_MUST_CHECK struct fs_error *fs_sections_put_root(struct fs_sections *sections);
FS_MUST_CHECK struct fs_error *fs_sections_put_mapped(struct fs_sections *sections,
						      const struct fs_proc_mapping *mapping);
/* A path as fs_process_file_open takes it. */
FS_MUST_CHECK struct fs_error *fs_sections_put_path(struct fs_sections *sections, const char *path);
/* A file that is open already, to be found by `name`. Takes `fd`, which may be -1. */
FS_MUST_CHECK struct fs_error *fs_sections_put_open(struct fs_sections *sections, const char *name, int fd);
