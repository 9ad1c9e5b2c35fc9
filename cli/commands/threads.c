#include "cli/commands/canvass.h"
#include "cli/inspect/addresses.h"

#define SETTINGS struct fs_invocation

// clang-format off
static const struct fs_option threads_options[] = {
	FS_CORE_OPTIONS,
	{ .name = "locals", FS_OPTION_FLAG(SETTINGS, process.locals), .command_line_only = true,
	  .help = "Show arguments and local variables, of .NET code and where there is DWARF" },
	{ .name = "objects", FS_OPTION_FLAG(SETTINGS, process.objects), .command_line_only = true,
	  .help = "Show the heap objects that each thread's registers and stack point at" },
	{ .name = "async", FS_OPTION_FLAG(SETTINGS, process.awaits), .command_line_only = true,
	  .help = "Show .NET's pending chains of awaits, which have no thread" },
	FS_MAX_PAUSE_OPTION,
	{ .name = "kernel", FS_OPTION_FLAG(SETTINGS, kernel), .command_line_only = true,
	  .help = "Show where each sleeping thread is inside the kernel" },
	{ .name = "no-fold", FS_OPTION_FLAG(SETTINGS, process.no_fold), .command_line_only = true,
	  .help = "Spell out every round of a recursion" },
	{ .name = "depth", .arg = "N", FS_OPTION_UINT(SETTINGS, process.depth, 0, UINT32_MAX),
	  .command_line_only = true, .help = "Only the innermost N frames of each thread; 0 for all" },
	FS_HOST_OPTION(FS_HOST_HELP),
	FS_SERVICE_OPTION("Every process of this service on all hosts, with equal stacks merged"),
	FS_DEBUG_DIR_OPTION,
	{ 0 },
};
// clang-format on

struct listing {
	const struct fs_invocation *invocation;
	struct fs_page *page;
};

static void remember_objects(const char *host, const Fs__Snapshot *snapshot)
{
	FS_AUTO(addresses)
	struct fs_addresses addresses = { host, snapshot->process ? snapshot->process->pid : 0,
					  .started = snapshot->started_ns };
	for (size_t i = 0; i < snapshot->n_threads; i++)
		fs_addresses_add(&addresses, snapshot->threads[i]->objects, snapshot->threads[i]->n_objects);
	fs_addresses_save(&addresses);
}

static struct fs_error *hear(void *state, const char *host, const Fs__InspectEvent *event)
{
	struct listing *listing = state;
	if (event->progress && *event->progress->note)
		fs_remark("%s", event->progress->note);
	if (!event->snapshot || listing->page->text.size)
		return NULL;
	struct fs_view view = fs_process_view(listing->invocation, host);
	if ((view.objects || view.awaits) && !event->snapshot->has_heap)
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED, "the agent knows neither --objects nor --async"),
			"upgrade fleetstack-agent on that host");
	if (!listing->invocation->process.core)
		remember_objects(host, event->snapshot);
	return fs_snapshot_render(listing->page, &view, event->snapshot);
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	const struct fs_process_request *process = &invocation->process;
	const char *detail = process->locals	? "--locals"
			     : process->objects ? "--objects"
			     : process->awaits	? "--async"
						: NULL;
	if (detail && process->service)
		return fs_error_new(FS_USAGE, "merged stacks have no %s; fix: ask one process, with --host",
				    detail);
	Fs__ThreadsRequest threads = FS__THREADS_REQUEST__INIT;
	Fs__InspectRequest request = FS__INSPECT_REQUEST__INIT;
	threads.no_fold = process->no_fold;
	threads.depth = process->depth;
	threads.kernel = invocation->kernel;
	threads.locals = process->locals;
	threads.objects = process->objects;
	threads.awaits = process->awaits;
	threads.max_pause_ns = process->max_pause;
	request.threads = &threads;
	if (process->service)
		return fs_canvass_threads(invocation, &request);
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	struct listing listing = { invocation, &page };
	return fs_process_report(invocation, &request, &(struct fs_listener){ hear, &listing, "" }, &page);
}

const struct fs_command fs_threads_command = {
	.name = "threads",
	.operands = { "TARGET" },
	.summary = "Every thread's stack now, and what it waits on",
	.description = "Prints the whole stack of every thread of a process, which TARGET names by PID\n"
		       "or name, or of a core file. Cycles are folded and identical stacks are grouped.\n"
		       "A sleeping thread has its system call, and the file, peer or lock it waits on.",
	.example = "threads 8132 --locals",
	.more_examples = "threads --core core.8132\n"
			 "threads --service shop",
	.options = threads_options,
	.takes_no_filters = true,
	.take_words = fs_process_take_target,
	.run = run,
};
