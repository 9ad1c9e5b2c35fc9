#include "agent/trace/exits.h"

#include <stdio.h>
#include <sys/ptrace.h>

#include "agent/trace/brake.h"
#include "agent/trace/copy.h"
#include "agent/trace/hearing.h"
#include "agent/trace/passes.h"

#define WAKE_INTERVAL (500 * FS_MILLISECOND)
#define SWEEP_INTERVAL (10 * FS_SECOND)

static void on_attach(void *context, pid_t pid)
{
	fs_suspects_on_attach(context, pid);
}

static void on_forget(void *context, pid_t tid)
{
	fs_suspects_forget(context, tid);
}

void fs_exits_start(struct fs_exits *exits, struct fs_tracees *tracees)
{
	exits->is_on = true;
	tracees->observer = (struct fs_tracees_observer){ on_attach, on_forget, &exits->suspects };
}

static bool on_signal(struct fs_suspects *suspects, pid_t tid)
{
	struct fs_suspect_thread *thread = fs_suspects_thread(suspects, tid);
	siginfo_t info;
	if (!thread || !(thread->entry_event || thread->process->tripwires.count) ||
	    ptrace(PTRACE_GETSIGINFO, tid, 0, &info) < 0)
		return false;
	for (unsigned wire = 0; wire < FS_TRIPWIRES_MAX; wire++) {
		if (thread->wires[wire].is_set && fs_brake_is_of(thread->wires[wire].fd, &info)) {
			fs_passes_on_brake(suspects, thread, wire);
			return true;
		}
	}
	bool is_entry = thread->entry_event && fs_brake_is_of(thread->entry_event, &info);
	if (is_entry)
		fs_suspects_on_entry(suspects, thread);
	return is_entry;
}

bool fs_exits_on_stop(struct fs_exits *exits, const struct fs_tracees *tracees, pid_t tid, int stop)
{
	struct fs_suspects *suspects = &exits->suspects;
	int event = stop >> 8;
	if (!exits->is_on || !event)
		return fs_brake_is_possible(stop) && on_signal(suspects, tid);
	/* A new thread and its creator stop in either order. */
	unsigned long born = event == PTRACE_EVENT_STOP ? (unsigned long)tid : 0;
	struct fs_suspect_thread *thread = fs_suspects_thread(suspects, tid);
	if (thread &&
	    (event == PTRACE_EVENT_CLONE || event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK))
		ptrace(PTRACE_GETEVENTMSG, tid, 0, &born);
	if (born && !fs_tracees_has(tracees, (pid_t)born))
		fs_suspects_on_birth(suspects, (pid_t)born);
	else if (event == PTRACE_EVENT_EXEC)
		fs_suspects_on_exec(suspects, tid);
	else if (event == PTRACE_EVENT_EXIT && thread)
		fs_passes_collect(suspects, thread);
	return false;
}

/* A process on its way out, with all its threads held. */
struct trial {
	struct fs_suspects *suspects;
	int status;
	fs_hold hold;
	struct fs_suspect_thread *caller;
	struct user_regs_struct registers; /* the caller's */
	struct fs_deposit *deposits[FS_PASSES_MAX];
	struct fs_pass passes[FS_PASSES_MAX];
	size_t pass_count;
};

static void fs_cleanup_trial(struct trial *trial)
{
	fs_array_fini(&trial->hold);
}

/* The call ends all threads, and any of them may be the first to stop. */
static void hear_threads(struct trial *trial)
{
	FS_ARRAY_EACH(held, &trial->hold) {
		struct fs_suspect_thread *thread = fs_suspects_thread(trial->suspects, held->tid);
		if (!thread || !held->stop)
			continue;
		fs_passes_collect(trial->suspects, thread);
		if (!trial->caller && ptrace(PTRACE_GETREGS, held->tid, 0, &trial->registers) == 0 &&
		    fs_system_call_ends_process(&trial->registers, trial->status))
			trial->caller = thread;
	}
}

static void list_passes(struct trial *trial, pid_t pid)
{
	trial->pass_count = fs_escrow_list(&trial->suspects->escrow, pid, trial->deposits);
	for (size_t i = 0; i < trial->pass_count; i++) {
		struct fs_deposit *deposit = trial->deposits[i];
		struct fs_pass *pass = &deposit->process.exit.pass;
		pass->age = fs_clock_boot() - deposit->process.died;
		pass->thread_has_ended = true;
		/* One that has been joined has run its last instruction, and is past its stop. */
		FS_ARRAY_EACH(held, &trial->hold)
			pass->thread_has_ended &= held->tid != deposit->thread.tid;
		trial->passes[i] = *pass;
	}
}

