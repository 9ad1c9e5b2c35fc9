#include "agent/trace/dumpers.h"

#include <sys/ptrace.h>

#include "agent/runtime/runtimes.h"
#include "agent/trace/hold.h"
#include "common/base/clock.h"

/* A thread stops right after it has made a child. */
#define CREATOR_TIMEOUT (500 * FS_MILLISECOND)

enum {
	POLL_MICROSECONDS = 100
};

static bool is_dumper(pid_t child, bool has_run_program)
{
	for (const struct fs_runtime_ops *const *runtime = fs_runtime_table; *runtime; runtime++)
		if ((*runtime)->is_dumper && (*runtime)->is_dumper(child, has_run_program))
			return true;
	return false;
}

/* 0 unless that is the thread's stop. */
static pid_t child_of(pid_t tid, int stop, int event)
{
	unsigned long child = 0;
	return stop >> 8 == event && ptrace(PTRACE_GETEVENTMSG, tid, 0, &child) == 0 ? (pid_t)child : 0;
}

/* Only its creator's stop tells a fork from a vfork. */
static bool was_forked(pid_t parent, pid_t child)
{
	FS_AUTO(array) fs_pids threads = { 0 };
	for (int64_t deadline = fs_clock_boot() + CREATOR_TIMEOUT;
	     fs_clock_boot() < deadline && !fs_failed(fs_proc_list(parent, &threads));
	     usleep(POLL_MICROSECONDS)) {
		FS_ARRAY_EACH(tid, &threads) {
			int stop = fs_hold_peek(*tid);
			if (child_of(*tid, stop, PTRACE_EVENT_FORK) == child)
				return true;
			if (child_of(*tid, stop, PTRACE_EVENT_VFORK) == child)
				return false;
		}
	}
	return false;
}

bool fs_dumpers_on_stop(struct fs_dumpers *dumpers, pid_t tid, int stop, bool is_first)
{
	bool is_exec = stop >> 8 == PTRACE_EVENT_EXEC, is_birth = is_first && fs_hold_is_thread_of(tid, tid);
	pid_t child = is_exec || is_birth ? tid : child_of(tid, stop, PTRACE_EVENT_FORK);
	struct fs_proc_stat stat;
	if (!child || !is_dumper(child, is_exec) || fs_failed(fs_proc_stat(child, &stat)) ||
	    !fs_hold_is_ours(fs_proc_live_thread(stat.parent)) || stat.parent == getpid() ||
	    (is_birth && !was_forked(stat.parent, child)))
		return false;
	pid_t *parent = fs_map_put(&dumpers->parents, &child, sizeof child, sizeof *parent, NULL);
	if (!parent)
		return false;
	*parent = stat.parent;
	fs_hold_release(stat.parent);
	return child != tid;
}

void fs_dumpers_on_exit(struct fs_dumpers *dumpers, struct fs_tracees *tracees, pid_t tid)
{
	pid_t *parent = fs_map_get(&dumpers->parents, &tid, sizeof tid), other = 0;
	struct fs_proc_stat stat;
	if (!parent)
		return;
	if (!fs_failed(fs_proc_stat(tid, &stat)) && stat.parent == *parent) {
		fs_hold_attach(*parent, &other);
		fs_tracees_add_process(tracees, *parent);
	}
	fs_map_remove(&dumpers->parents, parent);
}

void fs_dumpers_on_release(struct fs_dumpers *dumpers, pid_t pid)
{
	FS_MAP_EACH(pid_t, parent, &dumpers->parents)
		if (*parent == pid)
			fs_map_remove(&dumpers->parents, parent);
}
