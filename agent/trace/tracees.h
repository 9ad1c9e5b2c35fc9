/*
 * The threads that the tracer has, and which of them are paused. A paused thread is simply left in its stop,
 * which is never consumed; so waiting for any tracee would find it again and again, and meanwhile the others
 * are asked one by one.
 */
#pragma once

#include <signal.h>

#include "common/base/map.h"

/* Is told of each call of fs_tracees_add_process and fs_tracees_forget. */
struct fs_tracees_observer {
	void (*on_attach)(void *context, pid_t pid);
	void (*on_forget)(void *context, pid_t tid);
	void *context; /* NULL if there is none */
};

/* Zeroed, it is empty. */
struct fs_tracees {
	struct fs_tracees_observer observer;
	struct fs_map by_tid;
	size_t pauses;
	bool has_unpaused; /* set here, and cleared by whoever has looked for stops since */
	size_t count_when_pruned;
	pid_t last_found;
};

/* True if the thread is new. */
bool fs_tracees_add(struct fs_tracees *tracees, pid_t tid);
/* Call after attaching to it. */
void fs_tracees_add_process(struct fs_tracees *tracees, pid_t pid);
/* Call once its exit has been reaped, or it is detached. */
void fs_tracees_forget(struct fs_tracees *tracees, pid_t tid);
bool fs_tracees_has(const struct fs_tracees *tracees, pid_t tid);
/* Pauses nest. One takes hold at the thread's present or next stop, but does not hold up a kill that comes
 * later. */
bool fs_tracees_pause(struct fs_tracees *tracees, pid_t tid);
void fs_tracees_unpause(struct fs_tracees *tracees, pid_t tid);
/* Whether it is to stay in that stop. */
bool fs_tracees_is_paused(const struct fs_tracees *tracees, pid_t tid, int stop);
/* Peeks at a thread that has exited, or has stopped and is not paused. False if there is none. */
bool fs_tracees_next(struct fs_tracees *tracees, siginfo_t *ret);
void fs_tracees_fini(struct fs_tracees *tracees);
