/* Why something cannot be seen, and the fix. Nothing is changed on the host. */
#pragma once

#include "agent/inspect/inspection.h"
#include "proto/checkup.h"

FS_MUST_CHECK struct fs_error *fs_inspect_checkup(struct fs_inspection *inspection);

/* The rest is private to this folder. host.c: */
void fs_checkup_host(struct fs_checks *checks, const char *state_dir);
/* Each tries it as the agent would. */
FS_MUST_CHECK struct fs_error *fs_checkup_try_bpf(void);
/* FS_GONE if it is not installed. The directory lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_checkup_find_core_handler(struct fs_arena *arena,
							    const char **ret_state_dir);

/* spool.c */
void fs_checkup_spool(struct fs_checks *checks, const char *state_dir);

/* process.c */
FS_MUST_CHECK struct fs_error *fs_checkup_process(struct fs_inspection *inspection, struct fs_checks *checks,
						  Fs__Checkup *checkup);
