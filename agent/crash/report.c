#include "agent/crash/report.h"

#include <signal.h>

#include "agent/crash/stderr_lines.h"
#include "agent/crash/thread.h"
#include "agent/crash/verdict.h"
#include "common/base/text.h"

/* In memory. Packed and compressed, that is well inside the limit on a request. */
#define REPORT_BYTES_MAX (16 * FS_MIB)

enum {
	NOTES_MAX = 6
};

struct report {
	struct fs_remains *remains;
	Fs__Crash *crash;
	struct fs_verdict verdict;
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

	if (!captured->crashed) /* the verdict has left the offender's in the walk */
		FS_TRY(fs_remains_walk(remains, captured, NULL, &report->walk));
	fs_runtimes_mark_machinery(&remains->runtimes, &report->walk);
	FS_TRY(fs_thread_encode(&report->table, &report->walk, &remains->target, thread));
	return list_modules(report);
}

static struct fs_error *encode_exception(struct report *report, const struct fs_exception *exception,
					 Fs__Exception **ret)
{
	FS_TRY(fs_exception_encode(&report->table, exception, &report->remains->target, ret));
	if (report->remains->process.secrecy == FS_SET_UID)
		(*ret)->message = "";
	return NULL;
}

/* With a signal, an exception may be only one that the thread was handling. One without is a catch's too. */
static bool died_of_exception(const struct report *report)
{
	static const char *const kinds[] = { FS_UNHANDLED_EXCEPTION, FS_PANIC, FS_FATAL_ERROR,
					     FS_OUT_OF_MEMORY, NULL };
	return !report->remains->process.signal.number || fs_matches_any(kinds, report->verdict.kind);
}

static struct fs_error *add_exceptions(struct report *report)
{
	const struct fs_findings *findings = &report->verdict.findings;
	Fs__Crash *crash = report->crash;
	if (!findings->exception_count || !died_of_exception(report))
		return NULL;
	FS_TRY(encode_exception(report, findings->exceptions, &crash->exception));
	FS_NEED(FS_ARENA_NEW(report->table.arena, crash->inner_exceptions, findings->exception_count));
	for (size_t i = 1; i < findings->exception_count; i++)
		FS_TRY(encode_exception(report, &findings->exceptions[i],
					&crash->inner_exceptions[crash->n_inner_exceptions++]));
	return NULL;
}

static struct fs_error *describe_death(struct fs_arena *arena, const struct report *report)
{
	const struct fs_capture_process *process = &report->remains->process;
	const struct fs_verdict *verdict = &report->verdict;
	Fs__Crash *crash = report->crash;
	crash->death_id = process->death_id;
	crash->boot_ns = process->died;
	crash->pid = (uint32_t)process->pid;
	crash->uptime_ns = process->died - process->started;
	crash->kind = verdict->kind;
	crash->method = process->by_core_handler ? "core" : "trace";
	crash->signal_code = process->signal.code;
	crash->has_fault_address = verdict->cause.signal.has_fault_address;
	crash->fault_address = verdict->cause.signal.fault_address;
	crash->sent_from_outside = process->sent_from_outside;
	crash->in_fault_handler = verdict->in_fault_handler;
	FS_NEED(crash->program = fs_text_clean(arena, fs_path_name(process->executable), FS_MODULE_MAX));
	struct fs_application application;
	fs_runtimes_describe(&report->remains->runtimes, &report->remains->target, &application);
	FS_NEED(!application.is_hosted ||
		(crash->application = fs_text_clean(arena, application.name, FS_MODULE_MAX)));
	crash->exit_status = (uint32_t)process->exit.status;
	FS_NEED(crash->exit_status || (crash->signal = fs_arena_printf(
					       arena, "SIG%s", sigabbrev_np(process->signal.number) ?: "?")));
	return NULL;
}

static struct fs_error *add_note(struct fs_arena *arena, Fs__Crash *crash, const char *note)
{
	FS_NEED(note && (crash->notes || FS_ARENA_NEW(arena, crash->notes, NOTES_MAX)));
	if (crash->n_notes < NOTES_MAX)
		crash->notes[crash->n_notes++] = note;
	return NULL;
}

static struct fs_error *add_last_words(struct fs_arena *arena, const struct report *report)
{
	struct fs_capture_process *process = &report->remains->process;
	struct fs_last_words *words = &process->last_words;
	Fs__Crash *crash = report->crash;
	/* What a runtime says of a panic is the program's own text, as an exception's message is. */
	if (process->secrecy == FS_SET_UID && (process->exit.status || fs_equal(crash->kind, FS_PANIC)))
		words->message[0] = '\0';
	FS_NEED(crash->message = fs_text_clean(arena, fs_text_trim(words->message), FS_WORDS_MAX));
	if (!words->exception_type[0] || crash->exception)
		return NULL;
	const char *type = fs_text_clean(arena, words->exception_type, FS_WORDS_MAX);
	FS_NEED(type);
	if (!process->exit.status && !(process->signal.number && died_of_exception(report)))
		return add_note(
			arena, crash,
			fs_arena_printf(arena, "The thread was handling an exception of the type %s.", type));
	FS_NEED(FS_MESSAGE_NEW(arena, crash->exception, exception));
	crash->exception->type = type;
	FS_NEED(crash->exception->message = fs_text_clean(
			arena, process->secrecy == FS_SET_UID ? "" : words->exception_message, FS_WORDS_MAX));
	return NULL;
}

