#include "agent/trace/hold.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "agent/capture/system_call.h"
#include "common/base/map.h"
#include "common/base/watchdog.h"

#define STOP_TIMEOUT (500 * FS_MILLISECOND)
#define STOP_TIMEOUT_MAX (2 * FS_SECOND) /* inside the watchdog's time */
/* Other tracees wait meanwhile, and a thread in state D may stay there for long. */
#define UNINTERRUPTIBLE_TIMEOUT (20 * FS_MILLISECOND)

enum {
	/* Never PTRACE_O_EXITKILL: the tracees must outlive us. */
	OPTIONS = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC |
		  PTRACE_O_TRACEEXIT,
	/* A zombie cannot be detached, and an exec may change the ID. */
	BORROWING_OPTIONS = PTRACE_O_TRACEEXIT | PTRACE_O_TRACEEXEC,
	ATTACH_ROUNDS_MAX = 64,
	POLL_MICROSECONDS = 100,
	SEIZE_MICROSECONDS = 5000,
};

struct loan {
	pid_t pid, tid;
	bool stays; /* its process has come to be followed */
};

/* By thread ID. Like the attachments themselves, they belong to the whole tracer. */
static struct fs_map loans;

static sigjmp_buf seize_escape;
static volatile sig_atomic_t seizing, has_ticked;

/*
 * The kernel restarts the call after a handler that returns. One tick proves no wait: it also comes when we
 * have merely lost the CPU, for however long.
 */
static void on_seize_timeout(int signal FS_UNUSED)
{
	if (seizing && has_ticked)
		siglongjmp(seize_escape, 1);
	has_ticked = true;
}

/*
 * PTRACE_SEIZE waits for an exec to finish, and an exec waits for us to reap the threads that we have
 * already. As ptrace does, but gives up with EAGAIN.
 */
static long seize_in_time(pid_t tid, long options)
{
	if (sigsetjmp(seize_escape, false)) {
		seizing = false;
		errno = EAGAIN;
		return -1;
	}
	has_ticked = false;
	seizing = true;
	long result = ptrace(PTRACE_SEIZE, tid, 0, options);
	seizing = false;
	return result;
}

static void set_seize_timer(suseconds_t interval)
{
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigaction(SIGALRM,
		  &(struct sigaction){ .sa_handler = on_seize_timeout, .sa_flags = SA_NODEFER | SA_RESTART },
		  NULL);
	sigprocmask(SIG_UNBLOCK, &alarm, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, interval }, { 0, interval } }, NULL);
}

/* 0 if the thread is ours now or has gone; else an errno. */
static int seize(pid_t tid, long options, bool *attached, pid_t *ret_other)
{
	if (seize_in_time(tid, options) == 0) {
		*attached = true;
		return 0;
	}
	int error = errno;
	struct fs_proc_stat stat;
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	if (fs_failed(fs_proc_read(tid, "status", &status)) || fs_failed(fs_proc_stat(tid, &stat)) ||
	    stat.exiting)
		return 0;
	*ret_other = (pid_t)fs_proc_status_field(&status, "TracerPid", 10);
	return *ret_other == getpid() ? 0 : error;
}

static int seize_all(pid_t pid, pid_t *ret_other)
{
	/* A thread that is not yet attached may start another meanwhile. */
	FS_AUTO(array) fs_pids threads = { 0 };
	bool attached = true;
	for (int round = 0; attached && round < ATTACH_ROUNDS_MAX; round++) {
		attached = false;
		if (fs_failed(fs_proc_list(pid, &threads)))
			return ESRCH;
		FS_ARRAY_EACH(tid, &threads) {
			fs_watchdog_feed();
			struct loan *loan = fs_map_get(&loans, tid, sizeof *tid);
			if (loan)
				loan->stays = true;
			int error = seize(*tid, OPTIONS, &attached, ret_other);
			if (error)
				return error;
		}
	}
	return 0;
}

int fs_hold_attach(pid_t pid, pid_t *ret_other)
{
	set_seize_timer(SEIZE_MICROSECONDS);
	int error = seize_all(pid, ret_other);
	set_seize_timer(0);
	return error;
}

