#include "agent/trace/stops.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "agent/trace/registers_x86_64.h"
#include "agent/trace/watchdog.h"

#define DEATH_TIMEOUT (200 * FS_MILLISECOND)

struct status {
	pid_t pid;
	pid_t inner_pid;   /* as its own namespace numbers it */
	uint64_t diverted; /* bit N-1: signal N is caught or ignored */
};

/* SIGQUIT dumps core too, but like SIGTERM it is somebody's request. */
static bool is_crash_signal(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS || signal == SIGXCPU ||
	       signal == SIGXFSZ;
}

/* The instruction faults again if the thread resumes without the signal. */
static bool is_fault(const siginfo_t *info)
{
	int signal = info->si_signo;
	return info->si_code > 0 &&
	       (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE);
}

static bool read_status(pid_t tid, struct status *ret)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (fs_failed(fs_proc_read(tid, "status", &text)))
		return false;
	ret->pid = (pid_t)fs_proc_status_field(&text, "Tgid", 10);
	ret->inner_pid = (pid_t)fs_proc_status_field(&text, "NStgid", 10) ?: ret->pid;
	ret->diverted = fs_proc_status_field(&text, "SigCgt", 16) | fs_proc_status_field(&text, "SigIgn", 16);
	return true;
}

/* An instruction of the thread's own raised it, and the kernel forces it on the thread. */
static bool is_forced(const siginfo_t *info)
{
	return is_fault(info) || (info->si_signo == SIGTRAP && info->si_code == SI_KERNEL) ||
	       (info->si_signo == SIGSYS && info->si_code > 0);
}

static bool is_fatal(const struct status *status, const siginfo_t *info)
{
	/* The first process of a PID namespace dies only of what is forced on it. */
	return !(status->diverted >> (info->si_signo - 1) & 1) && (status->inner_pid != 1 || is_forced(info));
}

static struct fs_capture_signal describe_signal(const siginfo_t *info)
{
	bool has_address = is_fault(info) && info->si_code != SI_KERNEL;
	return (struct fs_capture_signal){ info->si_signo, info->si_code, has_address,
					   has_address ? (uintptr_t)info->si_addr : 0 };
}

static void remember_fault(struct fs_stops *stops, pid_t tid, const siginfo_t *info)
{
	struct fs_capture_fault *fault =
		fs_map_put(&stops->last_faults, &tid, sizeof tid, sizeof *fault, NULL);
	if (fault && ptrace(PTRACE_GETREGS, tid, 0, &fault->registers) == 0)
		fault->signal = describe_signal(info);
}

static struct fs_capture_process describe(const struct fs_stops *stops, pid_t tid,
					  const struct status *status, const siginfo_t *info)
{
	struct fs_proc_stat stat = { 0 };
	fs_error_free(fs_proc_stat(status->pid, &stat));
	bool sent = info->si_code == SI_USER || info->si_code == SI_QUEUE || info->si_code == SI_TKILL;
	const struct fs_capture_fault *fault = fs_map_get(&stops->last_faults, &tid, sizeof tid);
	return (struct fs_capture_process){
		.pid = status->pid,
		.started = stat.started,
		.died = fs_clock_boot(),
		.signal = describe_signal(info),
		.sent_from_outside = sent && info->si_pid != status->inner_pid,
		.last_fault = fault ? *fault : (struct fs_capture_fault){ .signal.number = 0 },
	};
}

/* True the first time for each death. The start time is there because a detached process's exit goes unheard.
 */
static bool claim_death(struct fs_stops *stops, const struct fs_capture_process *process)
{
	bool added = true;
	int64_t *started =
		fs_map_put(&stops->reported, &process->pid, sizeof process->pid, sizeof *started, &added);
	if (!started || (!added && *started == process->started))
		return !started;
	*started = process->started;
	return true;
}

/* Resumed before the signal lands, the others would run on and see an EINTR that they never would have. */
static void await_kill(const fs_hold *hold, pid_t offender)
{
	int64_t deadline = fs_clock_boot() + DEATH_TIMEOUT;
	FS_ARRAY_EACH(thread, hold)
		if (thread->tid != offender && thread->stop && thread->stop >> 8 != PTRACE_EVENT_EXIT)
			while (fs_hold_peek(thread->tid) == thread->stop && fs_clock_boot() < deadline)
				usleep(50);
}

/*
 * While it is traced, the kernel shields a namespace's first process even from forced signals: it would spin,
 * or run on. So it runs the instruction again, untraced.
 */
