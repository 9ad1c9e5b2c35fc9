#include "aggregator/relay/cluster.h"
#include "common/base/random.h"
#include "common/base/text.h"

/* An agent's first status and its first poll travel separately, as do those after the aggregator's restart.
 */
#define CONNECT_WAIT (2 * FS_SECOND)
/* For another aggregator to name an agent that is online. One that has died counts as a peer for a while. */
#define PEER_WAIT FS_MEMBER_PATIENCE

enum {
	SESSIONS_MAX = 64,
	ID_SIZE = 6,
	STRANGERS_PER_MINUTE = 30,
};

/* One run of the handler. */
struct start {
	struct fs_relay *relay;
	struct fs_rpc_context *context;
	struct fs_arena arena;
	Fs__StartRequest request; /* its order is the one below */
	Fs__Order order;
	char id[2 * ID_SIZE + 1];
	fs_host_records hosts;
};

/* Sets what the caller has no say in. */
static void stamp(struct start *start, const Fs__StartRequest *request)
{
	uint8_t id[ID_SIZE];
	fs_random_bytes(id, sizeof id);
	start->request = *request;
	start->request.order = &start->order;
	start->order = request->order ? *request->order : (Fs__Order)FS__ORDER__INIT;
	start->order.id = fs_text_hex(start->id, id, sizeof id);
	start->order.locate = false;
	start->order.token_name = start->context->token_name;
}

static void record_failure(const struct start *start, const char *outcome, const struct fs_error *error)
{
	char reason[FS_ERROR_TEXT_MAX];
	struct fs_audit_entry entry = { &start->order, start->request.host, outcome,
					.reason = fs_error_format(error, reason) };
	fs_audit_note(&start->relay->audit, &entry, true);
}

static struct question *enquiry_of(const struct start *start)
{
	const struct fs_rpc_waiter *waiter = &start->context->waiter;
	return start->relay->mail ? fs_map_get(&start->relay->mail->questions, waiter, sizeof *waiter) : NULL;
}

static void fs_cleanup_start(struct start *start)
{
	fs_array_fini(&start->hosts);
	fs_arena_fini(&start->arena);
	FS_LOCK(&start->relay->mutex);
	fs_question_drop(start->relay, start->context->parked ? NULL : enquiry_of(start));
}

static struct fs_error *take_census(struct start *start, struct fs_arena *arena, struct census *out)
{
	if (fs_map_count(&start->relay->sessions) >= SESSIONS_MAX)
		return fs_error_new(FS_LIMIT,
				    "the aggregator relays %d inspections already; fix: end one, or wait",
				    SESSIONS_MAX);
	return fs_census_take(start->relay, arena, &start->hosts, enquiry_of(start), &start->request, out);
}

/* A dry run, so that the audit log can say whether it starts. May park the call. */
static struct fs_error *plan(struct start *start)
{
	struct fs_relay *relay = start->relay;
	struct fs_rpc_context *context = start->context;
	FS_TRY(relay->store->ops->list_hosts(relay->store, &start->arena, &start->hosts));
	FS_TRY(relay->mail && !context->resumed ? fs_mail_find_peers(relay) : NULL);
	FS_AUTO(census) struct census census = { 0 };
	struct question *enquiry = NULL;
	FS_LOCK(&relay->mutex);
	FS_TRY(relay->mail ? fs_enquire(relay, context, &start->request, &enquiry) : NULL);
	struct fs_error *error = take_census(start, &start->arena, &census);
	bool awaits_peer = fs_question_is_open(enquiry);
	int64_t patience = FS_MIN(awaits_peer && census.incomplete ? PEER_WAIT : CONNECT_WAIT,
				  (context->deadline - context->received_boot) / 2);
	if (!(census.incomplete || awaits_peer) || fs_clock_boot() >= context->received_boot + patience ||
	    context->caller_gone)
		return error;
	fs_error_free(error);
	return fs_relay_park(relay, context);
}

static struct fs_error *launch(struct start *start, Fs__StartReply *reply)
{
	struct fs_relay *relay = start->relay;
	struct fs_arena *arena = start->context->arena;
	struct fs_secret *secret;
	struct session *session = NULL;
	FS_AUTO(census) struct census census = { 0 };
	FS_LOCK(&relay->mutex);
	FS_TRY(take_census(start, arena, &census));
	FS_NEED(FS_ARENA_NEW(arena, secret, 1) &&
		(reply->left_out = fs_arena_copy(arena, census.left_out.items,
						 census.left_out.count * sizeof(void *))));
	start->order.locate = start->order.inspect && !*start->order.service && census.chosen.count > 1;
	fs_random_bytes(secret, sizeof *secret);
	FS_TRY(fs_session_new(relay, &start->order, start->request.host, secret, &session));
	session->connection = start->context->connection;
	session->token_id = start->context->token_id;
	FS_ARRAY_EACH(chosen, &census.chosen)
		(chosen->agent->peer ? fs_home_join : fs_session_join)(relay, session, chosen);
	reply->session = fs_bytes(secret, sizeof *secret);
	reply->agents = session->joined;
	reply->locating = start->order.locate;
	reply->n_left_out = census.left_out.count;
	return NULL;
}

struct fs_error *fs_relay_handle_start(struct fs_rpc_context *context, const void *message, void *reply)
{
	const Fs__StartRequest *request = message;
	FS_AUTO(start) struct start start = { .relay = context->state, .context = context };
	stamp(&start, request);
	struct fs_error *error = fs_order_check(request->order) ?: plan(&start);
	if (context->parked)
		return NULL;
	if (error) {
		record_failure(&start, "refused", error);
		return error;
	}
	FS_TRY(fs_audit_write(&start.relay->audit,
			      &(struct fs_audit_entry){ &start.order, request->host, .outcome = "started" },
			      true));
	error = launch(&start, reply);
	if (error)
		record_failure(&start, "failed", error);
	return error;
}

/* Anybody who can reach the port can be refused, and must not fill the disk with it. */
static unsigned count_stranger(struct fs_relay *relay)
{
	FS_LOCK(&relay->mutex);
	int64_t now = fs_clock_boot();
	if (now - relay->strangers_since > FS_MINUTE) {
		relay->strangers_since = now;
		relay->strangers = 0;
	}
	return ++relay->strangers;
}

void fs_relay_on_refusal(struct fs_rpc_context *context, const char *method, const void *request,
			 const struct fs_error *error)
{
	if (!fs_equal(method, "Start"))
		return;
	FS_AUTO(start) struct start start = { .relay = context->state, .context = context };
	if (request) {
		stamp(&start, request);
		record_failure(&start, "refused", error);
		return;
	}
	unsigned count = count_stranger(start.relay);
	const char *reason =
		count < STRANGERS_PER_MINUTE
			? error->message
			: "an unknown token; for the rest of this minute, no more of those are listed";
	if (count <= STRANGERS_PER_MINUTE)
		fs_audit_note(&start.relay->audit,
			      &(struct fs_audit_entry){ NULL, "", "refused", .reason = reason }, false);
}
