/*
 * In a cluster, a thread that fetches others' symbols before a call needs them, finishes with those of an
 * aggregator that has died, and tells /healthz when this one cannot file crashes.
 */
#pragma once

#include "aggregator/intake/intake.h"

struct fs_catcher;

/* *ret is NULL if the store has no peers. Borrows `intake`. */
FS_MUST_CHECK struct fs_error *fs_catcher_start(struct fs_intake *intake, struct fs_catcher **ret);
void fs_catcher_stop(struct fs_catcher *catcher); /* accepts NULL */
FS_DEFINE_CLEANUP(catcher, fs_catcher_stop)
