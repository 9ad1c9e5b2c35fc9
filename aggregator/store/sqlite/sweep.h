/* SQLite's own part of retention. Each section names the file that owns it. */
#pragma once

#include "aggregator/store/sql/sweep.h"
#include "aggregator/store/sqlite/tables.h"

/* sweep.c */
/* Opens `db`. */
FS_MUST_CHECK struct fs_error *fs_sweep_connect(struct fs_sweep *sweep, const char *path);
/* As `expire` in store.h. Runs its own transaction, while nobody else writes. */
FS_MUST_CHECK struct fs_error *fs_sqlite_expire(struct fs_sweep *sweep, const struct fs_retention *retention,
						const Fs__Clocks *now, struct fs_expiry *ret);
void fs_sweep_fini(struct fs_sweep *sweep);
/* sweep_profiles.c */
fs_chore fs_sweep_series, fs_sweep_throws, fs_sweep_thinned;
/* sweep_unused.c: what nothing refers to any more. */
fs_chore fs_sweep_sites, fs_sweep_stacks, fs_sweep_frames, fs_sweep_sources;
