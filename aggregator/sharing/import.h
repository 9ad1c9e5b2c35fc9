/* What a single aggregator's data directory has beside its store, into a cluster. */
#pragma once

#include "aggregator/store/store.h"

/*
 * Copies the symbols of builds that the cluster lacks and the audit log, and makes the authority and the
 * first tokens the cluster's unless that has its own. Only reads the directory, and may be repeated.
 */
FS_MUST_CHECK struct fs_error *fs_sharing_import(struct fs_store *store, const char *data_dir);
