/* `fleetstack-aggregator migrate`. */
#pragma once

#include "aggregator/store/settings.h"

#define FS_MIGRATE_COMMAND "migrate"

/* Copies the data directory `from` into the cluster, and prints how far it is. */
FS_MUST_CHECK struct fs_error *fs_migrate(const char *from, const struct fs_store_settings *cluster);
