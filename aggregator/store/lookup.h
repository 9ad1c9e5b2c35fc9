/* An ID as a person types it, to its signature. */
#pragma once

#include "aggregator/store/store.h"

/*
 * Takes a unique prefix of an ID or alias, in any letter case. FS_USAGE: it is not unique. FS_GONE: none
 * that the filter matches has it.
 */
FS_MUST_CHECK struct fs_error *fs_store_look_up(struct fs_store *store, const struct fs_filter *filter,
						const char *typed, struct fs_arena *arena,
						Fs__Signature **ret);
