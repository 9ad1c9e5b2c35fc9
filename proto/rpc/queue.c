#include "proto/rpc/queue.h"

#include "proto/quota.h"

/* What the calls may hold while they wait. Small ones are bounded only by their number. */
#define BYTES_MAX (256 * FS_MIB)
#define SMALL_CALL (16 * FS_KIB)

enum {
	LARGE_RUNNING_MAX = 2,
	PACE_MS = 20, /* for each call that waits */
	PAUSE_MAX_MS = 30000,
};

static const Fs__Priority order[] = { FS__PRIORITY__URGENT, FS__PRIORITY__CURRENT, FS__PRIORITY__BACKLOG };

void fs_queue_init(struct fs_queue *queue, const struct fs_rpc_service *service)
{
	*queue = (struct fs_queue){ .service = service };
	for (size_t i = 0; i < FS_PRIORITY_COUNT; i++)
		STAILQ_INIT(&queue->lists[i]);
}

size_t fs_queue_capacity(const struct fs_queue *queue)
{
	const struct fs_rpc_service *service = queue->service;
	return (size_t)service->queue_max * (service->ranks_calls ? FS_PRIORITY_COUNT : 1) + service->threads;
}

struct fs_error *fs_queue_hold(struct fs_queue *queue, struct fs_queued *call, size_t size)
{
	size_t most = call->priority == FS__PRIORITY__BACKLOG ? BYTES_MAX / 2 : BYTES_MAX;
	if (size > SMALL_CALL && queue->bytes && queue->bytes + size > most)
		return fs_quota_refuse(
			FS_QUOTA_WAITING_CALLS,
			fs_error_new(FS_UNAVAILABLE,
				     "the aggregator is busy: the calls that wait are at the limit of %zu MB",
				     most / FS_MIB));
	queue->bytes += call->held = size;
	return NULL;
}

void fs_queue_append(struct fs_queue *queue, struct fs_queued *call)
{
	STAILQ_INSERT_TAIL(&queue->lists[call->priority], call, next);
	queue->waiting[call->priority] += !call->is_resumed;
}

struct fs_error *fs_queue_join(struct fs_queue *queue, struct fs_queued *call, size_t size)
{
	unsigned waiting = queue->waiting[call->priority];
	if (waiting >= queue->service->queue_max) {
		struct fs_error *error = fs_quota_refuse(
			FS_QUOTA_WAITING_CALLS,
			fs_error_new(FS_UNAVAILABLE,
				     "the aggregator is busy: its limit of %u such calls wait already",
				     waiting));
		return queue->service->cost
			       ? fs_error_remedy(error,
						 "try again shortly, or raise the aggregator's --max-queries")
			       : error;
	}
	FS_TRY(fs_queue_hold(queue, call, size));
	fs_queue_append(queue, call);
	return NULL;
}

/* The backlog leaves half of the threads free, so that other calls find one at once. */
static bool may_run(const struct fs_queue *queue, const struct fs_queued *call)
{
	return (!call->is_large || queue->running_large < LARGE_RUNNING_MAX) &&
	       (call->priority != FS__PRIORITY__BACKLOG ||
		queue->running_backlog < (queue->service->threads + 1) / 2);
}

struct fs_queued *fs_queue_take(struct fs_queue *queue)
{
	for (size_t i = 0; i < FS_COUNT(order); i++) {
		struct fs_queued *call = STAILQ_FIRST(&queue->lists[order[i]]);
		if (!call)
			continue;
		if (!may_run(queue, call))
			return NULL;
		STAILQ_REMOVE_HEAD(&queue->lists[order[i]], next);
		queue->waiting[order[i]] -= !call->is_resumed;
		queue->bytes -= call->held;
		queue->running_backlog += order[i] == FS__PRIORITY__BACKLOG;
		queue->running_large += call->is_large;
		return call;
	}
	return NULL;
}

void fs_queue_finish(struct fs_queue *queue, const struct fs_queued *call)
{
	queue->running_backlog -= call->priority == FS__PRIORITY__BACKLOG;
	queue->running_large -= call->is_large;
}

bool fs_queue_is_empty(const struct fs_queue *queue)
{
	bool is_empty = true;
	for (size_t i = 0; i < FS_PRIORITY_COUNT; i++)
		is_empty &= STAILQ_EMPTY(&queue->lists[i]);
	return is_empty;
}

/*
 * With the square, a fleet of any size settles well before the queue is full. The threads stay busy all the
 * same, as a caller that meets a short queue comes straight back.
 */
uint32_t fs_queue_pause_ms(const struct fs_queue *queue, const struct fs_queued *refused)
{
	if (refused && refused->priority != FS__PRIORITY__BACKLOG)
		return FS_MAX(queue->waiting[refused->priority], 1) * PACE_MS;
	uint32_t waiting = 0;
	for (size_t i = 0; i < FS_PRIORITY_COUNT; i++)
		waiting += queue->waiting[i];
	waiting = FS_MAX(waiting, refused != NULL);
	return FS_MIN(waiting * PACE_MS + (queue->service->ranks_calls ? waiting * waiting : 0),
		      PAUSE_MAX_MS);
}
