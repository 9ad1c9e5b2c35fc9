#include "agent/trace/hit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ptrace.h>

#include "agent/capture/registers_x86_64.h"
#include "agent/capture/signals.h"
#include "agent/capture/writer.h"
#include "common/base/text.h"

/* No overflow faults further below the stack pointer; a runtime's own faults, as for null checks, mostly do.
 */
#define BELOW_STACK_MAX (64 * FS_KIB)

void fs_cleanup_hit(struct fs_hit *hit)
{
	fs_array_fini(&hit->hold);
	fs_descriptors_close(&hit->files);
}

static bool is_stack_overflow(const struct fs_family *family, struct fs_relative_thread *thread,
			      const siginfo_t *info)
{
	struct fs_relative *process = thread->process;
	struct fs_capture_signal signal = fs_signal_describe(info);
	struct user_regs_struct held;
	if (!fs_signal_is_fault(info) || ptrace(PTRACE_GETREGS, thread->tid, 0, &held) < 0 ||
	    (signal.has_fault_address && signal.fault_address + BELOW_STACK_MAX < fs_held_sp(&held)))
		return false;
	FS_AUTO(buffer) struct fs_buffer maps = { 0 };
	FS_AUTO(array) FS_ARRAY(struct fs_proc_mapping) mappings = { 0 };
	if ((!process->runtimes.generation && !fs_family_load(family, process)) ||
	    fs_failed(fs_proc_read(thread->tid, "maps", &maps)))
		return false;
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)maps.data; fs_proc_next_mapping(&rest, &mapping);)
		if (!fs_array_push(&mappings, mapping))
			return false;
	struct fs_registers registers = fs_registers_from_ptrace(&held);
	static const struct fs_walk no_walk;
	static const struct fs_last_words no_words;
	struct fs_death death = { .signal = signal.number,
				  .has_fault_address = signal.has_fault_address,
				  .fault_address = signal.fault_address,
				  .registers = &registers,
				  .walk = &no_walk,
				  .last_words = &no_words,
				  .mappings = mappings.items,
				  .mapping_count = mappings.count };
	return fs_equal(fs_runtimes_classify(&process->runtimes, &death), FS_STACK_OVERFLOW);
}

bool fs_hit_is_wished(const struct fs_family *family, struct fs_relative_thread *thread,
		      const siginfo_t *signal)
{
	return family->wishes->signals & fs_signal_bit(signal->si_signo) ||
	       (family->wishes->stack_overflow && is_stack_overflow(family, thread, signal));
}

static struct fs_error *add_threads(struct fs_held_process *held, const fs_hold *hold, pid_t offender)
{
	FS_NEED(fs_array_push(&held->threads,
			      (struct fs_capture_thread){ .tid = offender, .crashed = true }));
	FS_ARRAY_EACH(stopped, hold) {
		if (stopped->tid != offender)
			FS_NEED(fs_array_push(&held->threads,
					      (struct fs_capture_thread){ .tid = stopped->tid }));
		struct fs_capture_thread *thread =
			&held->threads.items[stopped->tid == offender ? 0 : held->threads.count - 1];
		memcpy(thread->name, stopped->stat.name, sizeof thread->name);
		thread->has_registers =
			stopped->stop && ptrace(PTRACE_GETREGS, stopped->tid, 0, &thread->registers) == 0;
	}
	return NULL;
}

static void describe_signal(struct fs_hit *hit, struct fs_held_process *held, const siginfo_t *signal)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	fs_error_free(fs_proc_read(held->process.pid, "status", &status));
	pid_t inner_pid = (pid_t)fs_proc_status_field(&status, "NStgid", 10) ?: held->process.pid;
	held->process.signal = fs_signal_describe(signal);
	held->process.sent_from_outside = fs_signal_is_from_outside(signal, inner_pid);
	hit->news.hit.signal = *signal;
}

/* A thread that has run on may have freed the exception, and what is there now would be a guess. */
static void describe_throw(struct fs_hit *hit, struct fs_held_process *held,
			   const struct fs_relative_thread *thread, const struct fs_throw *thrown)
{
	struct fs_capture_thread *offender = &held->threads.items[0];
	struct fs_last_words *words = &held->process.last_words;
	const struct fs_registers *then = &thrown->record.sample.registers;
	struct fs_registers now = fs_registers_from_ptrace(&offender->registers);
	snprintf(words->exception_type, sizeof words->exception_type, "%s", thrown->type);
	hit->news.hit.late =
		memcmp(now.value, then->value, sizeof now.value) != 0 || !thread->breakpoint.brake;
	if (hit->news.hit.late) {
		fs_held_set_registers(&offender->registers, then);
		offender->has_registers = true;
		held->sampled_stack = &thrown->record.sample.stack;
	} else if (thread->process->throw_ops->read_message) {
		struct fs_memory live = fs_live_memory(&thread->tid);
		thread->process->throw_ops->read_message(then, &live, words);
	}
}

struct fs_error *fs_hit_take(struct fs_hit *hit, const struct fs_relative_thread *thread,
			     const siginfo_t *signal, const struct fs_throw *thrown, size_t budget,
			     bool for_stranger)
{
	char path[FS_PROC_PATH_MAX];
	hit->news = (struct fs_catch_news){ .kind = FS_CATCH_HIT, .hit.time = fs_clock_wall() };
	FS_AUTO(held_process)
	struct fs_held_process held = {
		.proc = open(fs_proc_path(path, thread->tid, ""), O_PATH | O_DIRECTORY | O_CLOEXEC),
		.process.pid = thread->process->pid,
		.for_stranger = for_stranger,
	};
	FS_TRY(fs_hold_stop(held.process.pid, &hit->hold));
	FS_TRY(add_threads(&held, &hit->hold, thread->tid));
	/* After an exec, a sample would be unwound through another program. */
	int stop = fs_hold_peek(thread->tid);
	if (signal ? stop != signal->si_signo : !stop || stop >> 8 == PTRACE_EVENT_EXEC)
		return fs_error_new(FS_GONE, "the moment has passed");
	if (signal)
		describe_signal(hit, &held, signal);
	else
		describe_throw(hit, &held, thread, thrown);
	return fs_capture_write(&held, budget, &hit->files);
}
