/* One process as the unwinder sees it: which code lies where. A zeroed target is empty. Not thread-safe. */
#pragma once

#include "agent/target/module.h"

struct fs_mapping {
	uint64_t start, end;
	struct fs_module *module; /* NULL for code in anonymous memory */
	bool has_bias;		  /* the module is ELF, and this is its code */
	uint64_t bias;		  /* an address here, less this, is the file's own */
	uint64_t generation;	  /* the target's, once this had been mapped */
};

struct fs_target {
	FS_ARRAY(struct fs_mapping) mappings; /* the executable ones, in order, not overlapping */
	struct fs_module *executable;	      /* NULL if unknown */
	char program[256];		      /* the executable's file name as clean text; "" if unknown */
	uint64_t generation;		      /* changes with the mappings */
};

/*
 * Records an executable mapping in place of whatever it overlaps, as no notice of an unmapping ever comes.
 * `is_executable`: this file is the process's program.
 */
FS_MUST_CHECK struct fs_error *fs_target_map(struct fs_target *target, struct fs_modules *modules,
					     const struct fs_proc_mapping *mapping,
					     const struct fs_file_source *source, bool is_executable);
/* Replaces the mappings with those that a live process has now. FS_GONE: it has ended. FS_DENIED. */
FS_MUST_CHECK struct fs_error *fs_target_load(struct fs_target *target, struct fs_modules *modules,
					      pid_t pid);
/* Replaces the mappings with the parent's, as fork does. */
FS_MUST_CHECK struct fs_error *fs_target_copy(struct fs_target *target, const struct fs_target *parent);
/* Leaves the target empty, as exec does. */
void fs_target_fini(struct fs_target *target);
#define fs_cleanup_target fs_target_fini

/* Over all of a process's mappings, from 0: a key that changes when its code does. */
uint64_t fs_target_mix(uint64_t key, const struct fs_proc_mapping *mapping);

/* NULL if no code is known at `address`. */
static inline const struct fs_mapping *fs_target_find(const struct fs_target *target, uint64_t address)
{
	const struct fs_mapping *all = target->mappings.items;
	size_t count = all ? fs_array_count_up_to(&target->mappings, address) : 0;
	return count && address < all[count - 1].end ? &all[count - 1] : NULL;
}
