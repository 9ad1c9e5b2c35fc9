#include "cli/render/fleet_threads.h"

#include "cli/render/output.h"
#include "common/base/text.h"

enum {
	HOSTS_NAMED_MAX = 8
};

struct host {
	const char *name;
	size_t order;
};

struct merged_stack {
	struct fs_stack stack; /* a fold has the highest repeat count seen */
	size_t order;
	uint64_t threads, processes;
	uint64_t last_process;	 /* its number, from 1 */
	struct fs_map hosts;	 /* of names, by struct host's order */
	const char *system_call; /* that all its threads wait in, or "" */

	/* The first thread that had it. */
	const char *host, *name;
	uint32_t pid, tid;
};

static struct fs_error *keep_stack(struct fs_merged_threads *merged, const struct fs_stack *stack,
				   struct fs_stack *ret)
{
	struct fs_stack kept = *stack;
	FS_NEED(FS_ARENA_NEW(merged->arena, kept.frames, stack->frame_count) &&
		(kept.folds = fs_arena_copy(merged->arena, stack->folds,
					    stack->fold_count * sizeof *stack->folds)));
	for (size_t i = 0; i < stack->frame_count; i++) {
		const struct fs_frame *frame = stack->frames[i];
		const struct fs_frame **known =
			fs_map_put(&merged->frames, &frame->hash, sizeof frame->hash, sizeof(void *), NULL);
		FS_NEED(known && (kept.frames[i] = *known = *known ?: fs_frame_dup(merged->arena, frame)));
	}
	*ret = kept;
	return NULL;
}

static struct fs_error *add_thread(struct fs_merged_threads *merged, const struct host *host, uint32_t pid,
				   const Fs__InspectedThread *inspected, const struct fs_stack *stack)
{
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	struct fs_hash hash;
	FS_TRY(fs_stack_hash(stack, &scratch, &hash));
	bool added = false;
	struct merged_stack *entry = fs_map_put(&merged->stacks, &hash, sizeof hash, sizeof *entry, &added);
	FS_NEED(entry);
	const char *system_call = inspected->wait ? inspected->wait->system_call : "";
	if (added) {
		*entry = (struct merged_stack){ .order = fs_map_count(&merged->stacks),
						.host = host->name,
						.pid = pid,
						.tid = inspected->thread->tid };
		FS_NEED((entry->name = fs_arena_strdup(merged->arena, inspected->thread->name)) &&
			(entry->system_call = fs_arena_strdup(merged->arena, system_call)));
		FS_TRY(keep_stack(merged, stack, &entry->stack));
	}
	for (size_t i = 0; i < FS_MIN(stack->fold_count, entry->stack.fold_count); i++)
		entry->stack.folds[i].repeat = FS_MAX(entry->stack.folds[i].repeat, stack->folds[i].repeat);
	entry->system_call = fs_equal(entry->system_call, system_call) ? entry->system_call : "";
	entry->threads++;
	entry->processes += entry->last_process != merged->processes;
	entry->last_process = merged->processes;
	const char **name = fs_map_put(&entry->hosts, &host->order, sizeof host->order, sizeof *name, NULL);
	FS_NEED(name);
	*name = host->name;
	return NULL;
}

struct fs_error *fs_merged_threads_add(struct fs_merged_threads *merged, const Fs__Host *host,
				       const Fs__Snapshot *snapshot)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	struct fs_stack *stacks = NULL;
	FS_TRY(fs_snapshot_decode(&scratch, snapshot, &stacks));
	fs_hash_put_text(&key, host->name);
	fs_hash_put_text(&key, host->machine_id);
	struct host *known =
		key.failed ? NULL : fs_map_put(&merged->hosts, key.data, key.size, sizeof *known, NULL);
	FS_NEED(known);
	*known = (struct host){ host->name, known->order ?: fs_map_count(&merged->hosts) };
	merged->processes++;
	merged->threads += snapshot->n_threads;
	uint32_t pid = snapshot->process->pid;
	for (size_t i = 0; i < snapshot->n_notes; i++) {
		const char *note =
			fs_arena_printf(merged->arena, "%s, PID %u: %s", host->name, pid, snapshot->notes[i]);
		FS_NEED(note && fs_array_push(&merged->notes, note));
	}
	for (size_t i = 0; i < snapshot->n_threads; i++)
		FS_TRY(add_thread(merged, known, pid, snapshot->threads[i], &stacks[i]));
	return NULL;
}

void fs_cleanup_merged_threads(struct fs_merged_threads *merged)
{
	FS_MAP_EACH(struct merged_stack, entry, &merged->stacks)
		fs_map_fini(&entry->hosts);
	fs_map_fini(&merged->stacks);
	fs_map_fini(&merged->frames);
	fs_map_fini(&merged->hosts);
	fs_array_fini(&merged->notes);
}

void fs_absences_text(struct fs_page *page, const fs_absences *absences)
{
	FS_ARRAY_EACH(absence, absences)
		fs_page_field(
			page, absence == absences->items ? "Left out" : "",
			fs_page_format(page, "%s%s: %s", absence->host,
				       absence->pid ? fs_page_format(page, ", PID %u", absence->pid) : "",
				       absence->reason));
}

