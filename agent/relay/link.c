#include <errno.h>
#include <sys/eventfd.h>

#include "agent/relay/internal.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "proto/rpc/line.h"

#define IDLE_WAIT (20 * FS_SECOND)
/* With a job, the poll is how each end knows that the other is there. */
#define BUSY_WAIT (4 * FS_SECOND)
#define ANSWER_TIME (10 * FS_SECOND)
#define BACKOFF_FIRST (100 * FS_MILLISECOND)
#define BACKOFF_LONGEST (10 * FS_SECOND)
/* When the agent stops because its process has ended, an inspector is about to say how. */
#define CLOSING_GRACE (500 * FS_MILLISECOND)
#define CLOSING_TIME (3 * FS_SECOND)
#define ENDING_TIME (5 * FS_SECOND)

/* The poll thread's own. */
struct refusals {
	struct fs_secret tickets[JOBS_MAX];
	const char *reasons[JOBS_MAX];
	size_t count;
};

static void direct(struct job *job, enum directive directive)
{
	job->directive = FS_MAX(job->directive, directive);
	eventfd_write(job->wake, 1);
	pthread_cond_broadcast(&job->link->changed);
	if (directive == ABANDON && job->client)
		fs_rpc_client_cancel(job->client);
}

static void direct_all(struct fs_link *link, enum directive directive)
{
	FS_LOCK(&link->mutex);
	for (struct job *job = LIST_FIRST(&link->jobs); job; job = LIST_NEXT(job, next))
		direct(job, directive);
}

static void free_job(struct job *job)
{
	fs_cleanup_fd(&job->wake);
	fs_arena_fini(&job->arena);
	free(job);
}

/* A job that is done takes the mutex no more. Returns how many are left. */
static size_t bury_jobs(struct fs_link *link)
{
	size_t left = 0;
	for (struct job *job = LIST_FIRST(&link->jobs), *next; job; job = next) {
		next = LIST_NEXT(job, next);
		left += !job->done;
		if (!job->done)
			continue;
		pthread_join(job->thread, NULL);
		LIST_REMOVE(job, next);
		free_job(job);
	}
	return left;
}

static struct job *find_job(const struct fs_link *link, ProtobufCBinaryData ticket)
{
	struct job *job = LIST_FIRST(&link->jobs);
	while (job &&
	       (ticket.len != sizeof job->ticket || memcmp(ticket.data, &job->ticket, ticket.len) != 0))
		job = LIST_NEXT(job, next);
	return job;
}

static struct fs_error *start_job(struct fs_link *link, const Fs__Order *order, struct job *job)
{
	job->link = link;
	job->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (job->wake < 0)
		return fs_error_os(errno, "create an eventfd");
	FS_TRY(fs_message_dup(&job->arena, order ? &order->base : &((Fs__Order)FS__ORDER__INIT).base,
			      &job->order));
	for (size_t i = 0; i < link->debug_dirs.count; i++)
		FS_TRY(fs_strings_add(&job->debug_dirs, &job->arena, link->debug_dirs.items[i]));
	FS_NEED(job->server = fs_arena_strdup(&job->arena, fs_rpc_client_url(link->client)));
	FS_TRY(fs_redactor_new(&job->arena, &link->redactions, &job->redactor));
	int result = pthread_create(&job->thread, NULL, fs_job_run, job);
	return result ? fs_error_os(result, "start a thread") : NULL;
}

/* NULL, or why not. */
static const char *begin(struct fs_link *link, const struct fs_secret *ticket, const Fs__Order *order)
{
	if (link->closing)
		return "the agent is stopping";
	if (bury_jobs(link) >= JOBS_MAX)
		return "the agent is busy with as many inspections as it takes; fix: end one, or wait";
	struct job *job = calloc(1, sizeof *job);
	if (job)
		job->ticket = *ticket;
	if (job && !fs_log_failure(FS_LOG_WARNING, "inspection_failed", start_job(link, order, job))) {
		LIST_INSERT_HEAD(&link->jobs, job, next);
		return NULL;
	}
	if (job)
		free_job(job);
	return "the agent is out of memory, threads or descriptors; fix: see its log";
}

