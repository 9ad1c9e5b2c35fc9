/* The commands that compare profiles. */
#include "cli/commands/invocation.h"
#include "cli/commands/narrowing.h"
#include "cli/commands/sides.h"

static struct fs_error *run_diff(struct fs_invocation *invocation)
{
	Fs__DiffRequest *request = NULL;
	FS_TRY(fs_invocation_diff_request(invocation, &request));
	return fs_invocation_ask(invocation, "Diff", &request->base, &fs_diff_renderer, NULL);
}

// clang-format off
static const struct fs_option diff_options[] = {
	FS_SIDES_OPTIONS,
	FS_SORT_OPTION,
	FS_KERNEL_OPTION,
	FS_NARROWING_OPTIONS,
	{ 0 },
};

static const struct fs_option outliers_options[] = {
	FS_KERNEL_OPTION,
	FS_NARROWING_OPTIONS,
	{ 0 },
};
// clang-format on

const struct fs_command fs_diff_command = {
	.name = "diff",
	.summary = "What got hotter: between releases, times, hosts or labels",
	.description = "Compares each function's share of the CPU time on two sides, so that fleets of\n"
		       "different size compare, and marks the changes that sampling noise can explain.\n"
		       "By default the sides are each service's last two releases. Without a time, a\n"
		       "side is its own last hour, however long ago that was.",
	.example = "diff --service shop --base release=1.4 --new release=1.5",
	.more_examples = "diff --base time=13:00..14:00 --new time=15m\n"
			 "diff --base host=web-1 --new host=web-7",
	.options = diff_options,
	.default_span = FS_HOUR,
	.default_limit = 15,
	.run = run_diff,
};

static struct fs_error *run_releases(struct fs_invocation *invocation)
{
	return fs_invocation_ask_filtered(invocation, "Releases", &fs_releases_renderer);
}

const struct fs_command fs_releases_command = {
	.name = "releases",
	.summary = "The releases of each service, the latest first",
	.description = "Lists releases by when they were first seen, which is the order in which 'diff'\n"
		       "takes them.",
	.example = "releases --service shop",
	.default_limit = 20,
	.run = run_releases,
};

static struct fs_error *run_outliers(struct fs_invocation *invocation)
{
	return fs_invocation_ask_filtered(invocation, "Outliers", &fs_outliers_renderer);
}

const struct fs_command fs_outliers_command = {
	.name = "outliers",
	.summary = "Hosts whose profile departs from their service's",
	.description = "Lists the hosts on which a function's share of a service's CPU time is at least\n"
		       "5 points from that on the median host, and beyond both sampling noise and the\n"
		       "spread of the other hosts. A service needs 3 hosts with 100 samples each.",
	.example = "outliers --service shop --since 15m",
	.options = outliers_options,
	.default_span = FS_HOUR,
	.default_limit = 20,
	.run = run_outliers,
};
