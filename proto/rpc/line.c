#include "proto/rpc/line.h"

#include <nng/protocol/reqrep0/req.h>
#include <sys/queue.h>

#include "common/base/clock.h"
#include "common/base/map.h"
#include "proto/rpc/dial.h"
#include "proto/rpc/nng_shims.h"
#include "proto/rpc/wire.h"

/* It has a socket of its own, so that nothing of a failed connection lingers. */
struct line {
	uint64_t serial;
	struct fs_hash identity;
	nng_socket socket;
	unsigned holders; /* the calls under way, and the party while it is that one's */
	bool is_up, is_lost;
	LIST_HEAD(, fs_caller) callers;
};

struct party {
	struct line *line; /* for the next call; may be NULL */
	LIST_HEAD(, fs_caller) members;
};

struct fs_caller {
	struct fs_sharing sharing;
	struct party *party, alone;
	struct line *line; /* during a call */
	uint64_t serial;   /* of the last */
	/* Of the last poll. Closed before the next one is known, it would end the host's inspections. */
	struct line *previous;
	nng_aio *aio;
	pthread_cond_t changed;
	bool finished; /* the dial, send or receive under way */
	bool cancelled, has_failed;
	LIST_ENTRY(fs_caller) of_party, of_line;
};

/* Guards all of the above. It is never held while nng is called. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct fs_map parties; /* by host name */
static uint64_t last_serial;

static void set_flag(struct fs_caller *caller, bool *flag, bool value)
{
	FS_LOCK(&mutex);
	*flag = value;
	pthread_cond_signal(&caller->changed);
}

static void on_finished(void *context)
{
	struct fs_caller *caller = context;
	set_flag(caller, &caller->finished, true);
}

static void tell_callers(struct line *line, bool *flag)
{
	FS_LOCK(&mutex);
	*flag = true;
	for (struct fs_caller *caller = LIST_FIRST(&line->callers); caller;
	     caller = LIST_NEXT(caller, of_line))
		pthread_cond_signal(&caller->changed);
}

static void on_pipe_removed(nng_pipe pipe FS_UNUSED, nng_pipe_ev event FS_UNUSED, void *context)
{
	struct line *line = context;
	tell_callers(line, &line->is_lost);
}

/* 0 once *flag is raised; else why waiting for it is useless. */
static int await(struct fs_caller *caller, const bool *flag, int64_t deadline)
{
	FS_LOCK(&mutex);
	while (!*flag && !caller->line->is_lost && !caller->cancelled)
		if (!fs_wait_until(&caller->changed, &mutex, deadline))
			return NNG_ETIMEDOUT;
	if (*flag)
		return 0;
	return caller->cancelled ? NNG_ECANCELED : NNG_ECONNRESET;
}

static bool is_last_holder(struct line *line)
{
	FS_LOCK(&mutex);
	return !--line->holders;
}

/* Accepts NULL. */
static void let_go(struct line *line)
{
	if (!line || !is_last_holder(line))
		return;
	if (line->is_up)
		nng_close(line->socket);
	free(line);
}

/* Returns the party's hold on the caller's last line, if it still has one. */
static struct line *retire(struct fs_caller *caller)
{
	FS_LOCK(&mutex);
	struct party *party = caller->party;
	return party->line && party->line->serial == caller->serial ? fs_take(party->line) : NULL;
}

/* Sets caller->line, unless memory runs out. True if it is the caller's to dial. */
static bool take_line(struct fs_caller *caller, const struct fs_hash *identity, struct line **ret_retired)
{
	FS_LOCK(&mutex);
	struct party *party = caller->party;
	if (party->line && (party->line->is_lost || !fs_hash_equal(&party->line->identity, identity)))
		*ret_retired = fs_take(party->line);
	bool is_new = !party->line;
	if (is_new && (party->line = malloc(sizeof *party->line)))
		*party->line = (struct line){ ++last_serial, *identity, .holders = 1 };
	if (!(caller->line = party->line))
		return false;
	caller->line->holders++;
	caller->serial = caller->line->serial;
	caller->finished = caller->has_failed = false;
	LIST_INSERT_HEAD(&caller->line->callers, caller, of_line);
	return is_new;
}

static int prepare_socket(nng_socket socket, const struct fs_destination *destination, nng_dialer *dialer)
{
	int result = nng_socket_set_size(socket, NNG_OPT_RECVMAXSZ, FS_RESPONSE_MAX);
	result = result ?: nng_socket_set_ms(socket, NNG_OPT_REQ_RESENDTIME, NNG_DURATION_INFINITE);
	result = result ?: nng_socket_set_ms(socket, NNG_OPT_RECONNMINT, INT32_MAX);
	result = result ?: nng_dialer_create(dialer, socket, destination->url);
	if (destination->tls)
		result = result ?: nng_dialer_set_ptr(*dialer, NNG_OPT_TLS_CONFIG, destination->tls);
	return result;
}

static void tell_party(const struct fs_caller *caller)
{
	FS_LOCK(&mutex);
	for (const struct fs_caller *other = LIST_FIRST(&caller->party->members); other;
	     other = LIST_NEXT(other, of_party))
		if (other != caller && other->sharing.on_connected)
			other->sharing.on_connected(other->sharing.context);
}

