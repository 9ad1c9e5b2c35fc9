#include "cli/commands/follow.h"

#include <poll.h>

#include "cli/commands/invocation.h"
#include "cli/inspect/interrupt.h"
#include "cli/render/deaths.h"
#include "cli/render/output.h"

#define INTERVAL (500 * FS_MILLISECOND)

struct follower {
	struct fs_invocation *invocation;
	struct fs_rpc_client *client;
	Fs__ArrivalsRequest request;
	bool is_away; /* the aggregator is, and the user has been told */
};

static struct fs_error *put_reply(struct follower *follower, struct fs_arena *arena,
				  const Fs__ArrivalsReply *reply)
{
	FS_TRY(fs_reply_needs(reply->scope, "scope"));
	follower->request.after = reply->position;
	follower->request.from_now = false;
	if (reply->scope->total > reply->n_arrivals)
		fs_remark("Only the latest %zu lines follow; narrow the filters to see all.",
			  reply->n_arrivals);
	FS_AUTO(page) struct fs_page page = fs_page_begin(arena);
	FS_TRY(fs_arrivals_put(&page, reply, follower->invocation->json));
	if (follower->invocation->check && reply->n_arrivals)
		follower->invocation->exit_status = FS_EXIT_FOUND;
	return fs_page_print(&page);
}

/* The position outlasts the aggregator's absence, so that nothing is missed or shown twice. */
static struct fs_error *ask(struct follower *follower, bool bears_absence)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_rpc_call call = { .service = &fs__query__descriptor,
				    .method = "Arrivals",
				    .request = &follower->request.base,
				    .timeout = follower->invocation->timeout,
				    .arena = &arena };
	FS_WAITING("the aggregator");
	FS_AUTO(error) struct fs_error *error = fs_rpc_call(follower->client, &call);
	if (error && (!bears_absence || (error->code != FS_UNAVAILABLE && error->code != FS_TIMEOUT)))
		return fs_take(error);
	if (follower->is_away != (error != NULL))
		fs_remark(error ? "The aggregator does not answer; trying again."
				: "The aggregator is back.");
	follower->is_away = error;
	return error ? NULL : put_reply(follower, &arena, call.reply);
}

/* False on Ctrl-C, and once the reader of a pipe has gone. */
static bool rest(void)
{
	struct pollfd ends[] = { { .fd = fs_interrupt_fd(), .events = POLLIN }, { .fd = STDOUT_FILENO } };
	return poll(ends, FS_COUNT(ends), (int)(INTERVAL / FS_MILLISECOND)) <= 0 && !fs_interrupted();
}

struct fs_error *fs_follow_crashes(struct fs_invocation *invocation, Fs__CrashesRequest *crashes)
{
	if (invocation->until || invocation->limit != invocation->command->default_limit)
		return fs_error_new(FS_USAGE, "--follow has no end; fix: leave out --%s",
				    invocation->until ? "until" : "limit");
	FS_AUTO(rpc_client) struct fs_rpc_client *client = NULL;
	FS_TRY(fs_invocation_open_client(invocation, FS_ROLE_READER, &client));
	struct follower follower = { invocation, client, FS__ARRIVALS_REQUEST__INIT, false };
	follower.request.crashes = crashes;
	follower.request.from_now = !invocation->since;
	crashes->filter->span_ns = 0;
	FS_TRY(ask(&follower, false));
	if (invocation->exit_status)
		return NULL;
	/* A death that has waited on a spool is news, however old. */
	crashes->filter->since = NULL;
	FS_TRY(fs_interrupt_catch());
	fs_remark("Waiting for crashes; Ctrl-C ends.");
	while (!invocation->exit_status && rest())
		FS_TRY(ask(&follower, true));
	return NULL;
}
