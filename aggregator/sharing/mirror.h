/*
 * The symbols of a cluster. The store has them, and each aggregator's library is a whole copy, which is
 * checked before it is used. Thread-safe. Those that take a mirror do nothing for NULL, which is that of a
 * single aggregator.
 */
#pragma once

#include "aggregator/store/store.h"
#include "aggregator/symbols/library.h"

/* In the data directory, round the library's folder. */
#define FS_MIRROR_FOLDER "cache"
/* Hold this cluster lock to publish, promote or fetch what is staged. */
#define FS_ADOPTION_LOCK "adoption"

/* Sets library->mirror if the store has peers. Borrows both. */
FS_MUST_CHECK struct fs_error *fs_mirror_open(struct fs_store *store, struct fs_library *library,
					      struct fs_mirror **ret);
void fs_mirror_close(struct fs_mirror *mirror);
FS_DEFINE_CLEANUP(mirror, fs_mirror_close)

/* Makes the library equal to the cluster's. One short question if it is. */
FS_MUST_CHECK struct fs_error *fs_mirror_catch_up(struct fs_mirror *mirror);
/* Copies a file of the library to the store. */
FS_MUST_CHECK struct fs_error *fs_mirror_publish(struct fs_mirror *mirror, const struct fs_build *build,
						 enum fs_library_file kind);
/* Likewise from a library that is no mirror's copy, unless the cluster has that file. Changes nothing in it.
 */
FS_MUST_CHECK struct fs_error *fs_mirror_import(struct fs_mirror *mirror, const struct fs_build *build,
						enum fs_library_file kind);
/* Has every aggregator use what was published as FS_STAGED. */
FS_MUST_CHECK struct fs_error *fs_mirror_promote(struct fs_mirror *mirror, const struct fs_build *build);
/* Whether some build is staged: its aggregator is at work on it, or has died. */
FS_MUST_CHECK struct fs_error *fs_mirror_has_staged(struct fs_mirror *mirror, bool *ret);
/* Makes the library's FS_STAGED files those of the cluster. */
FS_MUST_CHECK struct fs_error *fs_mirror_fetch_staged(struct fs_mirror *mirror);
