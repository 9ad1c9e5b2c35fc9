#include "agent/trace/stops.h"

#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "agent/capture/registers_x86_64.h"
#include "agent/capture/signals.h"
#include "agent/trace/copy.h"
#include "agent/trace/visit.h"
#include "common/base/watchdog.h"

#define DEATH_TIMEOUT (200 * FS_MILLISECOND)
/* Memory is short then. */
#define OOM_BUDGET (16 * FS_MIB)

struct status {
	pid_t pid;
	pid_t inner_pid;   /* as its own namespace numbers it */
	uint64_t diverted; /* bit N-1: signal N is caught or ignored */
};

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
	return fs_signal_is_fault(info) || (info->si_signo == SIGTRAP && info->si_code == SI_KERNEL) ||
	       (info->si_signo == SIGSYS && info->si_code > 0);
}

static bool is_fatal(const struct status *status, const siginfo_t *info)
{
	/* The first process of a PID namespace dies only of what is forced on it. */
	return !(status->diverted >> (info->si_signo - 1) & 1) && (status->inner_pid != 1 || is_forced(info));
}

static void remember_fault(struct fs_stops *stops, pid_t tid, const siginfo_t *info)
{
	struct fs_capture_fault *fault =
		fs_map_put(&stops->last_faults, &tid, sizeof tid, sizeof *fault, NULL);
	if (fault && ptrace(PTRACE_GETREGS, tid, 0, &fault->registers) == 0)
		fault->signal = fs_signal_describe(info);
}

static struct fs_capture_process describe(const struct fs_stops *stops, pid_t tid,
					  const struct status *status, const siginfo_t *info)
{
	const struct fs_capture_fault *fault = fs_map_get(&stops->last_faults, &tid, sizeof tid);
	return (struct fs_capture_process){
		.pid = status->pid,
		.signal = fs_signal_describe(info),
		.sent_from_outside = fs_signal_is_from_outside(info, status->inner_pid),
		.last_fault = fault ? *fault : (struct fs_capture_fault){ .signal.number = 0 },
	};
}

/* `reader` is a thread that is stopped. `offender` is 0 if it is not known. */
static struct fs_error *copy(const struct fs_stops *stops, const struct fs_capture_process *process,
			     const fs_hold *hold, pid_t reader, pid_t offender, struct fs_descriptors *out)
{
	FS_AUTO(held_process)
	struct fs_held_process held = { .proc = fs_copy_open_proc(reader), .process = *process };
	FS_TRY(fs_copy_threads(&held, hold, offender));
	size_t budget = stops->budget(stops->context);
	return fs_capture_write(&held, process->out_of_memory ? FS_MIN(budget, OOM_BUDGET) : budget, out);
}

/* True the first time for each death. The start time is there because a detached process's exit goes unheard.
 */
