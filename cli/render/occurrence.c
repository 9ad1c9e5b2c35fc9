#include "cli/render/occurrence.h"

#include <inttypes.h>

#include "cli/render/render.h"
#include "common/base/clock.h"
#include "common/base/text.h"

enum {
	THREADS_NAMED_MAX = 64,
	REGISTERS_PER_LINE = 3,
};

struct fs_error *fs_occurrence_decode(struct fs_arena *arena, const Fs__Occurrence *message,
				      struct fs_occurrence *ret)
{
	FS_TRY(fs_reply_needs(message, "occurrence"));
	const Fs__Crash *crash = message->crash;
	FS_TRY(fs_reply_needs(message->host, "host") ?: fs_reply_needs(crash, "crash"));
	FS_TRY(fs_reply_needs(crash->workload, "workload"));
	struct fs_frame *frames = NULL;
	FS_TRY(fs_frames_decode(arena, crash->frames, crash->n_frames, &frames));
	ret->message = message;
	FS_NEED(FS_ARENA_NEW(arena, ret->stacks, crash->n_threads));
	for (size_t i = 0; i < crash->n_threads; i++)
		FS_TRY(fs_thread_decode(arena, crash->threads[i], frames, crash->n_frames, &ret->stacks[i]));
	return fs_exceptions_decode(arena, crash, frames, &ret->exceptions);
}

static const char *capture_text(const char *method)
{
	if (fs_equal(method, "trace"))
		return "by the tracer";
	if (fs_equal(method, "core"))
		return "by the core handler";
	return fs_equal(method, "kernel-log") ? "from the kernel's log" : method;
}

static void put_process(struct fs_page *page, const Fs__Crash *crash)
{
	char uptime[FS_TIME_TEXT_MAX];
	const char *release = crash->workload->release;
	fs_page_field(page, "Process",
		      fs_page_format(page, "%s, PID %u%s%s%s%s", crash->program, crash->pid,
				     crash->uptime_ns ? ", up for " : "",
				     crash->uptime_ns ? fs_format_duration(crash->uptime_ns, uptime) : "",
				     *release ? ", release " : "", release));
	const char *address = crash->has_fault_address
				      ? fs_page_format(page, " at address 0x%" PRIx64, crash->fault_address)
				      : "";
	if (crash->exit_status)
		fs_page_field(page, "Exit", fs_page_format(page, "status %u", crash->exit_status));
	if (*crash->signal)
		fs_page_field(page, "Signal",
			      fs_page_format(page, "%s%s%s", crash->signal, address,
					     crash->sent_from_outside ? ", sent by another process" : ""));
}

void fs_occurrence_put_facts(struct fs_page *page, const struct fs_occurrence *occurrence)
{
	const Fs__Crash *crash = occurrence->message->crash;
	put_process(page, crash);
	if (occurrence->exceptions.count)
		fs_page_field(page, "Exception", fs_exception_text(page, &occurrence->exceptions.items[0]));
	fs_page_field(page, "Message", crash->message);
	fs_page_field(
		page, "Captured",
		fs_page_format(
			page, "%s%s", capture_text(crash->method),
			crash->abridged
				? "; abridged in a storm, so the addresses are those of an earlier death"
				: ""));
	for (size_t i = 0; i < crash->n_notes; i++)
		fs_page_field(page, i ? "" : "Notes", crash->notes[i]);
}

static bool look_alike(const Fs__Thread *a, const Fs__Thread *b)
{
	bool alike = a->n_places == b->n_places && a->stack->end == b->stack->end && !a->stack->n_folds &&
		     !b->stack->n_folds && !a->crashed && !b->crashed;
	for (size_t i = 0; alike && i < a->n_places; i++)
		alike = a->places[i]->address == b->places[i]->address;
	return alike;
}

/* A pool's idle threads share one listing. */
static struct fs_error *put_threads(struct fs_page *page, const Fs__Crash *crash,
				    const struct fs_stack *stacks, const char *mark)
{
	bool *shown;
	FS_NEED(FS_ARENA_NEW(page->arena, shown, crash->n_threads));
	for (size_t i = 0; i < crash->n_threads; i++) {
		if (shown[i])
			continue;
		FS_AUTO(buffer) struct fs_buffer names = { 0 };
		size_t count = 0;
		for (size_t j = i; j < crash->n_threads; j++) {
			if (j != i && (shown[j] || !look_alike(crash->threads[i], crash->threads[j])))
				continue;
			shown[j] = true;
			if (count < THREADS_NAMED_MAX)
				fs_buffer_printf(&names, "%s%u \"%s\"", count ? ", " : "",
						 crash->threads[j]->tid, crash->threads[j]->name);
			count++;
		}
		if (count > THREADS_NAMED_MAX)
			fs_buffer_printf(&names, " and %zu more", count - THREADS_NAMED_MAX);
		FS_TRY(fs_buffer_check(&names));
		fs_page_blank_line(page);
		fs_page_paragraph(page, 2,
				  fs_page_format(page, "Thread%s %s%s", count > 1 ? "s" : "",
						 fs_buffer_text(&names),
						 crash->threads[i]->crashed ? mark : ""));
		fs_stack_text(page, &stacks[i], crash->threads[i]);
	}
	if (crash->omitted_threads)
		fs_page_line(page, "%u more threads did not fit into the report.", crash->omitted_threads);
	return NULL;
}

