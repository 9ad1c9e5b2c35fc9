#include "agent/uplink/courier.h"

#include "common/base/random.h"

#define BACKOFF_FIRST (250 * FS_MILLISECOND)
#define BACKOFF_LONGEST (30 * FS_SECOND)
#define PAUSE_MAX (5 * FS_MINUTE)

static struct fs_error *call_once(struct fs_rpc_client *client, struct fs_numbering *numbering,
				  struct fs_push *push, bool *ret_void)
{
	struct fs_spelling spelling = { 0 };
	if (push->batch)
		FS_TRY(fs_numbering_spell(numbering, push->arena, push->batch, &spelling));
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	request.status = push->status;
	request.batch = spelling.batch;
	request.short_batch = spelling.short_batch;
	request.wants_numbers = spelling.batch && spelling.stack_count;
	struct fs_rpc_call call = { &fs__ingest__descriptor,
				    "Push",
				    &request.base,
				    FS_PUSH_TIMEOUT,
				    push->arena,
				    .priority = push->priority,
				    .recurs = push->priority != FS__PRIORITY__URGENT };
	struct fs_error *error = fs_rpc_call(client, &call);
	push->retry_after = FS_MIN(call.retry_after, PAUSE_MAX);
	FS_TRY(error);
	push->reply = call.reply;
	/* An aggregator that knows no short batches answers as if there were none. */
	*ret_void = spelling.short_batch && !push->reply->numbers;
	if (*ret_void || push->reply->n_missing_stacks)
		fs_numbering_fini(numbering);
	else if (push->reply->numbers)
		fs_numbering_learn(numbering, &spelling, push->reply->numbers);
	return NULL;
}

struct fs_error *fs_push(struct fs_rpc_client *client, struct fs_numbering *numbering, struct fs_push *push)
{
	bool was_void = false;
	FS_TRY(call_once(client, numbering, push, &was_void));
	return was_void ? call_once(client, numbering, push, &was_void) : NULL;
}

bool fs_push_is_put_off(const struct fs_push *push, const struct fs_error *error)
{
	return error && error->code == FS_UNAVAILABLE && push->retry_after &&
	       push->priority == FS__PRIORITY__BACKLOG;
}

void fs_pace_note(struct fs_pace *pace, const struct fs_push *push, const struct fs_error *error, int64_t now)
{
	/* Up to half as long again, or those who were told together would return together. */
	int64_t pause = push->retry_after;
	pause = pause ? pause / 2 + fs_backoff(1, pause, pause) : 0;
	pace->backlog_not_before = now + pause;
	if (fs_push_is_put_off(push, error))
		return;
	pace->failures = error ? pace->failures + 1 : 0;
	pace->not_before =
		error ? now + FS_MAX(fs_backoff(pace->failures, BACKOFF_FIRST, BACKOFF_LONGEST), pause) : 0;
}
