/* The thread that looks for agents which have fallen silent, and raises their alerts. */
#pragma once

#include "aggregator/alert/dispatcher.h"

struct fs_silence;

/* Call once agents can connect. Borrows its arguments. *ret is NULL if the rules want no such alerts. */
FS_MUST_CHECK struct fs_error *fs_silence_start(struct fs_store *store, struct fs_dispatcher *dispatcher,
						struct fs_silence **ret);
void fs_silence_stop(struct fs_silence *silence); /* accepts NULL */
FS_DEFINE_CLEANUP(silence, fs_silence_stop)
