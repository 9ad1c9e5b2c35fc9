/* A core file, by the kernel, gcore or ourselves: its threads, its memory, and the files that it mapped. */
#pragma once

#include "agent/target/core_bytes.h"
#include "agent/target/core_notes.h"
#include "agent/target/target.h"

#define FS_CORE_CUT_REMEDY                                                                                   \
	"take it again with ulimit -c unlimited and enough free space; under systemd, raise ProcessSizeMax " \
	"and ExternalSizeMax in coredump.conf"

/* A PT_LOAD. */
struct fs_core_segment {
	uint64_t start, size;
	uint64_t offset, dumped; /* where its first bytes are in the core, and how many there should be */
	uint32_t flags;
};

enum fs_core_trust {
	FS_CORE_NOT_CODE,    /* it is no ELF file, or the core has nothing of it */
	FS_CORE_VERIFIED,    /* by its build ID */
	FS_CORE_LOOKS_ALIKE, /* it has no build ID, but the same first page, and is older than the core */
	FS_CORE_CHANGED,     /* another file is at its path */
	FS_CORE_MISSING,
	FS_CORE_UNVERIFIABLE, /* its first page is not in the core */
};

/* One load of a file. */
struct fs_core_file {
	const char *path;  /* as it was mapped */
	const char *found; /* where it is now; NULL unless `elf` is set */
	uint64_t base;	   /* where its first page was mapped; 0 if nowhere */
	enum fs_core_trust trust;
	struct fs_elf *elf;		       /* NULL unless it is verified or looks alike */
	uint8_t build_id[FS_ELF_BUILD_ID_MAX]; /* as the core has it */
	size_t build_id_size;
	bool is_executable;
};

/* An entry of NT_FILE. */
struct fs_core_mapping {
	uint64_t start, end, offset;
	struct fs_core_file *file;
};

/* Read-only outside core.c and core_files.c. Not thread-safe. */
struct fs_core {
	struct fs_core_bytes *bytes;
	uint64_t whole_size;			   /* more than that of the bytes if the core is cut short */
	bool lacks_notes;			   /* the cut took some, and so maybe threads */
	struct fs_core_notes notes;		   /* with at least one thread */
	FS_ARRAY(struct fs_core_segment) segments; /* by start */
	FS_ARRAY(struct fs_core_mapping) mappings; /* likewise */
	FS_ARRAY(struct fs_core_file *) files;
	struct fs_arena arena;
};

struct fs_core_options {
	int cancel;		/* as for fs_core_bytes_open */
				/* Where a mapped file may be if it is no longer at its path. */
	const char *executable; /* "" if not known */
	const char *const *debug_dirs;
	size_t debug_dir_count;
};

/* As fs_core_bytes_open, and FS_MALFORMED: not a core, or cut before its first thread. */
FS_MUST_CHECK struct fs_error *fs_core_open(const char *path, const struct fs_core_options *options,
					    struct fs_core **ret);
void fs_core_close(struct fs_core *core); /* accepts NULL */
FS_DEFINE_CLEANUP(core, fs_core_close)

/* What was dumped; and from the trusted files, the pages that were left out because they have them. */
struct fs_memory fs_core_memory(const struct fs_core *core);
/* Each gives NULL if none holds the address. */
const struct fs_core_segment *fs_core_segment_at(const struct fs_core *core, uint64_t address);
const struct fs_core_mapping *fs_core_mapping_at(const struct fs_core *core, uint64_t address);

/* Fills `mappings` and `files`, as the last step of fs_core_open. */
FS_MUST_CHECK struct fs_error *fs_core_find_files(struct fs_core *core,
						  const struct fs_core_options *options);
/* Maps the core's code into an empty target. A file that is not trusted gives its name and nothing else. */
FS_MUST_CHECK struct fs_error *fs_core_load_target(const struct fs_core *core, struct fs_modules *modules,
						   struct fs_target *target);