static struct fs_error *add_registers(struct fs_arena *arena, const struct report *report)
{
	Fs__Crash *crash = report->crash;
	struct fs_registers registers = fs_registers_from_ptrace(&report->verdict.cause.registers);
	FS_NEED(FS_ARENA_NEW(arena, crash->registers, FS_REGISTER_COUNT));
	for (unsigned number = 0; number < FS_REGISTER_COUNT; number++) {
		const char *name = fs_register_name(number, registers.is_32_bit);
		Fs__Register *message;
		if (!name)
			continue;
		FS_NEED(FS_MESSAGE_NEW(arena, message, register));
		message->name = name;
		message->value = registers.value[number];
		crash->registers[crash->n_registers++] = message;
	}
	return NULL;
}

/* Whoever may read the fleet's crashes is not root on this host. */
static struct fs_error *add_contents(struct fs_arena *arena, const struct report *report, size_t stderr_lines)
{
	const struct fs_remains *remains = report->remains;
	Fs__Crash *crash = report->crash;
	FS_TRY(add_last_words(arena, report));
	if (remains->process.secrecy == FS_SET_UID)
		return add_note(arena, crash,
				"Registers, standard error and an exception's message are withheld: the "
				"program gained privileges when it started.");
	if (remains->process.secrecy == FS_PROTECTED)
		FS_TRY(add_note(arena, crash,
				"Registers are withheld: the process changed its credentials or forbade "
				"dumps, so only root may see its memory."));
	else if (report->verdict.has_offender && !crash->exit_status)
		FS_TRY(add_registers(arena, report));
	return fs_stderr_lines_add(arena, remains, stderr_lines, crash);
}

struct fs_error *fs_crash_report(struct fs_arena *arena, struct fs_remains *remains, size_t stderr_lines,
				 Fs__Crash **ret)
{
	Fs__Crash *crash;
	FS_NEED(FS_MESSAGE_NEW(arena, crash, crash) &&
		FS_ARENA_NEW(arena, crash->threads, remains->threads.count) &&
		FS_ARENA_NEW(arena, crash->modules, remains->target.mappings.count));
	FS_AUTO(report) struct report report = { .remains = remains, .crash = crash, .table.arena = arena };
	FS_TRY(fs_verdict_reach(remains, &report.walk, &report.verdict));
	FS_ARRAY_EACH(thread, &remains->threads) {
		if (arena->used < REPORT_BYTES_MAX)
			FS_TRY(add_thread(&report, thread));
		else
			crash->omitted_threads++;
		/* Right after the offender's, so that an abridged report keeps their frames. */
		if (thread == remains->threads.items)
			FS_TRY(add_exceptions(&report));
	}
	FS_TRY(describe_death(arena, &report));
	FS_TRY(add_contents(arena, &report, stderr_lines));
	if (!remains->mappings.count)
		FS_TRY(add_note(arena, crash, "The process was killed before its memory could be read."));
	if (remains->process.lacks_threads)
		FS_TRY(add_note(arena, crash,
				remains->process.exit.pass.is_sampled
					? "Only the innermost stack of one thread was copied: it could not "
					  "be held when it failed."
					: "Only the thread that failed was copied: the process might have "
					  "lived on."));
	const char *problem = fs_runtimes_find_problem(&remains->runtimes);
	if (problem)
		FS_TRY(add_note(arena, crash, fs_arena_printf(arena, "Note that %s.", problem)));
	if (remains->lacks_source)
		FS_TRY(add_note(arena, crash,
				"Inlined frames and lines are left out: an attempt to read them failed."));
	*ret = crash;
	return fs_frame_table_export(&report.table, &crash->frames, &crash->n_frames);
}

static void keep_frames(Fs__Crash *crash, const Fs__Stack *stack)
{
	for (size_t i = 0; stack && i < stack->n_frames; i++)
		crash->n_frames = FS_MAX(crash->n_frames, stack->frames[i] + 1);
}

Fs__Crash fs_crash_abridge(const Fs__Crash *whole)
{
	Fs__Crash crash = *whole;
	crash.abridged = true;
	crash.n_threads = FS_MIN(whole->n_threads, 1);
	crash.omitted_threads += (uint32_t)(whole->n_threads - crash.n_threads);
	crash.n_registers = crash.n_stderr_lines = crash.n_frames = 0;
	crash.has_fault_address = false;
	/* Frames are numbered in order of appearance, so those of the first thread and the exceptions come
	 * first. */
	keep_frames(&crash, crash.n_threads ? crash.threads[0]->stack : NULL);
	keep_frames(&crash, crash.exception ? crash.exception->stack : NULL);
	for (size_t i = 0; i < crash.n_inner_exceptions; i++)
		keep_frames(&crash, crash.inner_exceptions[i]->stack);
	return crash;
}