static void put_registers(struct fs_page *page, const Fs__Crash *crash)
{
	fs_page_blank_line(page);
	fs_page_line(page, "Registers");
	for (size_t first = 0; first < crash->n_registers; first += REGISTERS_PER_LINE) {
		const char *line = "";
		for (size_t i = first; i < FS_MIN(first + REGISTERS_PER_LINE, crash->n_registers); i++)
			line = fs_page_format(page, "%s %6s 0x%016" PRIx64, line, crash->registers[i]->name,
					      crash->registers[i]->value);
		fs_page_line(page, "%s", line);
	}
}

static struct fs_error *put_remains(struct fs_page *page, const struct fs_occurrence *occurrence,
				    const char *mark)
{
	const Fs__Crash *crash = occurrence->message->crash;
	fs_traces_text(page, &occurrence->exceptions);
	FS_TRY(put_threads(page, crash, occurrence->stacks, mark));
	if (!crash->n_threads) {
		fs_page_blank_line(page);
		fs_page_line(page, "No stack is known: the process was gone before it could be read.");
	}
	if (crash->n_stderr_lines) {
		fs_page_blank_line(page);
		fs_page_line(page, "Last lines of standard error");
	}
	for (size_t i = 0; i < crash->n_stderr_lines; i++)
		fs_page_line(page, "  | %s", crash->stderr_lines[i]);
	if (crash->n_registers)
		put_registers(page, crash);
	return NULL;
}

struct fs_error *fs_occurrence_put_remains(struct fs_page *page, const struct fs_occurrence *occurrence)
{
	return put_remains(page, occurrence, " (crashed)");
}

struct fs_error *fs_occurrence_put_moment(struct fs_page *page, const struct fs_occurrence *occurrence)
{
	return put_remains(page, occurrence, " (caught)");
}

static json_t *threads_json(struct fs_page *page, const Fs__Crash *crash, const struct fs_stack *stacks)
{
	json_t *list = json_array();
	for (size_t i = 0; i < crash->n_threads; i++) {
		const Fs__Thread *thread = crash->threads[i];
		json_t *identity = FS_JSON_OBJECT({ "tid", fs_json_count(thread->tid) },
						  { "name", json_string(thread->name) },
						  { "crashed", thread->crashed ? json_true() : json_null() });
		list = fs_json_append(list, fs_json_merge(identity, fs_stack_json(page, &stacks[i], thread)));
	}
	return list;
}

static json_t *labels_json(const Fs__Workload *workload)
{
	json_t *labels = json_object();
	for (size_t i = 0; i < workload->n_labels; i++)
		labels = fs_json_merge(labels, FS_JSON_OBJECT({ workload->labels[i]->key,
								json_string(workload->labels[i]->value) }));
	return labels;
}

static json_t *modules_json(const Fs__Crash *crash)
{
	json_t *modules = json_array();
	for (size_t i = 0; i < crash->n_modules; i++) {
		const Fs__Module *module = crash->modules[i];
		char build_id[2 * FS_BUILD_ID_MAX + 1];
		fs_text_hex(build_id, module->build_id.data, FS_MIN(module->build_id.len, FS_BUILD_ID_MAX));
		modules = fs_json_append(modules, FS_JSON_OBJECT({ "name", json_string(module->name) },
								 { "build_id", json_string(build_id) }));
	}
	return modules;
}

static json_t *registers_json(const Fs__Crash *crash)
{
	json_t *registers = json_object();
	for (size_t i = 0; i < crash->n_registers; i++)
		registers = fs_json_merge(registers,
					  FS_JSON_OBJECT({ crash->registers[i]->name,
							   fs_address_json(crash->registers[i]->value) }));
	return registers;
}

json_t *fs_occurrence_json(struct fs_page *page, const struct fs_occurrence *occurrence)
{
	const Fs__Occurrence *message = occurrence->message;
	const Fs__Crash *crash = message->crash;
	return FS_JSON_OBJECT(
		{ "host", json_string(message->host->name) }, { "pid", fs_json_count(crash->pid) },
		{ "time", fs_json_time(message->time_ns) }, { "kind", json_string(crash->kind) },
		{ "signal", fs_json_optional(crash->signal) },
		{ "exit_status", crash->exit_status ? fs_json_count(crash->exit_status) : json_null() },
		{ "fault_address",
		  crash->has_fault_address ? fs_address_json(crash->fault_address) : json_null() },
		{ "sent_by_another_process", json_boolean(crash->sent_from_outside) },
		{ "program", json_string(crash->program) },
		{ "service", json_string(crash->workload->service) },
		{ "release", json_string(crash->workload->release) },
		{ "labels", labels_json(crash->workload) },
		{ "uptime_seconds", fs_json_seconds(crash->uptime_ns) },
		{ "method", json_string(crash->method) }, { "modules", modules_json(crash) },
		{ "message", fs_json_optional(crash->message) },
		{ "exception", fs_traces_json(page, &occurrence->exceptions) },
		{ "registers", registers_json(crash) },
		{ "stderr", fs_json_strings(crash->stderr_lines, crash->n_stderr_lines) },
		{ "notes", fs_json_strings(crash->notes, crash->n_notes) },
		{ "abridged", json_boolean(crash->abridged) },
		{ "threads", threads_json(page, crash, occurrence->stacks) },
		{ "omitted_threads", fs_json_count(crash->omitted_threads) });
}
