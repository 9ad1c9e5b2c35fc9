/*
 * Watches a family's exceptions: a breakpoint in each thread, at the function through which they all pass.
 * Nothing here does anything for a catch that asks for no type.
 */
#pragma once

#include "agent/trace/family.h"

/* For this long after a brake has worked, the thread's mask is not read again. */
#define FS_BRAKE_TRUST FS_MILLISECOND

struct fs_throw {
	struct fs_record record; /* as fs_breakpoint_peek gives it */
	const char *type;	 /* lasts until the next call here; "" if it is not known */
};

/* Call now and then: notices libraries that were loaded, and signals that are now caught or no longer
 * blocked. */
void fs_throws_survey(struct fs_family *family, struct fs_relative *process);
/* Likewise, for one thread. */
void fs_throws_survey_thread(const struct fs_family *family, struct fs_relative_thread *thread);
/* For a new thread, or the first of a fork. `status` is its file in /proc. */
void fs_throws_inherit(struct fs_family *family, struct fs_relative_thread *thread,
		       const struct fs_relative *origin, const struct fs_buffer *status);
void fs_throws_on_exec(struct fs_family *family, struct fs_relative_thread *thread);
/* Whether the thread is about to stop for the sample that it has left. Ask again after FS_BRAKE_TRUST. */
bool fs_throws_will_stop(const struct fs_family *family, struct fs_relative_thread *thread);
/* Drops the thread's samples up to one of a type that is wished for, which stays. False if there is none. */
bool fs_throws_find(struct fs_family *family, struct fs_relative_thread *thread, struct fs_throw *ret);
/* Whether the signal is one of ours, and no business of the program's. */
bool fs_throws_claim_signal(struct fs_relative_thread *thread, const siginfo_t *info);
void fs_throws_disarm(struct fs_family *family, struct fs_relative_thread *thread);
void fs_throws_forget(struct fs_relative *process);

/* Valid while *tid, a thread of the process, is traced. */
struct fs_memory fs_live_memory(const pid_t *tid);
