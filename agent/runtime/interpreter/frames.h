/*
 * The sites of interpreted code. One bounded cache serves all processes, as a server may have hundreds of
 * workers. Not thread-safe.
 */
#pragma once

#include "agent/unwind/walker.h"

/* What tells one place in interpreted code from all others. Unused words are 0. */
struct fs_script_key {
	uint64_t process; /* from fs_script_new_process */
	uint64_t words[7];
};

/* The strings may hold any bytes. */
struct fs_script_place {
	const char *runtime, *function, *file;
	uint32_t line; /* 0 if unknown */
};

/* A number that no other process gets. */
uint64_t fs_script_new_process(void);
/* Call before a walk's first look-up. Sites last until the next call. */
void fs_script_cache_trim(void);
/* NULL if it has not been added. */
const struct fs_site *fs_script_find(const struct fs_script_key *key);
/* `place` is NULL for a place that is known to have no frame; *ret is then a site without one. */
FS_MUST_CHECK struct fs_error *fs_script_add(const struct fs_script_key *key,
					     const struct fs_script_place *place, const struct fs_site **ret);
/* One that is in no cache, and lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_script_site(struct fs_arena *arena, const struct fs_script_place *place,
					      uint32_t flags, const struct fs_site **ret);
/* Stands where a frame is known to have been, but its name has been freed since. */
FS_MUST_CHECK struct fs_error *fs_script_unread(const char *runtime, const struct fs_site **ret);

/* Flags the steps that `is_machinery` picks, on copies that live in `arena`. Short of memory, it flags fewer.
 */
void fs_script_mark_machinery(struct fs_walk *walk, struct fs_arena *arena, const void *state,
			      bool (*is_machinery)(const void *state, const struct fs_site *site));
