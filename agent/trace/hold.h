/*
 * Attaching to a process, stopping all its threads, and letting them go. A stop is only ever peeked at
 * (WNOWAIT): if the tracer dies, the kernel then delivers the signal that the thread had stopped for.
 */
#pragma once

#include <sys/user.h>

#include "common/base/procfs.h"

struct fs_held_thread {
	pid_t tid;
	struct fs_proc_stat stat;
	int stop;  /* what waitid gave: a signal, with a ptrace event above it; 0 if it has not stopped */
	bool lost; /* it will not stop: it has gone, or another tracer has it */
};

typedef FS_ARRAY(struct fs_held_thread) fs_hold;

/*
 * Attaches to every thread without stopping any. 0 or an errno. With EPERM, *ret_other may name a tracer.
 * After EAGAIN, deal with the pending stops and call again.
 */
int fs_hold_attach(pid_t pid, pid_t *ret_other);
/* Stops the living threads of a traced process, waiting at most half a second for stragglers. */
FS_MUST_CHECK struct fs_error *fs_hold_stop(pid_t pid, fs_hold *out);
/* The same for a caller that needs every thread. Its patience counts as half a second to two. */
FS_MUST_CHECK struct fs_error *fs_hold_stop_within(pid_t pid, int64_t patience, fs_hold *out);
/* The thread's present stop, or 0. */
int fs_hold_peek(pid_t tid);
/* Lets a stopped thread go on as it would have untraced: its signal is delivered, and a job-control stop
 * lasts. */
void fs_hold_resume(pid_t tid, int stop);
/* As fs_hold_resume, and no longer traces the thread. */
void fs_hold_detach(pid_t tid, int stop);
/* Stops a traced process, and detaches from each of its threads. */
void fs_hold_release(pid_t pid);

/* Whether we trace the thread. */
bool fs_hold_is_ours(pid_t tid);
bool fs_hold_is_thread_of(pid_t pid, pid_t tid);
/* Whether the stop is no more than the one that PTRACE_INTERRUPT asks for. */
bool fs_hold_is_interruption(int stop);
/*
 * For a thread that only tracing has stopped, with its present registers: a call such as epoll_wait, which
 * would fail with EINTR, starts again instead. fs_hold_stop does this itself.
 */
void fs_hold_mend_wait(pid_t tid, const struct user_regs_struct *registers);

/*
 * Attaches to one thread for one stop, and follows no child of it. 0, or an errno as for fs_hold_attach;
 * ESRCH if it has gone. fs_hold_attach makes a borrowed thread stay.
 */
int fs_hold_borrow(pid_t pid, pid_t tid, pid_t *ret_other);
/*
 * Call at each stop or exit (`stop` is 0), before anything else resumes or reaps the thread. True if it was
 * only borrowed, and has now been detached.
 */
bool fs_hold_give_back(pid_t tid, int stop);
