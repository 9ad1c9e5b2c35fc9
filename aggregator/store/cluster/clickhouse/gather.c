#include "aggregator/store/cluster/clickhouse/gather.h"

#define BYTES_MAX (64 * FS_MIB)

enum {
	ENOUGH = 100 /* with more, the threads of ingestion could all be waiting here */
};

void fs_ch_lane_init(struct fs_ch_lane *lane)
{
	*lane = (struct fs_ch_lane){ .mutex = PTHREAD_MUTEX_INITIALIZER,
				     .freed = PTHREAD_COND_INITIALIZER,
				     .filled = PTHREAD_COND_INITIALIZER };
}

static struct fs_ch_errand *take_waiting(struct fs_ch_lane *lane)
{
	struct fs_ch_errand *first = lane->first, *last = first;
	lane->waiting--;
	for (size_t size = first->size; last->next && size < BYTES_MAX; lane->waiting--) {
		last = last->next;
		size += last->size;
	}
	lane->first = fs_take(last->next);
	return first;
}

static struct fs_error *copy_error(const struct fs_error *error)
{
	char text[FS_ERROR_TEXT_MAX];
	return fs_error_new(error->code, "%s", fs_error_format(error, text));
}

static void take_turn(struct fs_ch_lane *lane, int64_t pace, fs_ch_work *work, void *context)
{
	lane->is_busy = true;
	while (lane->is_crowded && lane->waiting < ENOUGH &&
	       fs_wait_until(&lane->filled, &lane->mutex, lane->began + pace))
		continue;
	struct fs_ch_errand *first = take_waiting(lane);
	lane->began = fs_clock_boot();
	pthread_mutex_unlock(&lane->mutex);
	FS_AUTO(error) struct fs_error *error = work(context, first);
	pthread_mutex_lock(&lane->mutex);
	lane->is_crowded = first->next || lane->waiting;
	for (struct fs_ch_errand *errand = first; errand; errand = errand->next) {
		errand->error = errand->error ?: error ? copy_error(error) : NULL;
		errand->is_done = true;
	}
	lane->is_busy = false;
	pthread_cond_broadcast(&lane->freed);
}

struct fs_error *fs_ch_gather(struct fs_ch_lane *lane, int64_t pace, fs_ch_work *work, void *context,
			      struct fs_ch_errand *errand)
{
	FS_LOCK(&lane->mutex);
	*(lane->first ? &lane->last->next : &lane->first) = errand;
	lane->last = errand;
	if (++lane->waiting >= ENOUGH)
		pthread_cond_signal(&lane->filled);
	while (!errand->is_done) {
		if (lane->is_busy)
			pthread_cond_wait(&lane->freed, &lane->mutex);
		else
			take_turn(lane, pace, work, context);
	}
	return errand->error;
}
