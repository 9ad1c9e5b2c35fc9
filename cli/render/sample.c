#include "cli/render/groups.h"
#include "cli/render/inspection.h"
#include "cli/render/output.h"
#include "common/base/clock.h"

struct sample {
	const Fs__SampleReport *report;
	const struct fs_view *view;
	struct fs_stack *stacks, *common; /* one for each of the report's stacks, and of its threads */
};

static struct fs_error *decode(struct fs_arena *arena, struct sample *sample)
{
	const Fs__SampleReport *report = sample->report;
	FS_TRY(fs_report_needs(report->n_processes ? report->processes : NULL, "process"));
	struct fs_frame *frames = NULL;
	FS_TRY(fs_frames_decode(arena, report->frames, report->n_frames, &frames));
	FS_NEED(FS_ARENA_NEW(arena, sample->stacks, report->n_stacks) &&
		FS_ARENA_NEW(arena, sample->common, report->n_threads));
	for (size_t i = 0; i < report->n_stacks; i++)
		FS_TRY(fs_stack_decode(arena, report->stacks[i]->stack, frames, report->n_frames,
				       &sample->stacks[i]));
	for (size_t i = 0; i < report->n_threads; i++)
		if (report->threads[i]->common)
			FS_TRY(fs_stack_decode(arena, report->threads[i]->common, frames, report->n_frames,
					       &sample->common[i]));
	return NULL;
}

static void put_skipped(struct fs_page *page, const Fs__SampleReport *report)
{
	const uint32_t counts[] = { report->skipped_starting, report->skipped_exiting,
				    report->skipped_uninterruptible };
	static const char *const reasons[] = { "starting", "exiting", "in uninterruptible sleep" };
	const char *parts[FS_COUNT(counts)];
	size_t used = 0;
	for (size_t i = 0; i < FS_COUNT(counts); i++)
		if (counts[i])
			parts[used++] =
				fs_page_format(page, "%s %s", fs_page_number(page, counts[i]), reasons[i]);
	if (used)
		fs_page_field(page, "Skipped",
			      fs_page_format(page, "threads, counted for each snapshot: %s",
					     fs_page_list(page, parts, used)));
}

static void put_summary(struct fs_page *page, const struct sample *sample)
{
	const Fs__SampleReport *report = sample->report;
	for (size_t i = 0; i < report->n_processes; i++)
		fs_page_field(page, i ? "Then" : "Process",
			      fs_process_text(page, sample->view, report->processes[i]));
	const char *pauses = report->longest_pause_ns > 0
				     ? fs_page_format(page, "; a thread's pause was %s, at most %s",
						      fs_short_time_text(page, report->median_pause_ns),
						      fs_short_time_text(page, report->longest_pause_ns))
				     : "";
	fs_page_field(page, "Snapshots",
		      fs_page_format(page, "%s in %s%s", fs_page_number(page, report->snapshots),
				     fs_short_time_text(page, report->elapsed_ns), pauses));
	fs_page_field(page, report->ended_early ? "Ended early" : "Ended", report->end);
	put_skipped(page, report);
	for (size_t i = 0; i < report->n_notes; i++)
		fs_page_field(page, i ? "" : "Notes", report->notes[i]);
}

static void put_stacks(struct fs_page *page, const struct sample *sample)
{
	const Fs__SampleReport *report = sample->report;
	uint64_t total = 0, costly = 0, shown = 0;
	for (size_t i = 0; i < report->n_stacks; i++) {
		total += (uint64_t)FS_MAX(report->stacks[i]->cpu_ns, 0);
		costly += report->stacks[i]->cpu_ns > 0;
	}
	fs_page_blank_line(page);
	fs_page_line(page,
		     costly ? "Most expensive stacks" : "No stack used CPU time between the snapshots.");
	for (size_t i = 0; i < report->n_stacks && shown < (sample->view->stacks_max ?: costly); i++) {
		const Fs__CostlyStack *stack = report->stacks[i];
		if (stack->cpu_ns <= 0)
			continue;
		shown++;
		fs_page_blank_line(page);
		fs_page_line(page, "%s of CPU (%s), seen %s in %s", fs_short_time_text(page, stack->cpu_ns),
			     fs_page_percent(page, (uint64_t)stack->cpu_ns, total),
			     fs_page_count(page, stack->snapshots, "time", "times"),
			     fs_page_count(page, stack->threads, "thread", "threads"));
		fs_stack_text(page, &sample->stacks[i], NULL);
	}
	if (shown < costly) {
		fs_page_blank_line(page);
		fs_page_line(page, "%s of %s stacks; --limit 0 shows all.", fs_page_number(page, shown),
			     fs_page_number(page, costly));
	}
}

static const char *name_thread(struct fs_page *page, const struct sample *sample, size_t index)
{
	const Fs__SampledThread *thread = sample->report->threads[index];
	const char *name = fs_thread_text(page, thread->tid, thread->inner_tid, thread->name);
	return sample->report->n_processes > 1 ? fs_page_format(page, "%s of PID %u", name, thread->pid)
					       : name;
}

static void put_common(struct fs_page *page, const struct sample *sample, size_t index)
{
	if (sample->common[index].frame_count)
		fs_stack_text(page, &sample->common[index], NULL);
	else
		fs_page_line(page, sample->report->threads[index]->snapshots
					   ? "    (no frame in common)"
					   : "    (no snapshot has its stack)");
}

