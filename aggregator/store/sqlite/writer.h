/*
 * The one connection that writes. Deliveries that arrive while it is busy share its next transaction, and so
 * one sync of the disk. Thread-safe.
 */
#pragma once

#include <sys/queue.h>

#include "aggregator/store/sqlite/checkpoints.h"
#include "aggregator/store/sqlite/tables.h"

struct fs_writer {
	pthread_mutex_t mutex; /* held for each use of `db` */
	struct fs_db *db;
	struct fs_checkpoints checkpoints;

	pthread_mutex_t line_mutex; /* guards all below */
	STAILQ_HEAD(fs_waiting_puts, fs_waiting_put) line;
	bool has_leader;
};

/* Close it also after a failure. */
FS_MUST_CHECK struct fs_error *fs_writer_open(struct fs_writer *writer, const char *path);
void fs_writer_close(struct fs_writer *writer);
/* As `put` in store.h. A delivery that fails takes no other with it. */
FS_MUST_CHECK struct fs_error *fs_writer_put(struct fs_writer *writer, const struct fs_delivery *delivery,
					     struct fs_receipt *receipt);
/* Of the deliveries. */
size_t fs_writer_count_waiting(struct fs_writer *writer);
/* For another connection that writes, under `mutex`: keeps the writer from remembering what it
 * deletes, and gives it the writer's checkpoints. */
void fs_writer_watch(struct fs_writer *writer, struct fs_db *other);
