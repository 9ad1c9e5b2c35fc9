#include "cli/commands/process.h"
#include "common/base/text.h"

#define SETTINGS struct fs_invocation

// clang-format off
static const struct fs_option sample_options[] = {
	{ .name = "samples", .letter = 's', .arg = "N", .preset = "10", .command_line_only = true,
	  FS_OPTION_UINT(SETTINGS, process.snapshots, 1, 1000000), .help = "Snapshots to take; also /S N" },
	{ .name = "interval", .letter = 'i', .arg = "MS", .preset = "1000", .command_line_only = true,
	  FS_OPTION_UINT(SETTINGS, process.interval_ms, 1, 3600000),
	  .help = "Milliseconds between them; also /I MS" },
	{ .name = "follow", FS_OPTION_FLAG(SETTINGS, process.follow), .command_line_only = true,
	  .help = "When the process ends, go on with its replacement" },
	{ .name = "kernel", FS_OPTION_FLAG(SETTINGS, kernel), .command_line_only = true,
	  .help = "Show where each sleeping thread is inside the kernel" },
	{ .name = "limit", .arg = "N", .preset = "10", FS_OPTION_UINT(SETTINGS, limit, 0, UINT32_MAX),
	  .command_line_only = true, .help = "Expensive stacks that the text shows; 0 for all" },
	FS_HOST_OPTION(FS_HOST_HELP),
	FS_DEBUG_DIR_OPTION,
	{ 0 },
};
// clang-format on

/* cpu-analyzer's spelling: "/S" is -s. */
static const struct fs_option *find_switch(const char *word)
{
	for (const struct fs_option *row = sample_options; row->name; row++)
		if (row->letter && strcasecmp(word, (const char[]){ '/', row->letter, '\0' }) == 0)
			return row;
	return NULL;
}

static struct fs_error *take_words(struct fs_invocation *invocation, const struct fs_strings *words,
				   char **after_dashes)
{
	struct fs_strings rest = { 0 };
	for (size_t i = 0; i < words->count; i++) {
		const char *word = words->items[i];
		const struct fs_option *row = find_switch(word);
		if (!row) {
			FS_TRY(fs_strings_add(&rest, invocation->arena, word));
			continue;
		}
		if (++i == words->count)
			return fs_error_remedy(fs_error_new(FS_USAGE, "%s needs a value", word),
					       "see --help");
		struct fs_error *error = fs_option_set(row, words->items[i], invocation, invocation->arena);
		if (error)
			return fs_error_wrap(error, "%s", word);
	}
	return fs_process_take_target(invocation, &rest, after_dashes);
}

struct sampling {
	const struct fs_invocation *invocation;
	struct fs_page *page;
};

static struct fs_error *hear(void *state, const char *host, const Fs__InspectEvent *event)
{
	struct sampling *sampling = state;
	if (event->progress && *event->progress->note)
		fs_remark("%s", event->progress->note);
	if (event->progress)
		fs_progress_show(event->progress->done, event->progress->total,
				 "snapshots" FS_CTRL_C_REPORTS);
	if (!event->sample || sampling->page->text.size)
		return NULL;
	struct fs_view view = fs_process_view(sampling->invocation, host);
	return fs_sample_render(sampling->page, &view, event->sample);
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	Fs__SampleRequest sample = FS__SAMPLE_REQUEST__INIT;
	Fs__InspectRequest request = FS__INSPECT_REQUEST__INIT;
	sample.snapshots = (uint32_t)invocation->process.snapshots;
	sample.interval_ns = (int64_t)invocation->process.interval_ms * FS_MILLISECOND;
	sample.follow = invocation->process.follow;
	sample.kernel = invocation->kernel;
	request.sample = &sample;
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	struct sampling sampling = { invocation, &page };
	return fs_process_report(invocation, &request, &(struct fs_listener){ hear, &sampling, "" }, &page);
}

const struct fs_command fs_sample_command = {
	.name = "sample",
	.operands = { "TARGET" },
	.summary = "Where one process spends its CPU time, thread by thread",
	.description = "Takes snapshots of every thread of a process, which TARGET names by PID or name.\n"
		       "Reports the most expensive stacks, weighted by the CPU time that each thread\n"
		       "used between snapshots, and then each thread's time and the stack common to all\n"
		       "its snapshots. Ctrl-C, or the end of the process, prints what was collected.",
	.example = "sample 8132 -s 120 -i 250",
	.options = sample_options,
	.takes_no_filters = true,
	.take_words = take_words,
	.run = run,
};
