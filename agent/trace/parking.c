#include "agent/trace/parking.h"

#include <sys/ptrace.h>

#include "agent/capture/signals.h"
#include "agent/trace/catch_protocol.h"
#include "common/base/watchdog.h"

#define STEP_TIMEOUT (2 * FS_SECOND)
#define SETTLE_TIMEOUT (200 * FS_MILLISECOND)
/* A thread that has been detached runs for a moment before it stops again. */
#define UNSETTLED_MAX (5 * FS_SECOND)
#define LOOK_INTERVAL (50 * FS_MILLISECOND)

enum {
	POLL_MICROSECONDS = 50,
	STEPS_MAX = 2 * NSIG,
};

struct parked {
	pid_t pid;
	int64_t started;
	int64_t settled; /* from then on, a process that is not stopped has been resumed */
};

/* The stop after the one that is ended here; 0 if none came. */
static int step(pid_t tid, int signal)
{
	int stop = 0;
	fs_watchdog_feed();
	if (ptrace(PTRACE_CONT, tid, 0, signal) < 0)
		return 0;
	for (int64_t deadline = fs_clock_boot() + STEP_TIMEOUT;
	     !(stop = fs_hold_peek(tid)) && fs_clock_boot() < deadline;)
		usleep(POLL_MICROSECONDS);
	return stop;
}

static bool faults_again(pid_t tid)
{
	siginfo_t info;
	return ptrace(PTRACE_GETSIGINFO, tid, 0, &info) == 0 && fs_signal_is_fault(&info) &&
	       info.si_code != SI_KERNEL && !(info.si_signo == SIGBUS && info.si_code == BUS_MCEERR_AO);
}

/* Whether its delivery neither ends nor stops the process. */
static bool is_harmless(pid_t tid, int signal)
{
	if (signal == SIGURG || signal == SIGWINCH || signal == SIGCHLD || signal == SIGCONT)
		return true;
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	fs_error_free(fs_proc_read(tid, "status", &status));
	return (fs_proc_status_field(&status, "SigCgt", 16) | fs_proc_status_field(&status, "SigIgn", 16)) &
	       fs_signal_bit(signal);
}

/*
 * Brings a thread to the delivery of a SIGSTOP, running none of its code, and keeps each signal that comes
 * before. A fault will happen again. A handler gets its frame, and starts later. Any other signal is blocked
 * for the moment of its delivery, which makes the kernel queue it again with its siginfo.
 */
static int put_off_signals(pid_t pid, pid_t tid, int stop)
{
	uint64_t own_mask = 0, put_off = 0;
	if (tgkill(pid, tid, SIGSTOP) < 0)
		return 0;
	for (int steps = 0; stop && stop >> 8 != PTRACE_EVENT_EXIT && steps < STEPS_MAX; steps++) {
		int signal = stop >> 8 || faults_again(tid) ? 0 : stop;
		/* A handler's frame would keep our mask. */
		if (signal && (put_off || !is_harmless(tid, signal))) {
			if (!put_off && ptrace(PTRACE_GETSIGMASK, tid, sizeof own_mask, &own_mask) < 0)
				return 0;
			put_off |= fs_signal_bit(signal);
			ptrace(PTRACE_SETSIGMASK, tid, sizeof own_mask, &(uint64_t){ own_mask | put_off });
		}
		stop = step(tid, signal);
		if (stop == SIGSTOP)
			break;
	}
	if (put_off)
		ptrace(PTRACE_SETSIGMASK, tid, sizeof own_mask, &own_mask);
	return stop;
}

static bool is_stopped(pid_t tid)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	fs_error_free(fs_proc_read(tid, "status", &status));
	return strcasestr(fs_buffer_text(&status), "\nState:\tT");
}

static bool settles(const fs_hold *hold)
{
	int64_t deadline = fs_clock_boot() + SETTLE_TIMEOUT;
	FS_ARRAY_EACH(thread, hold) {
		while (thread->stop && !is_stopped(thread->tid)) {
			if (fs_clock_boot() > deadline)
				return false;
			usleep(POLL_MICROSECONDS);
		}
	}
	return true;
}

static bool is_group_stop(int stop)
{
	return stop >> 8 == PTRACE_EVENT_STOP && (stop & 0xff) != SIGTRAP;
}

/* Once the group stop has begun, a thread that is detached joins it before it looks at any signal. */
static bool begin_group_stop(pid_t pid, fs_hold *hold)
{
	struct fs_held_thread *first = NULL;
	FS_ARRAY_EACH(thread, hold) {
		if (thread->stop && !(thread->stop >> 8) && thread->stop != SIGSTOP)
			thread->stop = put_off_signals(pid, thread->tid, thread->stop);
		first = thread->stop == SIGSTOP ? thread : first;
	}
	/* A thread in the middle of a system call, as at a fork, could block. */
	FS_ARRAY_EACH(thread, hold) {
		if (!first && thread->stop >> 8 == PTRACE_EVENT_STOP)
			thread->stop = put_off_signals(pid, thread->tid, thread->stop);
		first = thread->stop == SIGSTOP ? thread : first;
	}
	if (first)
		first->stop = step(first->tid, SIGSTOP);
	return first && is_group_stop(first->stop);
}

bool fs_parking_park(struct fs_parking *parking, pid_t pid, fs_hold *hold)
{
	struct fs_proc_stat stat;
	if (fs_failed(fs_proc_stat(pid, &stat)) || !begin_group_stop(pid, hold))
		return false;
	FS_ARRAY_EACH(thread, hold)
		if (thread->stop)
			fs_hold_detach(thread->tid, thread->stop == SIGSTOP ? 0 : thread->stop);
	int64_t settled = settles(hold) ? 0 : fs_clock_boot() + UNSETTLED_MAX;
	struct parked *parked = fs_map_put(&parking->by_pid, &pid, sizeof pid, sizeof *parked, NULL);
	if (parked)
		*parked = (struct parked){ pid, stat.started, settled };
	return true;
}

void fs_parking_forget(struct fs_parking *parking, pid_t pid)
{
	fs_map_forget(&parking->by_pid, &pid, sizeof pid);
}

/* False while it is still parked. */
static bool collect(const struct parked *parked, struct fs_tracees *tracees)
{
	struct fs_proc_stat stat;
	pid_t debugger = 0;
	if (fs_failed(fs_proc_stat(parked->pid, &stat)) || stat.started != parked->started)
		return true;
	if (fs_clock_boot() < parked->settled || is_stopped(fs_proc_live_thread(parked->pid)))
		return false;
	int error = fs_hold_attach(parked->pid, &debugger);
	fs_tracees_add_process(tracees, parked->pid);
	return !error;
}

int64_t fs_parking_collect(struct fs_parking *parking, struct fs_tracees *tracees)
{
	if (!fs_map_count(&parking->by_pid))
		return FS_NEVER;
	if (fs_clock_boot() < parking->next_look)
		return parking->next_look;
	FS_MAP_EACH(struct parked, parked, &parking->by_pid)
		if (collect(parked, tracees))
			fs_map_remove(&parking->by_pid, parked);
	return parking->next_look = fs_clock_boot() + LOOK_INTERVAL;
}

void fs_parking_fini(struct fs_parking *parking)
{
	fs_map_fini(&parking->by_pid);
}
