/* Fetches the symbols that are missing from the operator's debuginfod servers. With none, it does nothing. */
#pragma once

#include "aggregator/intake/intake.h"
#include "proto/rpc/service.h"

struct fs_debuginfod;

/* Borrows `intake`. It begins with the builds in the store. */
FS_MUST_CHECK struct fs_error *fs_debuginfod_open(struct fs_intake *intake, struct fs_debuginfod **ret);
/* Stops the intake. Accepts NULL. */
void fs_debuginfod_close(struct fs_debuginfod *debuginfod);
FS_DEFINE_CLEANUP(debuginfod, fs_debuginfod_close)

/*
 * Notes the builds of a batch, which need not be valid. If a crash in it had better wait for their symbols,
 * keeps `waiter` and returns true.
 */
bool fs_debuginfod_delays(void *debuginfod, const Fs__Batch *batch, struct fs_rpc_waiter waiter);
/* Wakes the waiters. Call it every few seconds, and with `for_good` before their server closes. */
void fs_debuginfod_wake(struct fs_debuginfod *debuginfod, bool for_good);
