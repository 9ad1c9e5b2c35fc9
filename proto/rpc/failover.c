#include "proto/rpc/failover.h"

#include "common/base/hash.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "proto/relay.pb-c.h"
#include "proto/rpc/client.h"
#include "proto/rpc/servers.h"

#define CONNECT_TIME (5 * FS_SECOND)
/* While there is another to try. */
#define HASTY_CONNECT_TIME (2 * FS_SECOND)
/* Or an aggregator that was restarted would never get its share of the agents back. */
#define RETURN_AFTER (5 * FS_MINUTE)

enum {
	SHORT_CAUSE = 40 /* a longer one is told once, however many aggregators give it */
};

enum liberty {
	SENT_ONCE,  /* any aggregator will do, but only one may hear of it */
	REPEATABLE, /* it changes nothing, or carries an identity by which it counts once */
	PINNED,	    /* it goes on with what one aggregator holds in memory */
};

static enum liberty liberty_of(const struct fs_rpc_call *call)
{
	static const struct {
		const char *service, *method;
		enum liberty liberty;
	} rows[] = {
		{ "Query", NULL, REPEATABLE },
		{ "Ingest", NULL, REPEATABLE },
		{ "Access", "ListTokens", REPEATABLE },
		{ "Upload", "Offer", REPEATABLE },
		{ "Upload", NULL, PINNED },
		{ "Relay", "Await", REPEATABLE },
		{ "Relay", "Follow", PINNED },
		{ "Relay", "Post", PINNED },
	};
	for (size_t i = 0; i < FS_COUNT(rows); i++)
		if (fs_equal(call->service->short_name, rows[i].service) &&
		    (!rows[i].method || fs_equal(call->method, rows[i].method)))
			return rows[i].liberty;
	return SENT_ONCE;
}

static bool has_jobs(const struct fs_rpc_call *call)
{
	return call->request->descriptor == &fs__await_request__descriptor &&
	       ((const Fs__AwaitRequest *)call->request)->n_jobs;
}

static uint64_t seed;

static void draw_seed(void)
{
	fs_random_bytes(&seed, sizeof seed);
}

static uint64_t rank(const char *url)
{
	struct fs_hash parts[2] = { fs_hash_bytes(url, strlen(url)), fs_hash_bytes(&seed, sizeof seed) };
	struct fs_hash hash = fs_hash_bytes(parts, sizeof parts);
	return fs_hash_short(&hash);
}

static int compare_ranks(const void *a, const void *b)
{
	return FS_COMPARE(rank(*(const char *const *)a), rank(*(const char *const *)b));
}

struct fs_error *fs_failover_init(struct fs_failover *failover, const char *list)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, draw_seed);
	FS_TRY(fs_servers_split(&failover->strings, list, &failover->urls));
	if (!failover->urls.count)
		return fs_servers_check(list);
	qsort(failover->urls.items, failover->urls.count, sizeof *failover->urls.items, compare_ranks);
	return NULL;
}

static void move_on(struct fs_failover *failover)
{
	if (!failover->current)
		failover->strayed = fs_clock_boot();
	failover->current = (failover->current + 1) % failover->urls.count;
}

/* Consumes both. The result has the code and the remedy of `last`. */
static struct fs_error *combine(struct fs_error *earlier, struct fs_error *last)
{
	if (!earlier)
		return last;
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	const struct fs_error *const both[] = { earlier, last };
	const char *remedy = NULL;
	for (size_t i = 0; i < FS_COUNT(both); i++) {
		for (const struct fs_error *link = both[i]; link; link = link->cause) {
			bool is_repeated = link != both[i] && strlen(link->message) > SHORT_CAUSE &&
					   strstr(fs_buffer_text(&text), link->message);
			fs_buffer_puts(&text, link != both[i] ? ": " : i ? "; " : "");
			fs_buffer_puts(&text, is_repeated ? "likewise" : link->message);
			remedy = remedy ?: i ? link->remedy : NULL;
		}
	}
	struct fs_error *error =
		fs_error_remedy(fs_error_new(last->code, "%s", fs_buffer_text(&text)), remedy);
	fs_error_free(earlier);
	fs_error_free(last);
	return error;
}

/* Whether another aggregator might do better. One that times out over a call would only be joined by the
 * next. */
static bool blames_server(const struct fs_error *error, enum fs_call_fate fate)
{
	return fate != FS_CALL_CANCELLED &&
	       (error->code == FS_UNAVAILABLE || (error->code == FS_TIMEOUT && fate != FS_CALL_ANSWERED));
}

struct fs_error *fs_failover_call(struct fs_failover *failover, struct fs_rpc_call *call,
				  fs_attempt_fn *attempt, void *context)
{
	enum liberty liberty = liberty_of(call);
	int64_t now = fs_clock_boot(), deadline = now + call->timeout;
	if (liberty == REPEATABLE && !has_jobs(call) && now - failover->strayed > RETURN_AFTER)
		failover->current = 0;
	FS_AUTO(error) struct fs_error *earlier = NULL;
	for (int64_t left = liberty == PINNED ? 1 : (int64_t)failover->urls.count;; left--) {
		int64_t patience =
			FS_MIN((deadline - now) / left, left > 1 ? HASTY_CONNECT_TIME : CONNECT_TIME);
		struct fs_call_attempt tried = { failover->urls.items[failover->current], now + patience,
						 deadline, FS_CALL_UNSENT };
		struct fs_error *error = attempt(context, call, &tried);
		if (!error || !blames_server(error, tried.fate) || failover->urls.count == 1)
			return error;
		if (liberty != REPEATABLE && tried.fate == FS_CALL_ANSWERED)
			return error;
		/* One that says when to come back is only busy: it keeps the jobs, and a backlog can wait. */
		if (tried.fate == FS_CALL_ANSWERED && call->retry_after &&
		    (has_jobs(call) || call->priority == FS__PRIORITY__BACKLOG))
			return error;
		move_on(failover);
		if (liberty == SENT_ONCE && tried.fate == FS_CALL_UNANSWERED)
			return fs_error_remedy(
				error, "it may have been done, so no other aggregator was asked; look, "
				       "and repeat the command if need be");
		if (tried.fate == FS_CALL_ANSWERED)
			error = fs_error_wrap(error, "%s", tried.url);
		earlier = combine(earlier, error);
		now = fs_clock_boot();
		if (left == 1 || now >= deadline)
			return fs_take(earlier);
	}
}

void fs_failover_fini(struct fs_failover *failover)
{
	fs_arena_fini(&failover->strings);
}