static void let_die(pid_t tid, const struct status *status, int signal)
{
	if (status->inner_pid != 1) {
		fs_hold_resume(tid, signal);
		return;
	}
	struct user_regs_struct registers;
	if (ptrace(PTRACE_GETREGS, tid, 0, &registers) == 0 && fs_tracee_rewind_trap(&registers, signal))
		ptrace(PTRACE_SETREGS, tid, 0, &registers);
	fs_hold_detach(tid, 0);
}

/* Copying before delivery finds every thread in place, and does not wait for a core dump. */
static void on_signal(struct fs_stops *stops, pid_t tid, int signal)
{
	siginfo_t info;
	struct status status;
	if (ptrace(PTRACE_GETSIGINFO, tid, 0, &info) < 0 || info.si_signo != signal ||
	    !read_status(tid, &status)) {
		fs_hold_resume(tid, signal);
		return;
	}
	if (!is_fatal(&status, &info)) {
		if (is_fault(&info))
			remember_fault(stops, tid, &info);
		fs_hold_resume(tid, signal);
		return;
	}

	FS_AUTO(array) fs_hold hold = { 0 };
	bool held = !fs_failed(fs_hold_stop(status.pid, &hold));
	/* Another thread may have set a handler meanwhile, or ended the process. The main loop resumes the
	 * rest. */
	if (fs_hold_peek(tid) != signal)
		return;
	if (read_status(tid, &status) && !is_fatal(&status, &info)) {
		fs_hold_resume(tid, signal);
		return;
	}
	FS_AUTO(capture_files) struct fs_capture_files files = { 0 };
	struct fs_capture_process process = describe(stops, tid, &status, &info);
	bool first = claim_death(stops, &process);
	bool copied =
		first && held &&
		!fs_failed(fs_capture_write(&process, &hold, tid, stops->budget(stops->context), &files));
	let_die(tid, &status, signal);
	if (first)
		stops->report(stops->context, status.pid, copied ? &files : NULL);
	await_kill(&hold, tid);
}

/* A seccomp filter can also end just one thread. */
static bool takes_process_along(pid_t tid)
{
	struct fs_proc_stat stat;
	return !fs_failed(fs_proc_stat(tid, &stat)) && (stat.signalled || stat.threads == 1);
}

/* Some deaths, such as a seccomp filter's verdict, show a tracer no signal first. */
static void on_exit_stop(struct fs_stops *stops, pid_t tid, int stop)
{
	unsigned long code = 0;
	struct status status;
	if (ptrace(PTRACE_GETEVENTMSG, tid, 0, &code) < 0 || !WIFSIGNALED(code) ||
	    !is_crash_signal(WTERMSIG(code)) || !takes_process_along(tid) || !read_status(tid, &status)) {
		fs_hold_resume(tid, stop);
		return;
	}
	struct fs_capture_process process = describe(
		stops, tid, &status, &(siginfo_t){ .si_signo = WTERMSIG(code), .si_code = SI_KERNEL });
	if (!claim_death(stops, &process)) {
		fs_hold_resume(tid, stop);
		return;
	}
	FS_AUTO(array) fs_hold hold = { 0 };
	FS_AUTO(capture_files) struct fs_capture_files files = { 0 };
	bool copied = !fs_failed(fs_hold_stop(status.pid, &hold));
	pid_t offender = 0;
	FS_ARRAY_EACH(thread, &hold)
		offender = thread->stat.dumped_core || hold.count == 1 ? thread->tid : offender;
	copied = copied && !fs_failed(fs_capture_write(&process, &hold, offender,
						       stops->budget(stops->context), &files));
	fs_hold_resume(tid, stop);
	stops->report(stops->context, status.pid, copied ? &files : NULL);
}

bool fs_stops_handle_one(struct fs_stops *stops)
{
	siginfo_t info = { 0 };
	if (waitid(P_ALL, 0, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 || !info.si_pid)
		return false;
	fs_watchdog_feed();
	pid_t tid = info.si_pid;
	int stop = info.si_status;
	if (info.si_code != CLD_TRAPPED) {
		/* Only now does its real parent hear of the exit. A process's first thread is reported last.
		 */
		waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | __WALL);
		fs_map_forget(&stops->reported, &tid, sizeof tid);
		fs_map_forget(&stops->last_faults, &tid, sizeof tid);
	} else if (is_crash_signal(stop)) {
		on_signal(stops, tid, stop);
	} else if (stop >> 8 == PTRACE_EVENT_EXIT) {
		on_exit_stop(stops, tid, stop);
	} else {
		fs_hold_resume(tid, stop);
	}
	return true;
}

void fs_stops_fini(struct fs_stops *stops)
{
	fs_map_fini(&stops->reported);
	fs_map_fini(&stops->last_faults);
}
