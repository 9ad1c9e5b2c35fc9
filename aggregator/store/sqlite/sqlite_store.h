/* The default store: one SQLite file in the data directory. */
#pragma once

#include "aggregator/store/store.h"

#define FS_SQLITE_FILE "fleetstack.db"

extern const struct fs_store_ops fs_sqlite_store;