static int dial(struct fs_caller *caller, const struct fs_destination *destination, int64_t deadline)
{
	struct line *line = caller->line;
	int result = nng_req0_open(&line->socket);
	if (result)
		return result;
	nng_dialer dialer = NNG_DIALER_INITIALIZER;
	result = prepare_socket(line->socket, destination, &dialer);
	struct fs_dial *dial = result ? NULL : fs_dial_start(line->socket, dialer, on_finished, caller);
	if (!dial) {
		nng_close(line->socket);
		return result ?: NNG_ENOMEM;
	}
	int reason = await(caller, &caller->finished, deadline);
	if ((result = fs_dial_end(dial)))
		return reason ?: result;
	/* Only now, as a socket that was left behind must not call us. */
	result = nng_pipe_notify(line->socket, NNG_PIPE_EV_REM_POST, on_pipe_removed, line);
	tell_callers(line, &line->is_up);
	tell_party(caller);
	return result;
}

int fs_caller_connect(struct fs_caller *caller, const struct fs_destination *destination, int64_t deadline)
{
	for (;;) {
		struct line *retired = NULL;
		bool dials = take_line(caller, &destination->identity, &retired);
		let_go(retired);
		if (!caller->line)
			return NNG_ENOMEM;
		int result = dials ? dial(caller, destination, deadline)
				   : await(caller, &caller->line->is_up, deadline);
		if (!result)
			return 0;
		if (dials)
			tell_callers(caller->line, &caller->line->is_lost);
		fs_caller_release(caller);
		/* Why another's dial has failed is known only to that one. */
		if (dials || result != NNG_ECONNRESET)
			return result;
	}
}

/* Runs a send or a receive to its end. */
static int run(struct fs_caller *caller, void (*start)(nng_ctx, nng_aio *), nng_ctx context, int64_t deadline)
{
	set_flag(caller, &caller->finished, false);
	start(context, caller->aio);
	int reason = await(caller, &caller->finished, deadline);
	if (reason)
		nng_aio_cancel(caller->aio);
	nng_aio_wait(caller->aio);
	int result = nng_aio_result(caller->aio);
	return result && reason ? reason : result;
}

int fs_caller_exchange(struct fs_caller *caller, nng_msg **message, int64_t deadline)
{
	nng_ctx context;
	int result = nng_ctx_open(&context, caller->line->socket);
	if (result)
		return result;
	nng_aio_set_msg(caller->aio, *message);
	result = run(caller, nng_ctx_send, context, deadline);
	if (!result) {
		result = run(caller, nng_ctx_recv, context, deadline);
		*message = result ? NULL : nng_aio_get_msg(caller->aio);
	}
	nng_ctx_close(context);
	caller->has_failed = result && (result != NNG_ECANCELED || caller->sharing.polls);
	return result;
}

static struct line *leave_line(struct fs_caller *caller)
{
	FS_LOCK(&mutex);
	LIST_REMOVE(caller, of_line);
	return fs_take(caller->line);
}

void fs_caller_release(struct fs_caller *caller)
{
	let_go(caller->has_failed ? retire(caller) : NULL);
	struct line *line = leave_line(caller), *before = fs_take(caller->previous);
	if (caller->sharing.polls && !caller->has_failed)
		caller->previous = fs_take(line);
	let_go(before);
	let_go(line);
}

uint64_t fs_caller_connection(const struct fs_caller *caller)
{
	return caller->serial;
}

static bool join_party(struct fs_caller *caller, const char *name)
{
	FS_LOCK(&mutex);
	caller->party =
		name ? fs_map_put(&parties, name, strlen(name), sizeof *caller->party, NULL) : &caller->alone;
	if (caller->party)
		LIST_INSERT_HEAD(&caller->party->members, caller, of_party);
	return caller->party;
}

/* Returns the party's hold on its line, if that was the last member. */
static struct line *leave_party(struct fs_caller *caller)
{
	FS_LOCK(&mutex);
	struct party *party = caller->party;
	LIST_REMOVE(caller, of_party);
	if (!LIST_EMPTY(&party->members))
		return NULL;
	struct line *line = party->line;
	if (party != &caller->alone)
		fs_map_remove(&parties, party);
	return line;
}

struct fs_error *fs_caller_new(const struct fs_sharing *sharing, struct fs_caller **ret)
{
	FS_TRY(fs_nng_start());
	struct fs_caller *caller = calloc(1, sizeof *caller);
	FS_NEED(caller);
	caller->sharing = *sharing;
	pthread_cond_init(&caller->changed, NULL);
	if (nng_aio_alloc(&caller->aio, on_finished, caller) != 0 ||
	    !join_party(caller, sharing->host_name)) {
		fs_caller_free(caller);
		return &fs_error_nomem;
	}
	*ret = caller;
	return NULL;
}

void fs_caller_cancel(struct fs_caller *caller)
{
	set_flag(caller, &caller->cancelled, true);
}

bool fs_caller_is_cancelled(const struct fs_caller *caller)
{
	FS_LOCK(&mutex);
	return caller->cancelled;
}

void fs_caller_free(struct fs_caller *caller)
{
	if (!caller)
		return;
	if (caller->party) {
		let_go(caller->sharing.polls ? retire(caller) : NULL);
		let_go(leave_party(caller));
	}
	let_go(caller->previous);
	if (caller->aio)
		nng_aio_free(caller->aio);
	free(caller);
}
