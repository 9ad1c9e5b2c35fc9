#include "agent/trace/tracees.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "agent/trace/hold.h"

enum {
	PEEK = WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL,
	PRUNE_SLACK = 256,
};

struct tracee {
	pid_t tid;
	unsigned pauses;
	bool paused_at_exit;
};

/* A thread can leave in many ways, and not all are reported. */
static void prune(struct fs_tracees *tracees)
{
	FS_MAP_EACH(struct tracee, tracee, &tracees->by_tid)
		if (!tracee->pauses && !fs_hold_is_ours(tracee->tid))
			fs_map_remove(&tracees->by_tid, tracee);
	tracees->count_when_pruned = fs_map_count(&tracees->by_tid);
}

static struct tracee *put(struct fs_tracees *tracees, pid_t tid, bool *ret_added)
{
	if (fs_map_count(&tracees->by_tid) > 2 * tracees->count_when_pruned + PRUNE_SLACK)
		prune(tracees);
	struct tracee *tracee = fs_map_put(&tracees->by_tid, &tid, sizeof tid, sizeof *tracee, ret_added);
	if (tracee)
		tracee->tid = tid;
	return tracee;
}

bool fs_tracees_add(struct fs_tracees *tracees, pid_t tid)
{
	bool added = false;
	return put(tracees, tid, &added) && added;
}

void fs_tracees_add_process(struct fs_tracees *tracees, pid_t pid)
{
	FS_AUTO(array) fs_pids threads = { 0 };
	fs_error_free(fs_proc_list(pid, &threads));
	FS_ARRAY_EACH(tid, &threads)
		if (fs_hold_is_ours(*tid))
			put(tracees, *tid, NULL);
	if (tracees->observer.context)
		tracees->observer.on_attach(tracees->observer.context, pid);
}

void fs_tracees_forget(struct fs_tracees *tracees, pid_t tid)
{
	if (tracees->observer.context)
		tracees->observer.on_forget(tracees->observer.context, tid);
	if (!fs_tracees_is_paused(tracees, tid, 0))
		fs_map_forget(&tracees->by_tid, &tid, sizeof tid);
}

bool fs_tracees_has(const struct fs_tracees *tracees, pid_t tid)
{
	return fs_map_get(&tracees->by_tid, &tid, sizeof tid) && fs_hold_is_ours(tid);
}

bool fs_tracees_pause(struct fs_tracees *tracees, pid_t tid)
{
	struct tracee *tracee = put(tracees, tid, NULL);
	if (!tracee)
		return false;
	tracee->paused_at_exit = fs_hold_peek(tid) >> 8 == PTRACE_EVENT_EXIT;
	tracee->pauses++;
	tracees->pauses++;
	return true;
}

void fs_tracees_unpause(struct fs_tracees *tracees, pid_t tid)
{
	struct tracee *tracee = fs_map_get(&tracees->by_tid, &tid, sizeof tid);
	tracee->pauses--;
	tracees->pauses--;
	tracees->has_unpaused = true;
}

bool fs_tracees_is_paused(const struct fs_tracees *tracees, pid_t tid, int stop)
{
	const struct tracee *tracee = tracees->pauses ? fs_map_get(&tracees->by_tid, &tid, sizeof tid) : NULL;
	return tracee && tracee->pauses && (stop >> 8 != PTRACE_EVENT_EXIT || tracee->paused_at_exit);
}

static bool peek(idtype_t kind, pid_t tid, siginfo_t *ret)
{
	ret->si_pid = 0;
	return waitid(kind, (id_t)tid, ret, PEEK) == 0 && ret->si_pid;
}

static bool needs_care(const struct fs_tracees *tracees, const siginfo_t *info)
{
	return info->si_code != CLD_TRAPPED || !fs_tracees_is_paused(tracees, info->si_pid, info->si_status);
}

bool fs_tracees_next(struct fs_tracees *tracees, siginfo_t *ret)
{
	if (!peek(P_ALL, 0, ret))
		return false;
	if (needs_care(tracees, ret))
		return true;
	/* In turn, so that a busy thread starves no other. */
	const struct tracee *tracee = fs_map_get(&tracees->by_tid, &tracees->last_found, sizeof(pid_t));
	for (size_t left = fs_map_count(&tracees->by_tid); left; left--) {
		tracee = fs_map_next(tracee) ?: fs_map_first(&tracees->by_tid);
		if (peek(P_PID, tracee->tid, ret) && needs_care(tracees, ret)) {
			tracees->last_found = tracee->tid;
			return true;
		}
	}
	return false;
}

void fs_tracees_fini(struct fs_tracees *tracees)
{
	fs_map_fini(&tracees->by_tid);
}
