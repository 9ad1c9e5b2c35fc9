#include <errno.h>

#include "cli/commands/process.h"
#include "cli/inspect/addresses.h"
#include "cli/render/heap.h"
#include "common/base/text.h"

#define SETTINGS struct fs_invocation
#define NO_LIMIT_GIVEN UINT32_MAX

// clang-format off
static const struct fs_option heap_options[] = {
	{ .name = "type", .arg = "T", FS_OPTION_LIST(SETTINGS, heap.types), .command_line_only = true,
	  .help = "For stat and list: only this type, by name, glob or method table" },
	{ .name = "min-size", .arg = "SIZE", FS_OPTION_SIZE(SETTINGS, heap.min_size, 0, INT64_MAX),
	  .command_line_only = true, .help = "For list: only objects of at least this size" },
	{ .name = "unrooted", FS_OPTION_FLAG(SETTINGS, heap.unrooted), .command_line_only = true,
	  .help = "For list: only objects without a root; in a native heap, the leaked blocks" },
	{ .name = "watch", .arg = "DURATION", .command_line_only = true,
	  FS_OPTION_DURATION(SETTINGS, heap.watch, FS_MILLISECOND, FS_DAY),
	  .help = "For stat: count five times over this long, and rank the types by growth" },
	{ .name = "all", FS_OPTION_FLAG(SETTINGS, heap.all), .command_line_only = true,
	  .help = "For root: every root, and not only the nearest" },
	{ .name = "as-is", FS_OPTION_FLAG(SETTINGS, heap.as_is), .command_line_only = true,
	  .help = "For root and show: take the object at ADDRESS, even if another was listed there" },
	{ .name = "native", FS_OPTION_FLAG(SETTINGS, heap.native), .command_line_only = true,
	  .help = "The heap of malloc, in a process that has a runtime's heap too" },
	{ .name = "limit", .arg = "N", FS_OPTION_UINT(SETTINGS, limit, 0, NO_LIMIT_GIVEN - 1),
	  .command_line_only = true, .help = "At most this many rows; 0 for all" },
	FS_MAX_PAUSE_OPTION,
	FS_CORE_OPTIONS,
	FS_HOST_OPTION(FS_HOST_HELP),
	FS_DEBUG_DIR_OPTION,
	{ 0 },
};
// clang-format on

static const struct question {
	const char *name;
	bool takes_address;
	uint32_t text_rows, json_rows; /* without --limit */
	const char *options;	       /* those of one question only that it takes */
	const struct fs_heap_renderer *renderer;
} questions[] = {
	{ "stat", false, 25, 0, "--type --watch", &fs_heap_stat_renderer },
	{ "list", false, 25, 0, "--type --min-size --unrooted", &fs_heap_list_renderer },
	{ "root", true, 0, 0, "--all --as-is", &fs_heap_root_renderer },
	{ "why", false, 5, 10, "", &fs_heap_why_renderer },
	{ "show", true, 100, 100, "--as-is", &fs_heap_show_renderer },
	{ "exceptions", false, 25, 0, "", &fs_heap_exceptions_renderer },
};

static const struct question *find_question(const char *name)
{
	for (size_t i = 0; i < FS_COUNT(questions); i++)
		if (fs_equal(name, questions[i].name))
			return &questions[i];
	return NULL;
}

static struct fs_error *check_options(const struct fs_heap_arguments *heap, const struct question *question)
{
	const struct {
		const char *name;
		bool is_given;
	} options[] = { { "--type", heap->types.count },  { "--min-size", heap->min_size },
			{ "--unrooted", heap->unrooted }, { "--watch", heap->watch },
			{ "--all", heap->all },		  { "--as-is", heap->as_is } };
	for (size_t i = 0; i < FS_COUNT(options); i++)
		if (options[i].is_given && !strstr(question->options, options[i].name))
			return fs_error_new(FS_USAGE,
					    "heap %s takes no %s; fix: see '" FS_CLI_NAME " heap --help'",
					    question->name, options[i].name);
	for (size_t i = 0; i < heap->types.count; i++)
		if (!*heap->types.items[i] || !fs_text_is_clean(heap->types.items[i], FS_FUNCTION_MAX))
			return fs_error_new(FS_USAGE,
					    "a --type is empty, too long or not UTF-8; fix: use a glob");
	return NULL;
}

/* With or without 0x, as WinDbg prints one without. */
static struct fs_error *parse_address(const char *text, uint64_t *ret)
{
	char *end = NULL;
	errno = 0;
	*ret = strtoull(text, &end, 16);
	if (*ret && !*end && !errno && !strchr("+- ", *text))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not an address", text),
			       "give one in hexadecimal, as 'heap list' prints it");
}

