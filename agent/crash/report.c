#include "agent/crash/report.h"

#include <signal.h>

#include "agent/crash/thread.h"
#include "common/base/text.h"

/* A guard against a walk that never ends; no stack that the tracer copies is deeper. */
#define DEPTH_MAX (32 * FS_MIB)
/* In memory. Packed and compressed, that is well inside the limit on a request. */
#define REPORT_BYTES_MAX (16 * FS_MIB)

struct report {
	struct fs_remains *remains;
	Fs__Crash *crash;
	struct fs_capture_fault cause; /* what the kind of death is judged by */
	struct fs_frame_table table;
	struct fs_walk walk;
	struct fs_map modules; /* those listed, by address */
};

static void fs_cleanup_report(struct report *report)
{
	fs_frame_table_fini(&report->table);
	fs_walk_fini(&report->walk);
	fs_map_fini(&report->modules);
}

static struct fs_error *list_modules(struct report *report)
{
	struct fs_arena *arena = report->table.arena;
	FS_ARRAY_EACH(position, &report->walk.folding.kept) {
		const struct fs_module *module = report->walk.steps.items[*position].site->module;
		bool added = false;
		FS_NEED(!module || !module->elf ||
			fs_map_put(&report->modules, &module, sizeof(void *), 0, &added));
		if (!added)
			continue;
		const struct fs_elf *elf = module->elf;
		Fs__Module *message;
		FS_NEED(FS_MESSAGE_NEW(arena, message, module) &&
			(message->name = fs_arena_strdup(arena, module->name)) &&
			(message->build_id.data = fs_arena_copy(arena, elf->build_id, elf->build_id_size)));
		message->build_id.len = elf->build_id_size;
		report->crash->modules[report->crash->n_modules++] = message;
	}
	return NULL;
}

/*
 * A program may die of a signal that only passes on a fault: its handler raises it again or aborts, or has no
 * stack to run on. That is so if the thread's stack still holds the very frame that faulted.
 */
static void find_cause(struct report *report)
{
	const struct fs_capture_process *process = &report->remains->process;
	const struct fs_capture_fault *fault = &process->last_fault;
	if (!fault->signal.number || process->sent_from_outside || process->signal.has_fault_address)
		return;
	struct fs_registers registers = fs_registers_from_ptrace(&fault->registers);
	const struct fs_step *steps = report->walk.steps.items;
	for (size_t i = 0; i < report->walk.steps.count; i++) {
		bool interrupted = i == 0 || (steps[i - 1].site->frame->flags & FS_FRAME_SIGNAL);
		if (interrupted && steps[i].address == registers.value[FS_REGISTER_IP] &&
		    steps[i].sp == registers.value[FS_REGISTER_SP]) {
			report->cause = *fault;
			report->crash->in_fault_handler = i > 0;
			return;
		}
	}
}

static struct fs_error *add_thread(struct report *report, const struct fs_capture_thread *captured)
{
	struct fs_arena *arena = report->table.arena;
	struct fs_remains *remains = report->remains;
	Fs__Thread *thread;
	FS_NEED(FS_MESSAGE_NEW(arena, thread, thread) &&
		(thread->name = fs_text_clean(arena, captured->name, FS_MODULE_MAX)));
	thread->tid = (uint32_t)captured->tid;
	thread->crashed = captured->crashed;
	report->crash->threads[report->crash->n_threads++] = thread;
	if (!captured->has_registers)
		return fs_stack_encode(&report->table, &(struct fs_stack){ .end = FS_END_UNREADABLE },
				       &thread->stack);

	struct fs_memory memory = fs_remains_memory(remains);
	struct fs_walk_input input = {
		.target = &remains->target,
		.memory = &memory,
		.registers = fs_registers_from_ptrace(&captured->registers),
		.depth_max = DEPTH_MAX,
		.step = fs_runtimes_step,
		.step_context = &remains->runtimes,
	};
	const struct fs_capture_signal *fault = remains->process.signal.has_fault_address
							? &remains->process.signal
							: &remains->process.last_fault.signal;
	input.has_fault = captured->crashed && fault->has_fault_address;
	input.fault_address = fault->fault_address;
	FS_TRY(fs_walk(&report->walk, &input));
	if (captured->crashed) {
		report->cause.registers = captured->registers;
		find_cause(report);
	}
	FS_TRY(fs_thread_encode(&report->table, &report->walk, &remains->target, thread));
	return list_modules(report);
}

static const char *classify(const struct report *report)
{
	const struct fs_remains *remains = report->remains;
	const struct fs_capture_thread *first = &remains->threads.items[0];
	struct fs_registers registers = fs_registers_from_ptrace(&report->cause.registers);
	struct fs_death death = {
		.signal = report->cause.signal.number,
		.has_fault_address = report->cause.signal.has_fault_address,
		.fault_address = report->cause.signal.fault_address,
		.registers = first->crashed && first->has_registers ? &registers : NULL,
		.mappings = remains->mappings.items,
		.mapping_count = remains->mappings.count,
	};
	return fs_runtimes_classify(&remains->runtimes, &death);
}

static struct fs_error *describe_death(struct fs_arena *arena, const struct report *report)
{
	const struct fs_capture_process *process = &report->remains->process;
	Fs__Crash *crash = report->crash;
	crash->boot_ns = process->died;
	crash->pid = (uint32_t)process->pid;
	crash->uptime_ns = process->died - process->started;
	crash->kind = classify(report);
	crash->method = "trace";
	crash->signal_code = process->signal.code;
	crash->has_fault_address = report->cause.signal.has_fault_address;
	crash->fault_address = report->cause.signal.fault_address;
	crash->sent_from_outside = process->sent_from_outside;
	FS_NEED(crash->program = fs_text_clean(arena, fs_path_name(process->executable), FS_MODULE_MAX));
	FS_NEED(crash->signal = fs_arena_printf(arena, "SIG%s", sigabbrev_np(process->signal.number) ?: "?"));
	return NULL;
}

struct fs_error *fs_crash_report(struct fs_arena *arena, struct fs_remains *remains, Fs__Crash **ret)
{
	Fs__Crash *crash;
	FS_NEED(FS_MESSAGE_NEW(arena, crash, crash) &&
		FS_ARENA_NEW(arena, crash->threads, remains->threads.count) &&
		FS_ARENA_NEW(arena, crash->modules, remains->target.mappings.count));

	FS_AUTO(report)
	struct report report = { .remains = remains,
				 .crash = crash,
				 .cause.signal = remains->process.signal,
				 .table.arena = arena };
	FS_ARRAY_EACH(thread, &remains->threads) {
		if (arena->used < REPORT_BYTES_MAX)
			FS_TRY(add_thread(&report, thread));
		else
			crash->omitted_threads++;
	}
	FS_TRY(describe_death(arena, &report));
	*ret = crash;
	return fs_frame_table_export(&report.table, &crash->frames, &crash->n_frames);
}
