/* The options that make an aggregator one of a cluster. */
#pragma once

#include "aggregator/settings.h"

extern const struct fs_option fs_database_options[];

/* Checks them against each other and the rest, and that their files can be read. */
FS_MUST_CHECK struct fs_error *fs_databases_check(const struct fs_aggregator_settings *settings);
/* The cluster's store if they name one, else that of the data directory. */
FS_MUST_CHECK struct fs_error *fs_databases_open(const struct fs_store_settings *settings,
						 struct fs_store **ret);
