#include "agent/trace/visit.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>

#include "agent/trace/hold.h"
#include "common/base/clock.h"
#include "common/base/map.h"

/* A thread that has a CPU stops within this. To sleep until it has would add our waking to its pause. */
#define SPIN_TIME (FS_MILLISECOND / 5)
#define UNINTERRUPTIBLE_TIMEOUT (20 * FS_MILLISECOND)
#define STOP_TIMEOUT (2 * FS_SECOND)

/* It lasts until the thread stops or has gone. */
struct visit {
	struct fs_visitor *visitor; /* NULL once it has given up */
	pid_t pid, tid;
	int64_t began;
	int64_t last_seen_running;
	bool interrupted; /* by us; else it had stopped already */
};

static struct fs_map visits; /* by thread ID */

static bool is_job_control(int stop)
{
	int signal = stop & 0xff;
	return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

/* Any other stop of a followed thread is the main loop's to deal with. */
static bool let_go(pid_t tid, int stop)
{
	if (fs_hold_give_back(tid, stop))
		return true;
	if (fs_hold_is_interruption(stop))
		fs_hold_resume(tid, stop);
	return fs_hold_is_interruption(stop);
}

/* Unless `resume`, the thread stays in its stop. True if it has gone on. */
static bool finish(struct visit *visit, int stop, bool resume)
{
	struct fs_visitor *visitor = visit->visitor;
	struct fs_visit_record record = { .tid = visit->tid, .outcome = FS_VISIT_GONE };
	int64_t since = visit->last_seen_running ?: fs_clock_boot();
	bool has_registers = stop && ptrace(PTRACE_GETREGS, record.tid, 0, &record.registers) == 0;
	/* After a job-control stop, the call fails as it would without us. */
	if (has_registers && visit->interrupted && !is_job_control(stop))
		fs_hold_mend_wait(record.tid, &record.registers);
	if (has_registers && visitor && stop >> 8 != PTRACE_EVENT_EXIT &&
	    fs_hold_is_thread_of(visit->pid, record.tid)) {
		record.outcome = FS_VISIT_COPIED;
		visitor->copy(visitor, &record);
	}
	/* The thread may take our CPU as it goes. */
	record.pause = fs_clock_boot() - since;
	fs_map_remove(&visits, visit);
	bool gone_on = resume && let_go(record.tid, stop);
	if (gone_on)
		sched_yield(); /* it may have been woken on our CPU */
	if (visitor)
		visitor->done(visitor, &record);
	return gone_on;
}

bool fs_visit_intercept(pid_t tid, int stop)
{
	struct visit *visit = fs_map_get(&visits, &tid, sizeof tid);
	return visit ? finish(visit, stop, true) : fs_hold_give_back(tid, stop);
}

static void await_stop(struct visit *visit)
{
	for (int64_t now = fs_clock_boot(); now - visit->began < SPIN_TIME; now = fs_clock_boot()) {
		int stop = fs_hold_peek(visit->tid);
		if (stop) {
			finish(visit, stop, true);
			return;
		}
		visit->last_seen_running = now;
		sched_yield(); /* it may need this very CPU */
	}
	visit->last_seen_running = 0;
}

/* No stop tells of a thread that an exec has renamed, or that was resumed or released for another reason. */
static void forget_lost_visits(void)
{
	FS_MAP_EACH(struct visit, visit, &visits)
		if (!visit->visitor && !fs_hold_is_ours(visit->tid))
			fs_map_remove(&visits, visit);
}

int fs_visit_begin(struct fs_visitor *visitor, pid_t tid, pid_t *ret_other)
{
	forget_lost_visits();
	if (tid <= 0 || !fs_hold_is_thread_of(visitor->pid, tid))
		return ESRCH;
	bool added = false;
	struct visit *visit = fs_map_put(&visits, &tid, sizeof tid, sizeof *visit, &added);
	if (!visit || visit->visitor)
		return visit ? EAGAIN : ENOMEM;
	bool was_ours = fs_hold_is_ours(tid);
	int error = was_ours ? 0 : fs_hold_borrow(visitor->pid, tid, ret_other);
	if (error) {
		fs_map_remove(&visits, visit);
		return error;
	}
	int stop = was_ours ? fs_hold_peek(tid) : 0;
	int64_t now = fs_clock_boot();
	*visit = (struct visit){ visitor, visitor->pid, tid, now, now, !stop || !added };
	if (stop) {
		finish(visit, stop, false);
		return 0;
	}
	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	await_stop(visit);
	return 0;
}

/* FS_VISIT_COPIED while there is hope. */
static enum fs_visit_outcome prospect(const struct visit *visit)
{
	struct fs_proc_stat stat;
	char path[FS_PROC_PATH_MAX], file[FS_PROC_PATH_MAX];
	int64_t waited = fs_clock_boot() - visit->began;
	if (waited < UNINTERRUPTIBLE_TIMEOUT || fs_hold_peek(visit->tid))
		return FS_VISIT_COPIED;
	snprintf(file, sizeof file, "task/%d/stat", visit->tid);
	if (!fs_hold_is_ours(visit->tid) ||
	    fs_failed(fs_proc_stat_at(AT_FDCWD, fs_proc_path(path, visit->pid, file), &stat)) || stat.exiting)
		return FS_VISIT_GONE;
	if (stat.uninterruptible)
		return FS_VISIT_UNINTERRUPTIBLE;
	return waited < STOP_TIMEOUT ? FS_VISIT_COPIED : FS_VISIT_LATE;
}

void fs_visits_expire(struct fs_visitor *visitor)
{
	FS_MAP_EACH(struct visit, visit, &visits) {
		if (visit->visitor != visitor)
			continue;
		/* The main loop does not see the stop of a thread that a catch has paused meanwhile. */
		int stop = fs_hold_peek(visit->tid);
		enum fs_visit_outcome outcome = stop ? FS_VISIT_COPIED : prospect(visit);
		if (stop)
			finish(visit, stop, false);
		if (outcome == FS_VISIT_COPIED)
			continue;
		visit->visitor = NULL;
		visitor->done(visitor, &(struct fs_visit_record){ .tid = visit->tid, .outcome = outcome });
	}
}

void fs_visits_abandon(const struct fs_visitor *visitor)
{
	FS_MAP_EACH(struct visit, visit, &visits)
		if (visit->visitor == visitor)
			visit->visitor = NULL;
}

bool fs_visits_are_due(void)
{
	FS_MAP_EACH(const struct visit, visit, &visits)
		if (prospect(visit) == FS_VISIT_COPIED)
			return true;
	return false;
}