json_t *fs_absences_json(const fs_absences *absences)
{
	json_t *list = json_array();
	FS_ARRAY_EACH(absence, absences)
		list = fs_json_append(list, FS_JSON_OBJECT({ "host", json_string(absence->host) },
							   { "pid", absence->pid ? fs_json_count(absence->pid)
										 : json_null() },
							   { "reason", json_string(absence->reason) }));
	return list;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* In order; as many as the stack has hosts. NULL when memory runs out. */
static const char **name_hosts(struct fs_page *page, const struct merged_stack *entry)
{
	const char **names;
	size_t count = 0;
	if (!FS_ARENA_NEW(page->arena, names, fs_map_count(&entry->hosts)))
		return NULL;
	FS_MAP_EACH(const char *, name, &entry->hosts)
		names[count++] = *name;
	qsort(names, count, sizeof *names, compare_names);
	return names;
}

static const char *spread(struct fs_page *page, uint64_t threads, uint64_t processes, size_t hosts)
{
	return fs_page_format(page, "%s in %s on %s", fs_page_count(page, threads, "thread", "threads"),
			      fs_page_count(page, processes, "process", "processes"),
			      fs_page_count(page, hosts, "host", "hosts"));
}

static void put_stack(struct fs_page *page, const struct merged_stack *entry, const char *const *hosts)
{
	size_t count = fs_map_count(&entry->hosts);
	fs_page_blank_line(page);
	fs_page_paragraph(page, 2,
			  fs_page_format(page, "%s (%s%s)%s%s",
					 spread(page, entry->threads, entry->processes, count),
					 fs_page_list(page, hosts, FS_MIN(count, HOSTS_NAMED_MAX)),
					 count > HOSTS_NAMED_MAX ? ", ..." : "",
					 *entry->system_call ? ", in " : "", entry->system_call));
	fs_page_line(page, "  such as thread %s of PID %u on %s",
		     fs_thread_text(page, entry->tid, 0, entry->name), entry->pid, entry->host);
	fs_stack_text(page, &entry->stack, NULL);
}

static json_t *stack_json(struct fs_page *page, const struct merged_stack *entry, const char *const *hosts)
{
	json_t *wait = *entry->system_call
			       ? FS_JSON_OBJECT({ "system_call", json_string(entry->system_call) })
			       : json_null();
	json_t *facts = FS_JSON_OBJECT(
		{ "threads", fs_json_count(entry->threads) },
		{ "processes", fs_json_count(entry->processes) },
		{ "hosts", fs_json_count(fs_map_count(&entry->hosts)) },
		{ "host_names", fs_json_strings(hosts, fs_map_count(&entry->hosts)) },
		{ "host", json_string(entry->host) }, { "pid", fs_json_count(entry->pid) },
		{ "tid", fs_json_count(entry->tid) }, { "name", json_string(entry->name) }, { "wait", wait });
	return fs_json_merge(facts, fs_stack_json(page, &entry->stack, NULL));
}

static int compare_stacks(const void *left, const void *right)
{
	const struct merged_stack *a = *(const struct merged_stack *const *)left;
	const struct merged_stack *b = *(const struct merged_stack *const *)right;
	return FS_COMPARE(b->threads, a->threads) ?: FS_COMPARE(a->order, b->order);
}

struct fs_error *fs_merged_threads_render(struct fs_page *page, const struct fs_merged_threads *merged,
					  const char *service, const fs_absences *absences, bool json)
{
	FS_AUTO(array) FS_ARRAY(const struct merged_stack *) sorted = { 0 };
	FS_MAP_EACH(const struct merged_stack, entry, &merged->stacks)
		FS_NEED(fs_array_push(&sorted, entry));
	fs_array_sort(&sorted, compare_stacks);
	size_t host_count = fs_map_count(&merged->hosts);
	if (!json) {
		fs_page_field(page, "Service",
			      fs_page_format(page, "%s: %s", service,
					     spread(page, merged->threads, merged->processes, host_count)));
		fs_absences_text(page, absences);
		FS_ARRAY_EACH(note, &merged->notes)
			fs_page_field(page, note == merged->notes.items ? "Notes" : "", *note);
	}
	json_t *threads = json ? json_array() : NULL;
	FS_ARRAY_EACH(entry, &sorted) {
		const char **hosts = name_hosts(page, *entry);
		page->text.failed |= !hosts;
		if (hosts && json)
			threads = fs_json_append(threads, stack_json(page, *entry, hosts));
		else if (hosts)
			put_stack(page, *entry, hosts);
	}
	if (json)
		fs_page_json(
			page,
			FS_JSON_OBJECT({ "service", json_string(service) },
				       { "hosts", fs_json_count(host_count) },
				       { "processes", fs_json_count(merged->processes) },
				       { "left_out", fs_absences_json(absences) },
				       { "notes", fs_json_strings(merged->notes.items, merged->notes.count) },
				       { "threads", threads }),
			false);
	return NULL;
}
