#include "agent/trace/suspects.h"

#include "agent/capture/probe.h"
#include "agent/trace/brake.h"
#include "agent/trace/hearing.h"
#include "agent/trace/hold.h"
#include "common/base/watchdog.h"

enum {
	/* A runtime that is loaded late starts threads before it runs the program. */
	BIRTHS_ASKED = 4
};

struct fs_suspect_thread *fs_suspects_thread(const struct fs_suspects *suspects, pid_t tid)
{
	return fs_map_get(&suspects->threads, &tid, sizeof tid);
}

static struct fs_suspect *get_process(const struct fs_suspects *suspects, pid_t pid)
{
	return fs_map_get(&suspects->processes, &pid, sizeof pid);
}

/* NULL when memory runs out. */
static struct fs_suspect_thread *add_thread(struct fs_suspects *suspects, pid_t pid, pid_t tid,
					    uint32_t candidates)
{
	struct fs_suspect *process =
		fs_map_put(&suspects->processes, &pid, sizeof pid, sizeof *process, NULL);
	struct fs_suspect_thread *thread =
		process ? fs_map_put(&suspects->threads, &tid, sizeof tid, sizeof *thread, NULL) : NULL;
	if (thread) {
		*thread = (struct fs_suspect_thread){ tid, process,
						      .rank = tid == pid ? 0 : ++process->births };
		process->pid = pid;
		process->candidates = candidates;
		process->thread_count++;
	} else if (process && !process->thread_count) {
		fs_map_remove(&suspects->processes, process);
	}
	return thread;
}

static void drop_thread(struct fs_suspects *suspects, struct fs_suspect_thread *thread)
{
	struct fs_suspect *process = thread->process;
	fs_watchdog_feed();
	fs_wire_clear(&thread->entry);
	for (size_t i = 0; i < FS_TRIPWIRES_MAX; i++)
		fs_wire_clear(&thread->wires[i]);
	fs_map_remove(&suspects->threads, thread);
	if (--process->thread_count)
		return;
	fs_escrow_drop(&suspects->escrow, process->pid, 0);
	fs_map_remove(&suspects->processes, process);
}

static uint64_t read_taken_signals(pid_t tid)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	return fs_failed(fs_proc_read(tid, "status", &status)) ? UINT64_MAX : fs_brake_taken_signals(&status);
}

static void arm(struct fs_suspect_thread *thread)
{
	const struct fs_tripwires *tripwires = &thread->process->tripwires;
	fs_watchdog_feed();
	for (size_t i = 0; i < tripwires->count; i++) {
		enum fs_tripwire_threads threads = tripwires->all[i].threads;
		if (!thread->wires[i].is_set &&
		    (threads == FS_EVERY_THREAD || thread->rank == (threads == FS_SECOND_THREAD)))
			fs_wire_set(&thread->wires[i], thread->tid, &tripwires->all[i],
				    thread->rank <= 1 ? FS_WIRE_REMEMBERS : FS_WIRE_REMEMBERS_IF_CHEAP,
				    read_taken_signals(thread->tid));
	}
}

static void arm_all(const struct fs_suspects *suspects, struct fs_suspect_thread *one)
{
	if (one->process->thread_count == 1) {
		fs_wire_clear(&one->entry);
		arm(one);
		return;
	}
	FS_MAP_EACH(struct fs_suspect_thread, thread, &suspects->threads) {
		if (thread->process != one->process)
			continue;
		fs_wire_clear(&thread->entry);
		arm(thread);
	}
}

static bool lacks_tripwires(const struct fs_suspect *process)
{
	for (size_t i = 0; !process->tripwires.count && fs_runtime_table[i]; i++)
		if (process->candidates >> i & 1 && fs_runtime_table[i]->exits->find_tripwires)
			return true;
	return false;
}

static void ask_for_tripwires(struct fs_suspects *suspects, struct fs_suspect_thread *thread)
{
	struct fs_tripwires *tripwires = &thread->process->tripwires;
	FS_AUTO(hearing) struct fs_hearing hearing = { 0 };
	if (!lacks_tripwires(thread->process) || !fs_hearing_open(&hearing, suspects, thread, NULL))
		return;
	for (size_t i = 0; i < FS_RUNTIMES_MAX && !tripwires->count; i++) {
		const struct fs_runtime_ops *runtime = hearing.runtimes.found[i];
		if (!runtime || !runtime->exits->find_tripwires)
			continue;
		tripwires->count = runtime->exits->find_tripwires(hearing.runtimes.states[i], &hearing.scene,
								  tripwires->all);
		tripwires->owner = tripwires->count ? runtime : NULL;
	}
	if (tripwires->count)
		arm_all(suspects, thread);
}

/* The loader has mapped the program's libraries by the time that it jumps there. */
static void await_entry(struct fs_suspect_thread *thread, uint64_t entry)
{
	if (entry && !thread->rank && !thread->entry_event && lacks_tripwires(thread->process) &&
	    fs_wire_set(&thread->entry, thread->tid, &(struct fs_tripwire){ .address = entry },
			FS_WIRE_FORGETS, read_taken_signals(thread->tid)))
		thread->entry_event = thread->entry.fd;
}