static void obey(struct fs_link *link, const Fs__AwaitReply *reply, struct refusals *refusals)
{
	FS_LOCK(&link->mutex);
	struct job *job;
	for (size_t i = 0; i < reply->n_cancel; i++)
		if ((job = find_job(link, reply->cancel[i])))
			direct(job, CANCEL);
	for (size_t i = 0; i < reply->n_abandon; i++)
		if ((job = find_job(link, reply->abandon[i])))
			direct(job, ABANDON);
	refusals->count = 0;
	for (size_t i = 0; i < reply->n_begin && refusals->count < JOBS_MAX; i++) {
		const Fs__Job *given = reply->begin[i];
		struct fs_secret *ticket = &refusals->tickets[refusals->count];
		if (find_job(link, given->ticket) || fs_failed(fs_secret_decode(given->ticket, ticket)))
			continue;
		const char *reason = refusals->reasons[refusals->count] = begin(link, ticket, given->order);
		refusals->count += reason != NULL;
		if (reason && given->order)
			fs_log(FS_LOG_WARNING, "inspection_refused", "%s for %s: %s", given->order->id,
			       given->order->user, reason);
	}
}

static struct fs_error *add_state(struct fs_arena *arena, Fs__AwaitRequest *request,
				  const struct fs_secret *ticket, bool cancelled, const char *refusal)
{
	Fs__JobState *state;
	FS_NEED(FS_MESSAGE_NEW(arena, state, job_state));
	state->ticket = fs_bytes(ticket, sizeof *ticket);
	state->cancelled = cancelled;
	state->refusal = refusal;
	request->jobs[request->n_jobs++] = state;
	return NULL;
}

/* The tickets stay where they are, as only this thread frees jobs. */
static struct fs_error *list_jobs(struct fs_link *link, struct fs_arena *arena,
				  const struct refusals *refusals, Fs__AwaitRequest *request)
{
	FS_LOCK(&link->mutex);
	FS_NEED(FS_ARENA_NEW(arena, request->jobs, bury_jobs(link) + refusals->count));
	for (const struct job *job = LIST_FIRST(&link->jobs); job; job = LIST_NEXT(job, next))
		if (job->directive != ABANDON)
			FS_TRY(add_state(arena, request, &job->ticket, job->directive != GO_ON, ""));
	for (size_t i = 0; i < refusals->count; i++)
		FS_TRY(add_state(arena, request, &refusals->tickets[i], false, refusals->reasons[i]));
	return NULL;
}

static struct fs_error *poll_once(struct fs_link *link, struct refusals *refusals, int64_t *ret_retry_after)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__AwaitRequest request = FS__AWAIT_REQUEST__INIT;
	request.key = fs_bytes(&link->key, sizeof link->key);
	request.host = &link->host;
	request.instance = link->instance;
	FS_TRY(list_jobs(link, &arena, refusals, &request));
	/* With some jitter, so that agents that connected together drift apart. */
	int64_t wait = fs_backoff(1, request.n_jobs ? BUSY_WAIT : IDLE_WAIT, IDLE_WAIT);
	request.wait_ms = (uint32_t)(wait / FS_MILLISECOND);
	struct fs_rpc_call call = { &fs__relay__descriptor, "Await", &request.base, wait + ANSWER_TIME,
				    .arena = &arena };
	struct fs_error *error = fs_rpc_call(link->client, &call);
	*ret_retry_after = call.retry_after;
	if (!error)
		obey(link, call.reply, refusals);
	return error;
}

/* False once the link is closed. */
static bool rest_until(struct fs_link *link, int64_t deadline)
{
	FS_LOCK(&link->mutex);
	while (!link->closed && fs_wait_until(&link->changed, &link->mutex, deadline))
		continue;
	return !link->closed;
}

static void *run(void *context)
{
	struct fs_link *link = context;
	struct refusals refusals = { 0 };
	unsigned failures = 0;
	enum fs_code last_code = 0;
	for (int64_t next = 0; rest_until(link, next);) {
		int64_t retry_after = 0;
		struct fs_error *error = poll_once(link, &refusals, &retry_after);
		failures = error ? failures + 1 : 0;
		next = error ? fs_clock_boot() + fs_backoff(failures, BACKOFF_FIRST, BACKOFF_LONGEST) : 0;
		/* An aggregator that is only busy says when to come back, and still has the jobs. */
		if (error && (!retry_after || error->code == FS_UNAUTHENTICATED))
			direct_all(link, ABANDON);
		bool is_news = error && error->code != last_code && rest_until(link, 0);
		last_code = error ? error->code : 0;
		if (is_news)
			fs_log_failure(FS_LOG_WARNING, "relay_failed",
				       fs_error_wrap(fs_take(error), "no inspection can reach this agent"));
		fs_error_free(error);
	}
	return NULL;
}