/* As `judge` answers. Sets the mark's runtime. */
static int ask(const struct trial *trial, struct fs_exit_mark *mark)
{
	FS_AUTO(hearing) struct fs_hearing hearing = { 0 };
	bool is_open = fs_hearing_open(&hearing, trial->suspects, trial->caller, &trial->registers);
	for (size_t i = 0; is_open && i < FS_RUNTIMES_MAX; i++) {
		const struct fs_runtime_ops *runtime = hearing.runtimes.found[i];
		if (!runtime)
			continue;
		size_t count = runtime == trial->caller->process->tripwires.owner ? trial->pass_count : 0;
		int answer = runtime->exits->judge(hearing.runtimes.states[i], &hearing.scene, trial->status,
						   trial->passes, count);
		snprintf(mark->runtime, sizeof mark->runtime, "%s", runtime->name);
		if (answer == FS_EXIT_DIES_HERE || (answer >= 0 && (size_t)answer < count))
			return answer;
	}
	return FS_EXIT_ORDINARY;
}

static struct fs_error *redeem(struct fs_held_process *held, struct fs_deposit *deposit,
			       struct fs_descriptors *out)
{
	int status = held->process.exit.status;
	held->process = deposit->process;
	held->process.exit.status = status;
	if (deposit->files.count) {
		*out = deposit->files;
		deposit->size = deposit->files.count = 0;
		return fs_capture_amend(held, out);
	}
	if (!deposit->sample.size)
		return fs_error_new(FS_LIMIT, "nothing is left of the pass");
	held->sampled_stack = &deposit->sample;
	FS_NEED(fs_array_push(&held->threads, deposit->thread));
	return fs_capture_write(held, 0, out);
}

/* Whether it is worth holding the process for. */
static bool may_be_death(const struct fs_suspect_thread *thread, int status)
{
	struct user_regs_struct registers;
	if (!thread || !status || thread->process->is_judged ||
	    ptrace(PTRACE_GETREGS, thread->tid, 0, &registers) < 0)
		return false;
	return thread->process->awaits_caller ? fs_system_call_ends_process(&registers, status)
					      : !fs_system_call_ends_thread(&registers);
}

pid_t fs_exits_judge(struct fs_exits *exits, pid_t tid, int status, const struct fs_map *last_faults,
		     size_t budget, struct fs_descriptors *out)
{
	const struct fs_suspect_thread *thread = fs_suspects_thread(&exits->suspects, tid);
	if (!may_be_death(thread, status))
		return 0;
	pid_t pid = thread->process->pid;
	FS_AUTO(trial) struct trial trial = { .suspects = &exits->suspects, .status = status };
	fs_error_free(fs_hold_stop(pid, &trial.hold));
	hear_threads(&trial);
	/* Starved of the CPU, it may stop only after the others have gone. */
	thread->process->awaits_caller = !trial.caller;
	thread->process->is_judged = trial.caller;
	if (!trial.caller)
		return 0;
	list_passes(&trial, pid);
	FS_AUTO(held_process)
	struct fs_held_process held = { .proc = fs_copy_open_proc(trial.caller->tid),
					.process = { .pid = pid, .exit.status = status } };
	const struct fs_capture_fault *fault = fs_map_get(last_faults, &trial.caller->tid, sizeof tid);
	if (fault)
		held.process.last_fault = *fault;
	int answer = ask(&trial, &held.process.exit);
	if (answer == FS_EXIT_ORDINARY)
		return 0;
	if (fs_failed(answer >= 0 ? redeem(&held, trial.deposits[answer], out)
				  : fs_copy_threads(&held, &trial.hold, trial.caller->tid) ?: fs_capture_write(&held, budget, out)))
		fs_descriptors_close(out);
	return pid;
}

void fs_exits_tick(struct fs_exits *exits)
{
	int64_t now = fs_clock_boot();
	if (now < exits->next_wake)
		return;
	exits->next_wake = now + WAKE_INTERVAL;
	fs_passes_wake(&exits->suspects);
	if (now < exits->next_sweep)
		return;
	exits->next_sweep = now + SWEEP_INTERVAL;
	fs_suspects_sweep(&exits->suspects);
}

void fs_exits_fini(struct fs_exits *exits)
{
	fs_suspects_fini(&exits->suspects);
}