void fs_suspects_on_attach(struct fs_suspects *suspects, pid_t pid)
{
	pid_t reader = fs_proc_live_thread(pid);
	const struct fs_program *program =
		fs_hold_is_ours(reader) ? fs_programs_get(&suspects->programs, reader) : NULL;
	uint32_t candidates = program ? program->candidates | fs_programs_find_by_libraries(reader) : 0;
	FS_AUTO(array) fs_pids tids = { 0 };
	if (!candidates || fs_failed(fs_proc_list(pid, &tids)))
		return;
	FS_ARRAY_EACH(tid, &tids) {
		struct fs_suspect_thread *thread =
			!fs_suspects_thread(suspects, *tid) && fs_hold_is_ours(*tid)
				? add_thread(suspects, pid, *tid, candidates)
				: NULL;
		if (thread)
			arm(thread);
	}
	struct fs_suspect_thread *thread = fs_suspects_thread(suspects, reader);
	if (!thread)
		return;
	/* In this order, as it may be loading its libraries just now. */
	await_entry(thread, fs_probe_entry(reader));
	ask_for_tripwires(suspects, thread);
}

void fs_suspects_on_birth(struct fs_suspects *suspects, pid_t tid)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	if (!fs_map_count(&suspects->threads) || fs_suspects_thread(suspects, tid) || !fs_hold_is_ours(tid) ||
	    fs_failed(fs_proc_read(tid, "status", &status)))
		return;
	pid_t pid = (pid_t)fs_proc_status_field(&status, "Tgid", 10);
	const struct fs_suspect *origin =
		get_process(suspects, pid != tid ? pid : (pid_t)fs_proc_status_field(&status, "PPid", 10));
	struct fs_suspect_thread *thread = origin ? add_thread(suspects, pid, tid, origin->candidates) : NULL;
	if (!thread)
		return;
	thread->process->tripwires = origin->tripwires;
	arm(thread);
	if (thread->rank && thread->rank <= BIRTHS_ASKED)
		ask_for_tripwires(suspects, thread);
}

static struct fs_tripwires moved(struct fs_tripwires tripwires, uint64_t distance)
{
	for (size_t i = 0; i < tripwires.count; i++)
		tripwires.all[i].address += distance;
	return tripwires;
}

/* Whichever thread made the call is now the first, and the only one. */
void fs_suspects_on_exec(struct fs_suspects *suspects, pid_t pid)
{
	fs_suspects_forget(suspects, pid);
	if (get_process(suspects, pid)) {
		FS_MAP_EACH(struct fs_suspect_thread, thread, &suspects->threads)
			if (thread->process->pid == pid)
				drop_thread(suspects, thread);
	}
	struct fs_program *program = fs_programs_get(&suspects->programs, pid);
	struct fs_suspect_thread *thread =
		program && program->candidates ? add_thread(suspects, pid, pid, program->candidates) : NULL;
	uint64_t entry = thread && lacks_tripwires(thread->process) ? fs_probe_entry(pid) : 0;
	if (!entry)
		return;
	thread->process->tripwires = moved(program->tripwires, entry);
	arm(thread);
	ask_for_tripwires(suspects, thread);
	program->tripwires = moved(thread->process->tripwires, -entry);
	await_entry(thread, entry);
}

void fs_suspects_on_entry(struct fs_suspects *suspects, struct fs_suspect_thread *thread)
{
	fs_wire_clear(&thread->entry);
	ask_for_tripwires(suspects, thread);
}

void fs_suspects_forget(struct fs_suspects *suspects, pid_t tid)
{
	struct fs_suspect_thread *thread = fs_suspects_thread(suspects, tid);
	if (thread)
		drop_thread(suspects, thread);
}

void fs_suspects_rest(struct fs_suspect_thread *thread, bool is_resting)
{
	uint64_t taken = is_resting ? UINT64_MAX : read_taken_signals(thread->tid);
	for (struct fs_wire *wire = thread->wires; wire < thread->wires + FS_TRIPWIRES_MAX; wire++)
		if (wire->is_set)
			wire->brake = fs_brake_choose(wire->fd, wire->brake, taken);
	thread->is_resting = is_resting;
}

/* Its signals may have been blocked for only a moment. */
static void mend_brakes(struct fs_suspect_thread *thread)
{
	for (struct fs_wire *wire = thread->wires; wire < thread->wires + FS_TRIPWIRES_MAX; wire++)
		if (wire->is_set && !wire->brake && !thread->is_resting)
			wire->brake = fs_brake_choose(wire->fd, 0, read_taken_signals(thread->tid));
}

void fs_suspects_sweep(struct fs_suspects *suspects)
{
	FS_MAP_EACH(struct fs_suspect_thread, thread, &suspects->threads)
		if (!fs_hold_is_ours(thread->tid))
			drop_thread(suspects, thread);
		else
			mend_brakes(thread);
	if (suspects->modules)
		fs_modules_sweep(suspects->modules, fs_clock_boot());
}

void fs_suspects_fini(struct fs_suspects *suspects)
{
	FS_MAP_EACH(struct fs_suspect_thread, thread, &suspects->threads)
		drop_thread(suspects, thread);
	fs_escrow_fini(&suspects->escrow);
	fs_programs_fini(&suspects->programs);
	fs_modules_free(fs_take(suspects->modules));
}