static struct fs_error *apply(struct fs_link *link, const struct fs_link_settings *settings)
{
	FS_LOCK(&link->mutex);
	struct fs_strings debug_dirs = { 0 }, redactions = { 0 };
	for (size_t i = 0; i < settings->debug_dirs->count; i++)
		FS_TRY(fs_strings_add(&debug_dirs, &link->strings, settings->debug_dirs->items[i]));
	for (size_t i = 0; i < settings->redactions->count; i++)
		FS_TRY(fs_strings_add(&redactions, &link->strings, settings->redactions->items[i]));
	link->redactions = redactions;
	link->debug_dirs = debug_dirs;
	link->log_level = settings->log_level;
	return NULL;
}

static struct fs_error *start(struct fs_link *link, const struct fs_link_settings *settings)
{
	struct fs_arena *strings = &link->strings;
	pthread_mutex_init(&link->mutex, NULL);
	pthread_cond_init(&link->changed, NULL);
	link->roster_wanted = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (link->roster_wanted < 0)
		return fs_error_os(errno, "create an eventfd");
	FS_AUTO(free) char *state_dir = realpath(settings->state_dir, NULL);
	link->host = (Fs__Host)FS__HOST__INIT;
	FS_NEED((link->state_dir = fs_arena_strdup(strings, state_dir ?: settings->state_dir)) &&
		(link->server = fs_arena_strdup(strings, settings->server)) &&
		(link->instance = fs_arena_strdup(strings, settings->instance)) &&
		(link->host.name = fs_arena_strdup(strings, settings->host->name)) &&
		(link->host.machine_id = fs_arena_strdup(strings, settings->host->machine_id)));
	fs_random_bytes(&link->key, sizeof link->key);
	FS_TRY(apply(link, settings));
	FS_TRY(fs_credentials_gather(strings, settings->token_file, settings->tls, link->server,
				     &link->credentials));
	FS_TRY(fs_rpc_client_open_shared(link->server, &link->credentials,
					 &(struct fs_sharing){ link->host.name, .polls = true },
					 &link->client));
	int result = pthread_create(&link->thread, NULL, run, link);
	link->running = result == 0;
	return result ? fs_error_os(result, "start the relay's thread") : NULL;
}

static bool is_same_line(const struct fs_link *link, const struct fs_link_settings *settings)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_credentials credentials;
	return !fs_failed(fs_credentials_gather(&arena, settings->token_file, settings->tls, settings->server,
						&credentials)) &&
	       fs_credentials_equal(&credentials, &link->credentials) &&
	       fs_equal(credentials.token_file, link->credentials.token_file) &&
	       fs_equal(settings->server, link->server) && fs_equal(settings->host->name, link->host.name);
}

struct fs_error *fs_link_configure(struct fs_link **link, const struct fs_link_settings *settings)
{
	if (*link && settings && is_same_line(*link, settings))
		return apply(*link, settings);
	struct fs_link *fresh = settings ? calloc(1, sizeof *fresh) : NULL;
	FS_NEED(fresh || !settings);
	struct fs_error *error = fresh ? start(fresh, settings) : NULL;
	fs_link_close(error ? fresh : *link);
	*link = error ? *link : fresh;
	return error;
}

/* From here on no job begins, and none waits for a roster. */
static void await_jobs(struct fs_link *link, int64_t deadline)
{
	FS_LOCK(&link->mutex);
	link->closing = true;
	pthread_cond_broadcast(&link->changed);
	for (const struct job *job = LIST_FIRST(&link->jobs); job;) {
		if (job->done)
			job = LIST_NEXT(job, next);
		else if (fs_wait_until(&link->changed, &link->mutex, deadline))
			job = LIST_FIRST(&link->jobs);
		else
			return;
	}
}

void fs_link_await_ends(struct fs_link *link)
{
	if (link)
		await_jobs(link, fs_clock_boot() + ENDING_TIME);
}

static void stop_polling(struct fs_link *link)
{
	pthread_mutex_lock(&link->mutex);
	link->closed = true;
	pthread_cond_broadcast(&link->changed);
	pthread_mutex_unlock(&link->mutex);
	fs_rpc_client_cancel(link->client);
	pthread_join(link->thread, NULL);
}

void fs_link_close(struct fs_link *link)
{
	if (!link)
		return;
	if (link->running) {
		int64_t now = fs_clock_boot();
		await_jobs(link, now + CLOSING_GRACE);
		direct_all(link, STOP);
		await_jobs(link, now + CLOSING_TIME);
		stop_polling(link);
		direct_all(link, ABANDON);
		await_jobs(link, FS_NEVER);
		bury_jobs(link);
	}
	fs_rpc_client_close(link->client);
	fs_cleanup_fd(&link->roster_wanted);
	fs_buffer_fini(&link->roster);
	fs_arena_fini(&link->strings);
	free(link);
}
