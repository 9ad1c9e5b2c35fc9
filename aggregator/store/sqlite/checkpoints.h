/* Moves the write-ahead log into the file, in place of SQLite's own rule. For the writer's thread. */
#pragma once

#include <stdatomic.h>

#include "aggregator/store/sqlite/database.h"

struct fs_checkpoints {
	const char *path;
	int64_t last; /* on the boot clock */
	pthread_t thread;
	bool is_loaded, has_thread;
	atomic_bool has_copied;
};

/* Borrows `writer`. */
void fs_checkpoints_start(struct fs_checkpoints *checkpoints, struct fs_db *writer);
/* Before the writer is closed. Accepts a zeroed one. */
void fs_checkpoints_stop(struct fs_checkpoints *checkpoints);