/* -1 if the thread has exited or is not our tracee. */
static int peek(pid_t tid)
{
	siginfo_t info = { 0 };
	if (waitid(P_PID, (id_t)tid, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
		return -1;
	if (!info.si_pid)
		return 0;
	return info.si_code == CLD_TRAPPED ? info.si_status : -1;
}

int fs_hold_peek(pid_t tid)
{
	int stop = peek(tid);
	return FS_MAX(stop, 0);
}

static struct fs_error *interrupt_new_threads(pid_t pid, struct fs_map *seen, fs_hold *hold)
{
	FS_AUTO(array) fs_pids threads = { 0 };
	FS_TRY(fs_proc_list(pid, &threads));
	FS_ARRAY_EACH(tid, &threads) {
		bool added = false;
		FS_NEED(fs_map_put(seen, tid, sizeof *tid, 0, &added));
		if (!added)
			continue;
		fs_watchdog_feed();
		struct fs_held_thread thread = { .tid = *tid, .stop = fs_hold_peek(*tid) };
		thread.lost = !thread.stop && ptrace(PTRACE_INTERRUPT, *tid, 0, 0) < 0;
		if (!fs_failed(fs_proc_stat(*tid, &thread.stat)) && !thread.stat.exiting)
			FS_NEED(fs_array_push(hold, thread));
	}
	return NULL;
}

static bool all_have_stopped(fs_hold *hold, bool impatient)
{
	bool all = true;
	FS_ARRAY_EACH(thread, hold) {
		if (thread->stop || thread->lost)
			continue;
		int stop = peek(thread->tid);
		thread->stop = FS_MAX(stop, 0);
		struct user_regs_struct registers;
		if (fs_hold_is_interruption(stop) && ptrace(PTRACE_GETREGS, thread->tid, 0, &registers) == 0)
			fs_hold_mend_wait(thread->tid, &registers);
		thread->lost = stop < 0 ||
			       (!stop && impatient && !fs_failed(fs_proc_stat(thread->tid, &thread->stat)) &&
				thread->stat.uninterruptible);
		all &= thread->stop || thread->lost;
	}
	return all;
}

struct fs_error *fs_hold_stop_within(pid_t pid, int64_t patience, fs_hold *out)
{
	FS_AUTO(map) struct fs_map seen = { 0 };
	patience = FS_MIN(FS_MAX(patience, STOP_TIMEOUT), STOP_TIMEOUT_MAX);
	int64_t start = fs_clock_boot(), deadline = start + patience;
	for (size_t known = SIZE_MAX; known != out->count && fs_clock_boot() < deadline;) {
		known = out->count;
		FS_TRY(interrupt_new_threads(pid, &seen, out));
		if (!known) { /* the time that it took to ask them is not theirs */
			start = fs_clock_boot();
			deadline = start + patience;
		}
		while (!all_have_stopped(out, fs_clock_boot() - start > UNINTERRUPTIBLE_TIMEOUT) &&
		       fs_clock_boot() < deadline)
			usleep(POLL_MICROSECONDS);
		fs_watchdog_feed();
	}
	return NULL;
}

struct fs_error *fs_hold_stop(pid_t pid, fs_hold *out)
{
	return fs_hold_stop_within(pid, STOP_TIMEOUT, out);
}

static long signal_to_deliver(int stop)
{
	return stop >> 8 ? 0 : stop;
}

/* After an exec by another thread than the first, ptrace refuses every request until the stop is consumed. */
static void accept_exec(pid_t tid, int stop)
{
	siginfo_t info;
	if (stop >> 8 != PTRACE_EVENT_EXEC)
		return;
	/* If the stop has given way to another, that is its exit, which is resumed just the same. */
	waitid(P_PID, (id_t)tid, &info, WSTOPPED | WNOHANG | __WALL);
	ptrace(PTRACE_SETOPTIONS, tid, 0, OPTIONS); /* it may have been only borrowed */
}

void fs_hold_resume(pid_t tid, int stop)
{
	bool job_control = stop >> 8 == PTRACE_EVENT_STOP && (stop & 0xff) != SIGTRAP;
	accept_exec(tid, stop);
	ptrace(job_control ? PTRACE_LISTEN : PTRACE_CONT, tid, 0, signal_to_deliver(stop));
}

void fs_hold_detach(pid_t tid, int stop)
{
	accept_exec(tid, stop);
	ptrace(PTRACE_DETACH, tid, 0, signal_to_deliver(stop));
}

void fs_hold_release(pid_t pid)
{
	FS_AUTO(array) fs_hold hold = { 0 };
	fs_error_free(fs_hold_stop(pid, &hold));
	FS_ARRAY_EACH(thread, &hold)
		if (thread->stop)
			fs_hold_detach(thread->tid, thread->stop);
}

bool fs_hold_is_ours(pid_t tid)
{
	siginfo_t info;
	return waitid(P_PID, (id_t)tid, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

bool fs_hold_is_thread_of(pid_t pid, pid_t tid)
{
	return tgkill(pid, tid, 0) == 0 || errno == EPERM;
}

bool fs_hold_is_interruption(int stop)
{
	return stop == (PTRACE_EVENT_STOP << 8 | SIGTRAP);
}

void fs_hold_mend_wait(pid_t tid, const struct user_regs_struct *registers)
{
	struct user_regs_struct mended = *registers;
	if (fs_system_call_restart(&mended))
		ptrace(PTRACE_SETREGS, tid, 0, &mended);
}

int fs_hold_borrow(pid_t pid, pid_t tid, pid_t *ret_other)
{
	struct loan *loan = fs_map_put(&loans, &tid, sizeof tid, sizeof *loan, NULL);
	if (!loan)
		return ENOMEM;
	*loan = (struct loan){ pid, tid, false };
	bool attached = false;
	set_seize_timer(SEIZE_MICROSECONDS);
	int error = seize(tid, BORROWING_OPTIONS, &attached, ret_other);
	set_seize_timer(0);
	if (attached || fs_hold_is_ours(tid))
		return 0;
	fs_map_remove(&loans, loan);
	return error ?: ESRCH;
}

bool fs_hold_give_back(pid_t tid, int stop)
{
	struct loan *found = fs_map_get(&loans, &tid, sizeof tid);
	struct loan loan = found ? *found : (struct loan){ 0 };
	if (found)
		fs_map_remove(&loans, found);
	/* An exec gives its thread the first one's ID, and leaves no other. */
	if (stop >> 8 == PTRACE_EVENT_EXEC) {
		FS_MAP_EACH(struct loan, other, &loans) {
			if (other->pid != tid)
				continue;
			loan = *other;
			fs_map_remove(&loans, other);
		}
	}
	if (!loan.tid || !stop)
		return false;
	if (!loan.stays) {
		fs_hold_detach(tid, stop);
		return true;
	}
	pid_t other = 0;
	ptrace(PTRACE_SETOPTIONS, tid, 0, OPTIONS);
	fs_hold_attach(loan.pid, &other); /* it may have started a thread meanwhile */
	return false;
}
