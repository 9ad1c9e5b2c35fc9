#include <inttypes.h>

#include "cli/render/frames.h"
#include "cli/render/render.h"
#include "cli/render/table.h"
#include "common/base/clock.h"
#include "common/base/text.h"

enum {
	SHORT_ID = 8,
	THREADS_NAMED_MAX = 64,
};

static struct fs_error *crashes_text(struct fs_page *page, const void *message)
{
	static const struct fs_column columns[] = {
		{ .title = "ID" },
		{ .title = "STATE" },
		{ .title = "COUNT", .right_aligned = true },
		{ .title = "HOSTS", .right_aligned = true },
		{ .title = "LAST SEEN" },
		{ .title = "SERVICES", .shrinks_to = 8 },
		{ .title = "TITLE", .shrinks_to = 24, .wraps = true },
		{ 0 },
	};
	const Fs__CrashesReply *reply = message;
	if (!reply->n_signatures)
		return NULL;
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_signatures; i++) {
		const Fs__Signature *signature = reply->signatures[i];
		/* A terminal's columns are better spent on the title. */
		FS_TABLE_ROW(
			&table,
			page->width ? fs_page_format(page, "%.*s", SHORT_ID, signature->id) : signature->id,
			signature->state, fs_page_number(page, signature->count),
			fs_page_number(page, signature->hosts),
			fs_page_age(page, signature->last_seen_ns, reply->scope->now_ns),
			fs_page_list(page, signature->services, signature->n_services), signature->title);
	}
	fs_table_finish(&table);
	fs_page_more(page, reply->n_signatures, reply->scope, "crashes");
	return NULL;
}

static struct fs_error *crashes_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__CrashesReply *reply = message;
	json_t *list = json_array();
	for (size_t i = 0; i < reply->n_signatures; i++)
		list = fs_json_append(list, fs_json_signature(reply->signatures[i]));
	*ret = FS_JSON_OBJECT({ "crashes", list });
	return NULL;
}

const struct fs_renderer fs_crashes_renderer = { crashes_text, crashes_json };

/* Checks the reply, and gives the stack of each thread of its latest occurrence. */
static struct fs_error *decode_threads(struct fs_arena *arena, const Fs__CrashReply *reply,
				       struct fs_stack **ret)
{
	FS_TRY(fs_reply_needs(reply->signature, "signature") ?: fs_reply_needs(reply->latest, "occurrence"));
	const Fs__Crash *crash = reply->latest->crash;
	FS_TRY(fs_reply_needs(reply->latest->host, "host") ?: fs_reply_needs(crash, "crash"));
	FS_TRY(fs_reply_needs(crash->workload, "workload"));
	struct fs_frame *frames = NULL;
	FS_TRY(fs_frames_decode(arena, crash->frames, crash->n_frames, &frames));
	FS_NEED(FS_ARENA_NEW(arena, *ret, crash->n_threads));
	for (size_t i = 0; i < crash->n_threads; i++)
		FS_TRY(fs_thread_decode(arena, crash->threads[i], frames, crash->n_frames, &(*ret)[i]));
	return NULL;
}

static void put_field(struct fs_page *page, const char *name, const char *value)
{
	fs_page_paragraph(page, 12, fs_page_format(page, "%-11s %s", name, value));
}

static void put_summary(struct fs_page *page, const Fs__CrashReply *reply)
{
	const Fs__Signature *signature = reply->signature;
	const Fs__Crash *crash = reply->latest->crash;
	int64_t now = reply->scope->now_ns;
	char uptime[FS_TIME_TEXT_MAX];
	fs_page_line(page, "%s", signature->title);
	fs_page_blank_line(page);
	put_field(page, "ID", fs_page_format(page, "%s (%s)", signature->id, signature->state));
	put_field(page, "Seen",
		  fs_page_format(page, "%s on %s", fs_page_count(page, signature->count, "time", "times"),
				 fs_page_count(page, signature->hosts, "host", "hosts")));
	put_field(page, "Services", fs_page_list(page, signature->services, signature->n_services));
	put_field(page, "Releases", fs_page_list(page, signature->releases, signature->n_releases));
	put_field(page, "First",
		  fs_page_format(page, "%s, %s", fs_page_time(page, signature->first_seen_ns),
				 fs_page_age(page, signature->first_seen_ns, now)));
	put_field(page, "Latest",
		  fs_page_format(page, "%s, %s, on %s", fs_page_time(page, reply->latest->time_ns),
				 fs_page_age(page, reply->latest->time_ns, now), reply->latest->host->name));
	put_field(page, "Process",
		  fs_page_format(page, "%s, PID %u, up for %s", crash->program, crash->pid,
				 fs_format_duration(crash->uptime_ns, uptime)));
	put_field(page, "Signal",
		  fs_page_format(page, "%s%s%s", crash->signal,
				 crash->has_fault_address ? fs_page_format(page, " at address 0x%" PRIx64,
									   crash->fault_address)
							  : "",
				 crash->sent_from_outside ? ", sent by another process" : ""));
	for (size_t i = 0; i < reply->n_explanation; i++)
		put_field(page, i ? "" : "Grouping", reply->explanation[i]);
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
				    const struct fs_stack *stacks)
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
						 crash->threads[i]->crashed ? " (crashed)" : ""));
		fs_stack_text(page, &stacks[i], crash->threads[i]);
	}
	if (crash->omitted_threads)
		fs_page_line(page, "%u more threads did not fit into the report.", crash->omitted_threads);
	return NULL;
}

static struct fs_error *crash_text(struct fs_page *page, const void *message)
{
	const Fs__CrashReply *reply = message;
	struct fs_stack *stacks = NULL;
	FS_TRY(decode_threads(page->arena, reply, &stacks));
	put_summary(page, reply);
	return put_threads(page, reply->latest->crash, stacks);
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

static json_t *occurrence_json(struct fs_page *page, const Fs__Occurrence *occurrence,
			       const struct fs_stack *stacks)
{
	const Fs__Crash *crash = occurrence->crash;
	return FS_JSON_OBJECT(
		{ "host", json_string(occurrence->host->name) }, { "pid", fs_json_count(crash->pid) },
		{ "time", fs_json_time(occurrence->time_ns) }, { "kind", json_string(crash->kind) },
		{ "signal", fs_json_optional(crash->signal) },
		{ "fault_address",
		  crash->has_fault_address ? fs_address_json(crash->fault_address) : json_null() },
		{ "sent_by_another_process", json_boolean(crash->sent_from_outside) },
		{ "program", json_string(crash->program) },
		{ "service", json_string(crash->workload->service) },
		{ "release", json_string(crash->workload->release) },
		{ "labels", labels_json(crash->workload) },
		{ "uptime_seconds", fs_json_seconds(crash->uptime_ns) },
		{ "method", json_string(crash->method) }, { "modules", modules_json(crash) },
		{ "threads", threads_json(page, crash, stacks) },
		{ "omitted_threads", fs_json_count(crash->omitted_threads) });
}

static struct fs_error *crash_json(struct fs_page *page, const void *message, json_t **ret)
{
	const Fs__CrashReply *reply = message;
	struct fs_stack *stacks = NULL;
	FS_TRY(decode_threads(page->arena, reply, &stacks));
	json_t *details =
		FS_JSON_OBJECT({ "explanation", fs_json_strings(reply->explanation, reply->n_explanation) },
			       { "latest", occurrence_json(page, reply->latest, stacks) });
	*ret = fs_json_merge(fs_json_signature(reply->signature), details);
	return NULL;
}

const struct fs_renderer fs_crash_renderer = { crash_text, crash_json };