static void put_sleepers(struct fs_page *page, const struct sample *sample, const struct fs_group *group)
{
	FS_AUTO(buffer) struct fs_buffer names = { 0 };
	FS_ARRAY_EACH(index, &group->items)
		fs_buffer_printf(&names, "%s%s", names.size ? ", " : "", name_thread(page, sample, *index));
	page->text.failed |= names.failed;
	fs_page_blank_line(page);
	fs_page_paragraph(page, 2,
			  fs_page_format(page, "%s used no CPU time: %s",
					 fs_page_count(page, group->items.count, "thread", "threads"),
					 fs_buffer_text(&names)));
	put_common(page, sample, group->items.items[0]);
}

static struct fs_error *put_threads(struct fs_page *page, const struct sample *sample)
{
	const Fs__SampleReport *report = sample->report;
	if (!report->n_threads)
		return NULL;
	fs_page_blank_line(page);
	fs_page_line(page, "Threads, each with the stack common to all its snapshots");
	FS_AUTO(groups) struct fs_groups sleepers = { 0 };
	for (size_t i = 0; i < report->n_threads; i++) {
		const Fs__SampledThread *thread = report->threads[i];
		if (thread->user_ns <= 0 && thread->kernel_ns <= 0) {
			fs_buffer_put_varint(&sleepers.key, thread->snapshots > 0);
			if (thread->common)
				fs_key_put_stack(&sleepers.key, thread->common);
			FS_TRY(fs_groups_add(&sleepers, i));
			continue;
		}
		fs_page_blank_line(page);
		fs_page_line(page, "Thread %s: %s user, %s kernel", name_thread(page, sample, i),
			     fs_short_time_text(page, thread->user_ns),
			     fs_short_time_text(page, thread->kernel_ns));
		put_common(page, sample, i);
	}
	FS_MAP_EACH(struct fs_group, group, &sleepers.by_key)
		put_sleepers(page, sample, group);
	return NULL;
}

static json_t *milliseconds(int64_t duration)
{
	return json_real((double)duration / FS_MILLISECOND);
}

static json_t *stacks_json(struct fs_page *page, const struct sample *sample)
{
	json_t *list = json_array();
	for (size_t i = 0; i < sample->report->n_stacks; i++) {
		const Fs__CostlyStack *stack = sample->report->stacks[i];
		json_t *cost = FS_JSON_OBJECT({ "cpu_ms", milliseconds(stack->cpu_ns) },
					      { "samples", fs_json_count(stack->snapshots) },
					      { "threads", fs_json_count(stack->threads) });
		list = fs_json_append(list,
				      fs_json_merge(cost, fs_stack_json(page, &sample->stacks[i], NULL)));
	}
	return list;
}

static json_t *threads_json(struct fs_page *page, const struct sample *sample)
{
	json_t *list = json_array();
	for (size_t i = 0; i < sample->report->n_threads; i++) {
		const Fs__SampledThread *thread = sample->report->threads[i];
		json_t *times = FS_JSON_OBJECT(
			{ "pid", fs_json_count(thread->pid) }, { "tid", fs_json_count(thread->tid) },
			{ "inner_tid", thread->inner_tid ? fs_json_count(thread->inner_tid) : json_null() },
			{ "name", json_string(thread->name) }, { "user_ms", milliseconds(thread->user_ns) },
			{ "kernel_ms", milliseconds(thread->kernel_ns) },
			{ "samples", fs_json_count(thread->snapshots) });
		list = fs_json_append(list,
				      fs_json_merge(times, fs_stack_json(page, &sample->common[i], NULL)));
	}
	return list;
}

static json_t *sample_json(struct fs_page *page, const struct sample *sample)
{
	const Fs__SampleReport *report = sample->report;
	json_t *processes = json_array();
	for (size_t i = 0; i < report->n_processes; i++) {
		const Fs__ProcessIdentity *process = report->processes[i];
		processes = fs_json_append(
			processes, FS_JSON_OBJECT({ "pid", fs_json_count(process->pid) },
						  { "program", json_string(process->program) },
						  { "bits", json_integer(process->is_32_bit ? 32 : 64) }));
	}
	json_t *skipped =
		FS_JSON_OBJECT({ "starting", fs_json_count(report->skipped_starting) },
			       { "exiting", fs_json_count(report->skipped_exiting) },
			       { "uninterruptible", fs_json_count(report->skipped_uninterruptible) });
	return FS_JSON_OBJECT(
		{ "host", json_string(sample->view->host) },
		{ "pid", fs_json_count(report->processes[0]->pid) }, { "processes", processes },
		{ "samples", fs_json_count(report->snapshots) },
		{ "ended_early", json_boolean(report->ended_early) },
		{ "end", fs_json_optional(report->end) },
		{ "elapsed_seconds", fs_json_seconds(report->elapsed_ns) },
		{ "median_pause_seconds", fs_json_seconds(report->median_pause_ns) },
		{ "longest_pause_seconds", fs_json_seconds(report->longest_pause_ns) },
		{ "skipped", skipped }, { "notes", fs_json_strings(report->notes, report->n_notes) },
		{ "stacks", stacks_json(page, sample) }, { "threads", threads_json(page, sample) });
}

struct fs_error *fs_sample_render(struct fs_page *page, const struct fs_view *view,
				  const Fs__SampleReport *report)
{
	struct sample sample = { .report = report, .view = view };
	FS_TRY(decode(page->arena, &sample));
	if (view->json) {
		fs_page_json(page, sample_json(page, &sample), false);
		return NULL;
	}
	put_summary(page, &sample);
	put_stacks(page, &sample);
	return put_threads(page, &sample);
}