static bool claim_death(struct fs_stops *stops, pid_t pid)
{
	struct fs_proc_stat stat = { 0 };
	fs_error_free(fs_proc_stat(pid, &stat));
	bool added = true;
	int64_t *started = fs_map_put(&stops->reported, &pid, sizeof pid, sizeof *started, &added);
	if (!started || (!added && *started == stat.started))
		return !started;
	*started = stat.started;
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
	if (ptrace(PTRACE_GETREGS, tid, 0, &registers) == 0 && fs_held_rewind_trap(&registers, signal))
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
		if (fs_signal_is_fault(&info))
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
	FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
	struct fs_capture_process process = describe(stops, tid, &status, &info);
	bool first = claim_death(stops, status.pid);
	bool copied = first && held && !fs_failed(copy(stops, &process, &hold, tid, tid, &files));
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

/* False if the thread's exit is no crash, or one that has been reported. */
static bool describe_exit(struct fs_stops *stops, pid_t tid, int code, struct fs_capture_process *ret)
{
	struct status status;
	int signal = WTERMSIG(code);
	if ((signal != SIGKILL && !fs_signal_is_crash(signal)) || !takes_process_along(tid) ||
	    !read_status(tid, &status))
		return false;
	struct fs_oom_kill kill = { 0 };
	if ((signal == SIGKILL && !fs_oom_witness_saw(&stops->oom, status.pid, &kill)) ||
	    !claim_death(stops, status.pid))
		return false;
	*ret = describe(stops, tid, &status, &(siginfo_t){ .si_signo = signal, .si_code = SI_KERNEL });
	ret->out_of_memory = signal == SIGKILL;
	ret->death_id = kill.death_id;
	snprintf(ret->last_words.message, sizeof ret->last_words.message, "%s", kill.message);
	return true;
}

static void on_exit_status(struct fs_stops *stops, pid_t tid, int stop, int status)
{
	FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
	pid_t pid = status ? fs_exits_judge(&stops->exits, tid, status, &stops->last_faults,
					    stops->budget(stops->context), &files)
			   : 0;
	if (pid)
		stops->report(stops->context, pid, files.count ? &files : NULL);
	fs_hold_resume(tid, stop);
}

/* Some deaths, such as an OOM kill or a seccomp filter's verdict, show a tracer no signal first. */
static void on_exit_stop(struct fs_stops *stops, pid_t tid, int stop)
{
	unsigned long code = 0;
	ptrace(PTRACE_GETEVENTMSG, tid, 0, &code);
	if (!WIFSIGNALED(code)) {
		on_exit_status(stops, tid, stop, WEXITSTATUS(code));
		return;
	}
	struct fs_capture_process process;
	if (!describe_exit(stops, tid, (int)code, &process)) {
		fs_hold_resume(tid, stop);
		return;
	}
	FS_AUTO(array) fs_hold hold = { 0 };
	FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
	bool copied = !fs_failed(fs_hold_stop(process.pid, &hold));
	pid_t offender = 0;
	FS_ARRAY_EACH(thread, &hold)
		offender = thread->stat.dumped_core || hold.count == 1 ? thread->tid : offender;
	copied = copied && !fs_failed(copy(stops, &process, &hold, tid, offender, &files));
	fs_hold_resume(tid, stop);
	stops->report(stops->context, process.pid, copied ? &files : NULL);
}

/* It will die untraced, the moment that it is resumed. */
static void report_ahead(void *context, const fs_hold *hold)
{
	struct fs_stops *stops = context;
	FS_ARRAY_EACH(thread, hold) {
		siginfo_t info;
		struct status status;
		if (!fs_signal_is_crash(thread->stop) ||
		    ptrace(PTRACE_GETSIGINFO, thread->tid, 0, &info) < 0 ||
		    !read_status(thread->tid, &status) || !is_fatal(&status, &info) ||
		    !claim_death(stops, status.pid))
			continue;
		FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
		struct fs_capture_process process = describe(stops, thread->tid, &status, &info);
		bool copied = !fs_failed(copy(stops, &process, hold, thread->tid, thread->tid, &files));
		stops->report(stops->context, status.pid, copied ? &files : NULL);
	}
}

struct fs_error *fs_stops_init_catches(struct fs_stops *stops)
{
	return fs_catches_init(&stops->catches, report_ahead, stops);
}

bool fs_stops_handle_one(struct fs_stops *stops)
{
	siginfo_t info = { 0 };
	if (!fs_tracees_next(&stops->catches.tracees, &info))
		return false;
	fs_watchdog_feed();
	pid_t tid = info.si_pid;
	int stop = info.si_status;
	if (fs_visit_intercept(tid, info.si_code == CLD_TRAPPED ? stop : 0))
		return true;
	bool is_first = stop >> 8 == PTRACE_EVENT_STOP && !fs_tracees_has(&stops->catches.tracees, tid);
	if (info.si_code != CLD_TRAPPED) {
		fs_dumpers_on_exit(&stops->dumpers, &stops->catches.tracees, tid);
		/* Only now does its real parent hear of the exit. A process's first thread is reported last.
		 */
		waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | __WALL);
		fs_map_forget(&stops->reported, &tid, sizeof tid);
		fs_map_forget(&stops->last_faults, &tid, sizeof tid);
		fs_catches_on_exit(&stops->catches, &info);
	} else if (fs_catches_on_stop(&stops->catches, tid, stop,
				      fs_exits_on_stop(&stops->exits, &stops->catches.tracees, tid, stop)) ||
		   fs_dumpers_on_stop(&stops->dumpers, tid, stop, is_first)) {
		return true;
	} else if (fs_signal_is_crash(stop)) {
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
	fs_oom_witness_fini(&stops->oom);
	fs_exits_fini(&stops->exits);
	fs_catches_fini(&stops->catches);
	fs_map_fini(&stops->dumpers.parents);
	fs_map_fini(&stops->reported);
	fs_map_fini(&stops->last_faults);
}