static struct fs_error *take_words(struct fs_invocation *invocation, const struct fs_strings *given,
				   char **after_dashes)
{
	struct fs_heap_arguments *heap = &invocation->heap;
	const struct question *question = given->count ? find_question(given->items[0]) : NULL;
	if (!question)
		return fs_error_remedy(
			given->count ? fs_error_new(FS_USAGE, "unknown question '%s'", given->items[0])
				     : fs_error_new(FS_USAGE, "the question is missing"),
			"ask stat, list, root, why, show or exceptions, as in '" FS_CLI_NAME
			" heap why 8132'");
	heap->question = question->name;
	FS_TRY(check_options(heap, question));
	struct fs_strings words = { given->items + 1, given->count - 1 };
	if (question->takes_address && words.count < 1U + !invocation->process.core)
		return fs_error_new(FS_USAGE,
				    "heap %s needs a TARGET and an ADDRESS; fix: take one from 'heap list'",
				    question->name);
	if (question->takes_address)
		FS_TRY(parse_address(words.items[--words.count], &heap->address));
	if (heap->watch && invocation->process.core)
		return fs_error_new(FS_USAGE, "a core does not change; fix: leave out --watch");
	struct fs_strings rest = { 0 };
	for (size_t i = 0; i < words.count; i++)
		FS_TRY(fs_strings_add(&rest, invocation->arena, words.items[i]));
	return fs_process_take_target(invocation, &rest, after_dashes);
}

struct asking {
	const struct fs_invocation *invocation;
	const struct question *question;
	struct fs_page *page;
};

static struct fs_error *track_addresses(const struct asking *asking, const char *host,
					const Fs__HeapReport *report)
{
	FS_AUTO(addresses)
	struct fs_addresses addresses = { host, report->pid, .started = report->started_ns };
	if (asking->question->takes_address && report->n_objects && !asking->invocation->heap.as_is)
		FS_TRY(fs_addresses_check(&addresses, report->objects[0]));
	fs_addresses_add(&addresses, report->objects, report->n_objects);
	for (size_t i = 0; i < report->n_roots; i++)
		fs_addresses_add(&addresses, report->roots[i]->path, report->roots[i]->n_path);
	for (size_t i = 0; i < report->n_holders; i++)
		fs_addresses_add(&addresses, report->holders[i]->root->path,
				 report->holders[i]->root->n_path);
	for (size_t i = 0; i < report->n_exceptions; i++)
		fs_addresses_add(&addresses, &report->exceptions[i]->object, 1);
	for (size_t i = 0; i < report->n_fields; i++)
		fs_addresses_add(&addresses, &report->fields[i]->object, report->fields[i]->object != NULL);
	fs_addresses_save(&addresses);
	return NULL;
}

static struct fs_error *hear(void *state, const char *host, const Fs__InspectEvent *event)
{
	const struct asking *asking = state;
	if (event->progress && *event->progress->note)
		fs_remark("%s", event->progress->note);
	else if (event->progress)
		fs_progress_show(event->progress->done, event->progress->total, "counts" FS_CTRL_C_REPORTS);
	if (!event->heap || asking->page->text.size)
		return NULL;
	FS_TRY(fs_heap_report_check(event->heap));
	if (!asking->invocation->process.core)
		FS_TRY(track_addresses(asking, host, event->heap));
	struct fs_view view = fs_process_view(asking->invocation, host);
	return fs_heap_render(asking->page, &view, asking->question->renderer, event->heap);
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	const struct fs_heap_arguments *arguments = &invocation->heap;
	const struct question *question = find_question(arguments->question);
	uint32_t usual_rows = invocation->json ? question->json_rows : question->text_rows;
	Fs__HeapRequest heap = FS__HEAP_REQUEST__INIT;
	Fs__InspectRequest request = FS__INSPECT_REQUEST__INIT;
	heap.question = question->name;
	heap.max_pause_ns = invocation->process.max_pause;
	heap.limit = invocation->limit == NO_LIMIT_GIVEN ? usual_rows : (uint32_t)invocation->limit;
	heap.native = arguments->native;
	heap.types = arguments->types.items;
	heap.n_types = arguments->types.count;
	heap.min_size = arguments->min_size;
	heap.unrooted = arguments->unrooted;
	heap.address = arguments->address;
	heap.all = arguments->all;
	heap.watch_ns = arguments->watch;
	request.heap = &heap;
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	struct asking asking = { invocation, question, &page };
	return fs_process_report(invocation, &request, &(struct fs_listener){ hear, &asking, "" }, &page);
}

const struct fs_command fs_heap_command = {
	.name = "heap",
	.operands = { "WHAT", "TARGET" },
	.usage = "why|stat|list|exceptions TARGET [OPTION]...\nroot|show TARGET ADDRESS [OPTION]...",
	.verbs = "why|stat|list|root|show|exceptions",
	.summary = "What is on a process's heap, and what keeps it there",
	.description = "Reads the heap of a .NET process, or that of glibc's malloc, in one pause.\n"
		       "TARGET is a PID, a name or --core FILE.\n\n"
		       "  why TARGET           The biggest holders, each with its path from a root\n"
		       "  stat TARGET          Count and bytes by type\n"
		       "  list TARGET          Objects, the largest first\n"
		       "  root TARGET ADDRESS  What keeps that object alive\n"
		       "  show TARGET ADDRESS  Its fields and their values\n"
		       "  exceptions TARGET    Exception objects, with their messages and stacks",
	.example = "heap why 8132",
	.more_examples = "heap stat 8132 --watch 1m\n"
			 "heap list --core core.8132 --min-size 1M",
	.options = heap_options,
	.default_limit = NO_LIMIT_GIVEN,
	.takes_no_filters = true,
	.take_words = take_words,
	.run = run,
};
