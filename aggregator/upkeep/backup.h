/* A copy of the data directory, made beside an aggregator that may be running. */
#pragma once

#include "aggregator/store/store.h"

#define FS_BACKUP_COMMAND "backup"

/*
 * Makes the new directory `destination`, which is itself a data directory and private to the caller. It
 * appears whole and durable, or not at all. For a program with one thread.
 */
FS_MUST_CHECK struct fs_error *fs_backup(const struct fs_store_ops *ops, const char *data_dir,
					 const char *destination);
