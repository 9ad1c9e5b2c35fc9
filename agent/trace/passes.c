#include "agent/trace/passes.h"

#include <stdio.h>

#include "agent/capture/registers_x86_64.h"
#include "agent/trace/copy.h"
#include "agent/trace/hearing.h"

#define STACK_BUDGET (16 * FS_MIB)
/* A process is held for so many passes in a row, and then for one in each interval. */
#define PASS_INTERVAL (500 * FS_MILLISECOND)
#define PASS_CREDIT (16 * PASS_INTERVAL)

/* The first thread has credit of its own: workers that fail all day must not use it up. */
static int64_t *rested(const struct fs_suspect_thread *thread)
{
	return &thread->process->rested[thread->rank != 0];
}

static bool has_credit(const struct fs_suspect_thread *thread, int64_t now)
{
	return *rested(thread) < now + PASS_CREDIT;
}

/* NULL when memory runs out. */
static struct fs_deposit *new_deposit(const struct fs_suspect_thread *thread,
				      const struct fs_capture_thread *copied, unsigned wire)
{
	struct fs_deposit *deposit = calloc(1, sizeof *deposit);
	if (!deposit)
		return NULL;
	struct fs_exit_mark *mark = &deposit->process.exit;
	*mark = (struct fs_exit_mark){ .is_pass = true, .pass = { wire, .is_first_thread = !thread->rank } };
	snprintf(mark->runtime, sizeof mark->runtime, "%s", thread->process->tripwires.owner->name);
	deposit->process.pid = thread->process->pid;
	deposit->process.died = fs_clock_boot();
	deposit->thread = *copied;
	return deposit;
}

static struct fs_capture_thread copy_stopped(pid_t tid)
{
	struct fs_held_thread stopped = { .tid = tid, .stop = fs_hold_peek(tid) };
	fs_error_free(fs_proc_stat(tid, &stopped.stat));
	return fs_copy_thread(&stopped, true);
}

static struct fs_error *capture(struct fs_deposit *deposit)
{
	FS_AUTO(held_process)
	struct fs_held_process held = { .proc = fs_copy_open_proc(deposit->thread.tid),
					.process = deposit->process };
	FS_AUTO(array) fs_hold hold = { 0 };
	held.process.lacks_threads = !deposit->is_doomed;
	if (deposit->is_doomed)
		FS_TRY(fs_hold_stop(held.process.pid, &hold)
			       ?: fs_copy_threads(&held, &hold, deposit->thread.tid));
	else
		FS_NEED(fs_array_push(&held.threads, deposit->thread));
	FS_TRY(fs_capture_write(&held, STACK_BUDGET, &deposit->files));
	deposit->process = held.process;
	deposit->size = (size_t)lseek(deposit->files.fds[0], 0, SEEK_END);
	return NULL;
}

static enum fs_pass_verdict ask(struct fs_suspects *suspects, const struct fs_suspect_thread *thread,
				const struct user_regs_struct *registers, unsigned wire, uint64_t *note)
{
	const struct fs_runtime_ops *owner = thread->process->tripwires.owner;
	FS_AUTO(hearing) struct fs_hearing hearing = { 0 };
	if (!owner->exits->on_pass)
		return FS_PASS_SUSPECT;
	bool is_open = fs_hearing_open(&hearing, suspects, thread, registers);
	for (size_t i = 0; is_open && i < FS_RUNTIMES_MAX; i++)
		if (hearing.runtimes.found[i] == owner)
			return owner->exits->on_pass(hearing.runtimes.states[i], &hearing.scene, wire, note);
	return FS_PASS_HARMLESS;
}

/* A brake that was blocked takes hold much later. */
static bool is_at_tripwire(const struct fs_suspect_thread *thread, unsigned wire,
			   const struct user_regs_struct *held)
{
	const struct fs_tripwire *place = &thread->process->tripwires.all[wire];
	struct fs_registers now = fs_registers_from_ptrace(held);
	struct fs_record then;
	if (!place->is_variable)
		return now.value[FS_REGISTER_IP] == place->address;
	return !fs_wire_last_sample(&thread->wires[wire], &then) ||
	       memcmp(now.value, then.sample.registers.value, sizeof now.value) == 0;
}

void fs_passes_on_brake(struct fs_suspects *suspects, struct fs_suspect_thread *thread, unsigned wire)
{
	int64_t now = fs_clock_boot();
	if (!has_credit(thread, now)) {
		fs_suspects_rest(thread, true);
		return;
	}
	*rested(thread) = FS_MAX(*rested(thread), now) + PASS_INTERVAL;
	struct fs_capture_thread copied = copy_stopped(thread->tid);
	if (!copied.has_registers || !is_at_tripwire(thread, wire, &copied.registers))
		return;
	fs_wire_was_tripped(&thread->wires[wire]);
	uint64_t note = 0;
	enum fs_pass_verdict verdict = ask(suspects, thread, &copied.registers, wire, &note);
	if (verdict == FS_PASS_HARMLESS)
		return;
	for (size_t i = 0; i < FS_TRIPWIRES_MAX; i++)
		fs_wire_was_tripped(&thread->wires[i]); /* this pass replaces any before it */
	fs_escrow_drop(&suspects->escrow, thread->process->pid, thread->tid);
	struct fs_deposit *deposit = verdict == FS_PASS_CLEARS ? NULL : new_deposit(thread, &copied, wire);
	if (!deposit)
		return;
	deposit->process.exit.pass.note = note;
	deposit->is_doomed = verdict == FS_PASS_DOOMED;
	if (fs_failed(capture(deposit)))
		fs_descriptors_close(&deposit->files);
	fs_escrow_put(&suspects->escrow, deposit);
}

static void add_sample(struct fs_deposit *deposit, const struct fs_record *record)
{
	const struct fs_region *stack = &record->sample.stack;
	uint8_t *bytes = stack->size ? malloc(stack->size) : NULL;
	if (!bytes)
		return;
	deposit->sample =
		(struct fs_region){ stack->address, memcpy(bytes, stack->data, stack->size), stack->size };
	deposit->size = stack->size;
	deposit->process.died = record->time;
	fs_held_set_registers(&deposit->thread.registers, &record->sample.registers);
	deposit->thread.has_registers = true;
}

void fs_passes_collect(struct fs_suspects *suspects, struct fs_suspect_thread *thread)
{
	int64_t newest = 0;
	for (unsigned wire = 0; wire < FS_TRIPWIRES_MAX; wire++) {
		struct fs_record record;
		if (!fs_wire_was_tripped(&thread->wires[wire]))
			continue;
		struct fs_capture_thread copied = copy_stopped(thread->tid);
		bool has_sample = fs_wire_last_sample(&thread->wires[wire], &record);
		struct fs_deposit *deposit =
			has_sample && record.time < newest ? NULL : new_deposit(thread, &copied, wire);
		if (!deposit)
			continue;
		deposit->process.exit.pass.is_sampled = deposit->process.lacks_threads = true;
		if (has_sample)
			add_sample(deposit, &record);
		newest = deposit->process.died;
		fs_escrow_put(&suspects->escrow, deposit);
	}
}

void fs_passes_wake(const struct fs_suspects *suspects)
{
	int64_t now = fs_clock_boot();
	FS_MAP_EACH(struct fs_suspect_thread, thread, &suspects->threads)
		if (thread->is_resting && has_credit(thread, now))
			fs_suspects_rest(thread, false);
}
