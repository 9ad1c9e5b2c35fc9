/* Does the errands of many threads in one go: whoever finds the lane free takes all that wait there. */
#pragma once

#include "common/base/clock.h"

/* The first member of what a thread wants done. Set `size`, and zero the rest. */
struct fs_ch_errand {
	size_t size; /* in bytes, which bound one go */
	struct fs_ch_errand *next;
	struct fs_error *error; /* the work may set it, to fail this one alone */
	bool is_done;
};

/* Its error fails all of them. */
typedef struct fs_error *fs_ch_work(void *context, struct fs_ch_errand *first);

struct fs_ch_lane {
	pthread_mutex_t mutex;
	pthread_cond_t freed, filled;
	struct fs_ch_errand *first, *last;
	size_t waiting;
	bool is_busy, is_crowded;
	int64_t began; /* the last go */
};

void fs_ch_lane_init(struct fs_ch_lane *lane);
/* While threads meet in the lane, a go begins `pace` after the last one, or when enough of them wait. */
FS_MUST_CHECK struct fs_error *fs_ch_gather(struct fs_ch_lane *lane, int64_t pace, fs_ch_work *work,
					    void *context, struct fs_ch_errand *errand);
