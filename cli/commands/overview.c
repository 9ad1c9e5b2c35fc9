#include "cli/render/overview.h"

#include "cli/commands/invocation.h"
#include "cli/render/hints.h"
#include "cli/render/output.h"
#include "common/base/clock.h"

enum {
	USUAL_LIMIT = 4,
	CHANGES_ASKED = 3,
	PROCESSES_ASKED = 100,
};

/* Crashes and hosts matter even where the rest cannot be had. */
static struct fs_error *ask_if_possible(const struct fs_invocation *invocation, struct fs_overview *overview,
					const char *method, const ProtobufCMessage *request, void *ret_reply)
{
	char text[FS_ERROR_TEXT_MAX];
	void *reply = NULL;
	if (overview->missing)
		return NULL;
	FS_AUTO(error) struct fs_error *error = fs_invocation_call(invocation, method, request, &reply);
	if (error && (error->code == FS_USAGE || error->code == FS_NOMEM))
		return fs_take(error);
	FS_NEED(!error ||
		(overview->missing = fs_arena_strdup(invocation->arena, fs_error_format(error, text))));
	memcpy(ret_reply, &reply, sizeof reply);
	return NULL;
}

static struct fs_error *ask(const struct fs_invocation *invocation, struct fs_overview *overview)
{
	Fs__Filter *filter = NULL;
	void *reply = NULL;
	FS_TRY(fs_invocation_filter(invocation, &filter));
	filter->limit = 0;

	Fs__Filter of_crashes = *filter, of_hosts = *filter, by_service = *filter, of_changes = *filter,
		   of_memory = *filter;
	Fs__CrashesRequest crashes = FS__CRASHES_REQUEST__INIT;
	Fs__DiffRequest changes = FS__DIFF_REQUEST__INIT;
	of_crashes.span_ns = of_hosts.span_ns = FS_DAY;
	of_hosts.since = of_hosts.until = NULL;
	by_service.by = "service";
	of_changes.limit = CHANGES_ASKED;
	of_memory.limit = PROCESSES_ASKED;
	crashes.filter = &of_crashes;
	changes.filter = &of_changes;
	changes.lately = true;

	FS_TRY(fs_invocation_call(invocation, "Crashes", &crashes.base, &reply));
	overview->crashes = reply;
	FS_TRY(fs_invocation_call(invocation, "Hosts", &of_hosts.base, &reply));
	overview->hosts = reply;
	return ask_if_possible(invocation, overview, "Memory", &of_memory.base, &overview->memory) ?: ask_if_possible(invocation, overview, "Groups", &by_service.base, &overview->services)
		       ?: ask_if_possible(invocation, overview, "Diff", &changes.base, &overview->changes)
		       ?: ask_if_possible(invocation, overview, "Outliers", &filter->base, &overview->outliers);
}

static const char *with_option(struct fs_page *page, const char *before, const char *name,
			       const char *const *values, size_t count)
{
	for (size_t i = 0; i < count && values[i]; i++)
		before = fs_page_format(page, "%s --%s %s", before, name, fs_page_word(page, values[i]));
	return before;
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	const char *options = with_option(&page, "", "since", &invocation->since, 1);
	options = with_option(&page, options, "until", &invocation->until, 1);
	options = with_option(&page, options, "host", invocation->hosts.items, invocation->hosts.count);
	options = with_option(&page, options, "release", invocation->releases.items,
			      invocation->releases.count);
	options = with_option(&page, options, "label", invocation->labels.items, invocation->labels.count);
	struct fs_overview overview = { .options = options,
					.limit = invocation->limit,
					.fits_screen = !invocation->json && invocation->limit == USUAL_LIMIT,
					.json = invocation->json };
	FS_TRY(ask(invocation, &overview));
	FS_TRY(fs_overview_render(&page, &overview));
	return fs_page_print(&page);
}

const struct fs_command fs_overview_command = {
	.name = "overview",
	.summary = "What needs attention; also what '" FS_CLI_NAME "' alone shows",
	.description = "One screen: the crashes that are new or have spiked within a day, what got\n"
		       "hotter, hosts that are unlike their service, growing memory, agents in trouble,\n"
		       "and the hottest services. Each item has the command that goes deeper.",
	.example = "overview --service 'shop*'",
	.default_span = FS_HOUR,
	.default_limit = USUAL_LIMIT,
	.run = run,
};
