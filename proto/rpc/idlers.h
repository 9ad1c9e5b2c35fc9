/*
 * Threads that wait for work. Unlike a condition variable, it wakes the one that came last. So a light load
 * stays on a few threads, and the others never fill their stacks and their caches in malloc.
 */
#pragma once

#include <pthread.h>

/* Zeroed, it is empty. One mutex guards it, and is held for every call. */
struct fs_idlers {
	struct fs_idler *latest;
};

/* Releases `mutex` until it is woken. */
void fs_idlers_wait(struct fs_idlers *idlers, pthread_mutex_t *mutex);
void fs_idlers_wake_one(struct fs_idlers *idlers);
void fs_idlers_wake_all(struct fs_idlers *idlers);
