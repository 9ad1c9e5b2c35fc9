#include "agent/relay/internal.h"
#include "common/base/random.h"
#include "proto/stream.h"

#define POST_TIME (15 * FS_SECOND)
#define RETRY_FIRST (20 * FS_MILLISECOND)
#define RETRY_LONGEST FS_SECOND

enum {
	FAILURES_MAX = 20
};

struct fs_error *fs_outbox_add(struct job *job, const Fs__RelayEvent *event)
{
	return fs_stream_append(&event->base, &job->outbox);
}

static struct fs_error *connect_once(struct job *job)
{
	struct fs_link *link = job->link;
	FS_LOCK(&link->mutex);
	if (job->directive == ABANDON)
		return fs_error_new(FS_GONE, "nobody waits for it any more");
	return job->client ? NULL : fs_rpc_client_open(job->server, &link->credentials, &job->client);
}

void fs_outbox_disconnect(struct job *job)
{
	pthread_mutex_lock(&job->link->mutex);
	struct fs_rpc_client *client = fs_take(job->client);
	pthread_mutex_unlock(&job->link->mutex);
	fs_rpc_client_close(client);
}

static void rest(const struct job *job, unsigned attempts)
{
	int64_t deadline = fs_clock_boot() + fs_backoff(attempts, RETRY_FIRST, RETRY_LONGEST);
	FS_LOCK(&job->link->mutex);
	while (job->directive != ABANDON && fs_wait_until(&job->link->changed, &job->link->mutex, deadline))
		continue;
}

/* A full aggregator is waited for without limit: it abandons the job if the operator does not catch up. */
static struct fs_error *post(struct job *job, const Fs__PostRequest *request)
{
	for (unsigned attempts = 1, failures = 0;; rest(job, attempts++)) {
		FS_TRY(connect_once(job));
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		struct fs_rpc_call call = { &fs__relay__descriptor, "Post", &request->base, POST_TIME,
					    .arena = &arena };
		struct fs_error *error = fs_rpc_call(job->client, &call);
		if (!error && !((const Fs__PostReply *)call.reply)->full)
			return NULL;
		bool may_pass = error && (error->code == FS_UNAVAILABLE || error->code == FS_TIMEOUT);
		if (error && (!may_pass || ++failures == FAILURES_MAX))
			return error;
		fs_error_free(error);
	}
}

struct fs_error *fs_outbox_flush(struct job *job, const Fs__InspectEnd *end)
{
	FS_AUTO(buffer) struct fs_buffer stream = job->outbox;
	job->outbox = (struct fs_buffer){ 0 };
	FS_TRY(fs_buffer_check(&stream));
	Fs__PostRequest request = FS__POST_REQUEST__INIT;
	request.ticket = fs_bytes(&job->ticket, sizeof job->ticket);
	request.pids = job->pids.items;
	request.n_pids = job->pids.count;
	for (size_t done = 0; done < stream.size || (end && !request.end); done += request.data.len) {
		request.offset = job->posted;
		request.data =
			fs_bytes(fs_buffer_text(&stream) + done, FS_MIN(stream.size - done, FS_PIECE_MAX));
		request.end = done + request.data.len == stream.size ? (Fs__InspectEnd *)end : NULL;
		FS_TRY(post(job, &request));
		job->posted += request.data.len;
		job->last_post = fs_clock_boot();
	}
	return NULL;
}
