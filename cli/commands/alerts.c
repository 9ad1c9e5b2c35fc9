#include "cli/commands/invocation.h"
#include "common/base/text.h"
#include "proto/control.pb-c.h"
#include "proto/labels.h"

static struct fs_error *run_test(struct fs_invocation *invocation)
{
	Fs__TestAlertsRequest request = FS__TEST_ALERTS_REQUEST__INIT;
	const void *message = NULL;
	if (invocation->since || invocation->until || invocation->services.count || invocation->hosts.count ||
	    invocation->releases.count || invocation->labels.count)
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "'alerts test' tries every channel, and takes no filter"),
			"leave it out");
	FS_TRY(fs_invocation_user(invocation, &request.user));
	FS_TRY(fs_invocation_ask(invocation, "TestAlerts", &request.base, &fs_alerts_renderer, &message));
	const Fs__AlertsReply *reply = message;
	size_t failed = 0;
	for (size_t i = 0; reply && i < reply->n_alerts; i++)
		failed += !reply->alerts[i]->delivered;
	if (!failed)
		return NULL;
	return fs_error_remedy(fs_error_new(FS_UNAVAILABLE,
					    "%zu of %zu channels refused the test or have not answered",
					    failed, reply->n_alerts),
			       "check their URLs and keys in the aggregator's settings");
}

static struct fs_error *run_alerts(struct fs_invocation *invocation)
{
	if (!invocation->operands.count)
		return fs_invocation_ask_filtered(invocation, "Alerts", &fs_alerts_renderer);
	if (fs_equal(invocation->operands.items[0], "test"))
		return run_test(invocation);
	return fs_error_remedy(
		fs_error_new(FS_USAGE, "unexpected argument '%s'", invocation->operands.items[0]),
		"see '" FS_CLI_NAME " alerts --help'");
}

const struct fs_command fs_alerts_command = {
	.name = "alerts",
	.operands = { "[test]" },
	.summary = "What was sent where; or try each channel",
	.description = "Lists each alert for each channel, the latest first, and why any is not\n"
		       "delivered. 'alerts test' sends a test through every channel, and exits with 1\n"
		       "if one fails; it needs operator.token.",
	.example = "alerts --service nginx --since 1d",
	.default_span = 7 * FS_DAY,
	.default_limit = 50,
	.run = run_alerts,
};

static struct fs_error *run_baseline(struct fs_invocation *invocation)
{
	Fs__BaselineRequest request = FS__BASELINE_REQUEST__INIT;
	if (invocation->duration < 0)
		return fs_error_remedy(fs_error_new(FS_USAGE, "--for is missing"),
				       "give --for 24h to start a baseline, or --for 0 to end one");
	request.for_ns = invocation->duration;
	request.services = invocation->services.items;
	request.n_services = invocation->services.count;
	FS_TRY(fs_invocation_user(invocation, &request.user));
	return fs_invocation_ask(invocation, "Baseline", &request.base, &fs_baseline_renderer, NULL);
}

// clang-format off
static const struct fs_option baseline_options[] = {
	{ .name = "for", .arg = "DURATION", FS_OPTION_DURATION(struct fs_invocation, duration, 0, 30 * FS_DAY),
	  .command_line_only = true, .help = "For this long from now; 0 ends it" },
	{ .name = "service", .arg = "GLOB", FS_OPTION_LIST(struct fs_invocation, services),
	  .check = fs_name_check, .command_line_only = true, .help = "Only for these services" },
	{ 0 },
};
// clang-format on

const struct fs_command fs_baseline_command = {
	.name = "baseline",
	.summary = "Gather first sightings into one digest for a while",
	.description = "A fleet that is being enrolled has old crashes. During a baseline each first\n"
		       "sighting waits, and all are sent as one digest when it ends. Other alerts go out\n"
		       "as usual. Needs operator.token.",
	.example = "baseline --for 24h --service 'shop-*'",
	.options = baseline_options,
	.takes_no_filters = true,
	.run = run_baseline,
};
