/* Telling whether a signal is what a catch waits for, and copying the process at a hit. */
#pragma once

#include "agent/trace/hold.h"
#include "agent/trace/throws.h"
#include "common/base/packet.h"

/* Zeroed, it is empty. */
struct fs_hit {
	struct fs_catch_news news;
	fs_hold hold;		     /* the threads, which the tracer's loop resumes unless they are paused */
	struct fs_descriptors files; /* to go with the news */
};
void fs_cleanup_hit(struct fs_hit *hit);

/* The thread has stopped for the signal. */
bool fs_hit_is_wished(const struct fs_family *family, struct fs_relative_thread *thread,
		      const siginfo_t *signal);
/* Stops the thread's process and copies it, as fs_capture_write does. One of `signal` and `thrown` is NULL.
 */
FS_MUST_CHECK struct fs_error *fs_hit_take(struct fs_hit *hit, const struct fs_relative_thread *thread,
					   const siginfo_t *signal, const struct fs_throw *thrown,
					   size_t budget, bool for_stranger);
