/* Moves the write-ahead log into the file, in place of SQLite's own rule. For the writer's thread. */
#pragma once

#include <stdatomic.h>

#include "aggregator/store/sqlite/database.h"

struct fs_checkpoints {
	const char *path;
	sqlite3 *writer;
	int64_t last, last_write; /* on the boot clock; the second is a commit of the writer itself */
	pthread_t thread;
	bool is_loaded, has_thread;
	bool is_held_up; /* the thread has left much that a reader still needs */
	atomic_bool has_copied;
	_Atomic int64_t wants_way_until;
};

/* Borrows `writer`. */
void fs_checkpoints_start(struct fs_checkpoints *checkpoints, struct fs_db *writer);
/* For another connection, which never writes while the writer does. */
void fs_checkpoints_watch(struct fs_checkpoints *checkpoints, struct fs_db *other);
/* Whether to empty the log in one go would keep deliveries waiting: it is long, and they may come. */
bool fs_checkpoints_are_busy(const struct fs_checkpoints *checkpoints);

static inline bool fs_checkpoints_are_copying(const struct fs_checkpoints *checkpoints)
{
	return checkpoints->has_thread && !checkpoints->has_copied;
}

/* Before the writer is closed. Accepts a zeroed one. */
void fs_checkpoints_stop(struct fs_checkpoints *checkpoints);

/* These two are for any thread. Readers whose snapshots overlap would keep the log growing for ever. */
static inline bool fs_checkpoints_want_way(const struct fs_checkpoints *checkpoints, int64_t now)
{
	return now < checkpoints->wants_way_until;
}

/* For a reader that holds no snapshot: waits while that is true. */
void fs_checkpoints_give_way(const struct fs_checkpoints *checkpoints);
