/* The calls that wait for one service's threads: which may join, and which runs next. Not thread-safe. */
#pragma once

#include <sys/queue.h>

#include "proto/rpc/service.h"

enum {
	FS_PRIORITY_COUNT = 3
};

/* A call's place. Set the first three fields. */
struct fs_queued {
	Fs__Priority priority; /* valid */
	bool is_large;	       /* to decode */
	bool is_resumed;       /* it was parked, so it has had its place */

	size_t held;
	STAILQ_ENTRY(fs_queued) next;
};

struct fs_queue {
	const struct fs_rpc_service *service;
	STAILQ_HEAD(, fs_queued) lists[FS_PRIORITY_COUNT];
	unsigned waiting[FS_PRIORITY_COUNT]; /* without those that were parked */
	unsigned running_backlog, running_large;
	size_t bytes;
};

void fs_queue_init(struct fs_queue *queue, const struct fs_rpc_service *service);
/* How many calls can wait or run at once, without those that are parked. */
size_t fs_queue_capacity(const struct fs_queue *queue);
/* Counts the call's memory until it is taken. FS_UNAVAILABLE: there is no room. */
FS_MUST_CHECK struct fs_error *fs_queue_hold(struct fs_queue *queue, struct fs_queued *call, size_t size);
/* After fs_queue_hold. */
void fs_queue_append(struct fs_queue *queue, struct fs_queued *call);
/* Both of those, for a new call. */
FS_MUST_CHECK struct fs_error *fs_queue_join(struct fs_queue *queue, struct fs_queued *call, size_t size);
/* NULL if none may run now. Give it to fs_queue_finish once it has run. */
struct fs_queued *fs_queue_take(struct fs_queue *queue);
void fs_queue_finish(struct fs_queue *queue, const struct fs_queued *call);
bool fs_queue_is_empty(const struct fs_queue *queue);
/* For Response.retry_after_ms. `refused` may be NULL. */
uint32_t fs_queue_pause_ms(const struct fs_queue *queue, const struct fs_queued *refused);
