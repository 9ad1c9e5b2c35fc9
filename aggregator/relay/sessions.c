#include "aggregator/relay/cluster.h"
#include "common/base/random.h"

#define HUNG_UP "the caller hung up"
/* Short, so that the follower is soon back where it can act on Ctrl-C. */
#define FOLLOW_WAIT (150 * FS_MILLISECOND)
#define FOLLOWER_PATIENCE (15 * FS_SECOND)
/* For an agent that has stopped reporting, and probably will not answer. */
#define SILENT_PATIENCE FS_SECOND
#define SESSION_BUFFER_MAX (8 * FS_MIB)
#define RELAY_BUFFER_MAX (128 * FS_MIB)
#define REPLY_MAX FS_MIB

struct piece {
	STAILQ_ENTRY(piece) next;
	size_t size;
	uint8_t packed[]; /* a Piece */
};

struct fs_error *fs_session_new(struct fs_relay *relay, const Fs__Order *order, const char *host,
				const struct fs_secret *secret, struct session **ret)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Order *copy = NULL;
	FS_TRY(fs_message_dup(&arena, &order->base, &copy));
	FS_NEED(host = fs_arena_strdup(&arena, host));
	struct session *session = fs_map_put(&relay->sessions, secret, sizeof *secret, sizeof *session, NULL);
	FS_NEED(session);
	*session = (struct session){
		.arena = arena, .secret = *secret, .order = copy, .host = host, .follow_ends = fs_clock_boot()
	};
	arena = (struct fs_arena){ 0 };
	STAILQ_INIT(&session->pieces);
	pthread_cond_signal(&relay->changed);
	fs_mail_nudge(relay);
	*ret = session;
	return NULL;
}

static void add_piece(struct fs_relay *relay, struct session *session, const Fs__Piece *message)
{
	size_t size = protobuf_c_message_get_packed_size(&message->base);
	struct piece *piece = malloc(sizeof *piece + size);
	session->broken |= !piece;
	fs_rpc_wake(session->follower);
	if (session->home_waits)
		fs_mail_nudge(relay);
	if (!piece)
		return;
	piece->size = protobuf_c_message_pack(&message->base, piece->packed);
	STAILQ_INSERT_TAIL(&session->pieces, piece, next);
	session->buffered += sizeof *piece + size;
	relay->buffered += sizeof *piece + size;
}

static void drop_piece(struct fs_relay *relay, struct session *session)
{
	struct piece *piece = STAILQ_FIRST(&session->pieces);
	STAILQ_REMOVE_HEAD(&session->pieces, next);
	session->buffered -= sizeof *piece + piece->size;
	relay->buffered -= sizeof *piece + piece->size;
	session->delivered++;
	free(piece);
}

void fs_session_join(struct fs_relay *relay, struct session *session, const struct chosen *chosen)
{
	struct fs_secret ticket;
	fs_random_bytes(&ticket, sizeof ticket);
	memcpy(&ticket, &relay->ticket_mark, relay->ticket_mark ? sizeof relay->ticket_mark : 0);
	struct job *job = fs_map_put(&relay->jobs, &ticket, sizeof ticket, sizeof *job, NULL);
	session->broken |= !job;
	if (!job)
		return;
	struct agent *agent = chosen->agent;
	*job = (struct job){ .ticket = ticket,
			     .session = session,
			     .agent = agent,
			     .number = session->joined++,
			     .acknowledge_by =
				     fs_clock_boot() + (chosen->silent ? SILENT_PATIENCE : AGENT_PATIENCE) };
	LIST_INSERT_HEAD(&agent->jobs, job, of_agent);
	LIST_INSERT_HEAD(&session->jobs, job, of_session);
	Fs__Joined joined = FS__JOINED__INIT;
	Fs__Piece piece = FS__PIECE__INIT;
	joined.host = &agent->host;
	joined.instance = agent->instance;
	joined.expected = chosen->expected;
	piece.agent = job->number;
	piece.joined = &joined;
	add_piece(relay, session, &piece);
	fs_rpc_wake(agent->poll);
}

void fs_session_skip(struct fs_relay *relay, struct session *session, const char *reason)
{
	Fs__InspectEnd end = FS__INSPECT_END__INIT;
	Fs__Piece piece = FS__PIECE__INIT;
	end.code = FS__STATUS__UNAVAILABLE;
	end.message = reason;
	piece.agent = session->joined++;
	piece.end = &end;
	add_piece(relay, session, &piece);
}

static Fs__Piece piece_of(const struct job *job)
{
	Fs__Piece piece = FS__PIECE__INIT;
	piece.agent = job->number;
	piece.pids = job->pids.items;
	piece.n_pids = job->session->home ? job->pids.count : 0;
	return piece;
}

bool fs_job_add_data(struct fs_relay *relay, struct job *job, ProtobufCBinaryData data)
{
	struct session *session = job->session;
	/* An empty session always has room, so that others cannot starve it. */
	if (session->buffered > SESSION_BUFFER_MAX ||
	    (session->buffered && relay->buffered > RELAY_BUFFER_MAX))
		return false;
	Fs__Piece piece = piece_of(job);
	piece.data = data;
	add_piece(relay, session, &piece);
	job->received += data.len;
	return true;
}

static bool is_finished(const struct session *session)
{
	return LIST_EMPTY(&session->jobs) && (session->cancelled || !fs_order_is_standing(session->order));
}

static void conclude(struct fs_relay *relay, struct session *session, const char *outcome, const char *reason)
{
	if (!session->concluded)
		fs_audit_note(
			&relay->audit,
			&(struct fs_audit_entry){ session->order, session->host, outcome, .reason = reason },
			false);
	session->concluded = true;
}

/* Across the fleet, only the hosts on which something was inspected have a line of their own. */
static void remove_job(struct fs_relay *relay, struct job *job, const char *outcome, const char *reason)
{
	struct session *session = job->session;
	bool is_fleet_wide = *session->order->service;
	struct fs_audit_entry entry = { session->order, job->agent->host.name, outcome,
					reason,		job->pids.items,       .pid_count = job->pids.count };
	if (!session->home && (!is_fleet_wide || job->pids.count))
		fs_audit_note(&relay->audit, &entry, false);
	session->concluded |= !is_fleet_wide;
	LIST_REMOVE(job, of_agent);
	LIST_REMOVE(job, of_session);
	fs_array_fini(&job->pids);
	fs_map_remove(&relay->jobs, job);
}

void fs_job_end(struct fs_relay *relay, struct job *job, uint32_t status, const char *message)
{
	struct session *session = job->session;
	Fs__InspectEnd end = FS__INSPECT_END__INIT;
	Fs__Piece piece = piece_of(job);
	end.code = status;
	end.message = message;
	piece.end = &end;
	add_piece(relay, session, &piece);
	const char *outcome =
		session->cancelled && !fs_order_is_standing(session->order) ? "cancelled" : "done";
	const char *failure = status == FS__STATUS__PERMISSION_DENIED ? "refused" : "failed";
	remove_job(relay, job, status ? failure : outcome, message);
	if (is_finished(session))
		conclude(relay, session, outcome, NULL);
}

void fs_session_remove(struct fs_relay *relay, struct session *session, const char *reason)
{
	for (struct job *job = LIST_FIRST(&session->jobs), *next; job; job = next) {
		next = LIST_NEXT(job, of_session);
		fs_rpc_wake(job->agent->poll);
		remove_job(relay, job, "abandoned", reason);
	}
	conclude(relay, session, is_finished(session) ? "done" : "abandoned",
		 is_finished(session) ? NULL : reason);
	fs_home_dissolve(relay, session);
	while (!STAILQ_EMPTY(&session->pieces))
		drop_piece(relay, session);
	fs_rpc_wake(session->follower);
	fs_arena_fini(&session->arena);
	fs_map_remove(&relay->sessions, session);
}

void fs_sessions_keep_time(struct fs_relay *relay, int64_t now)
{
	FS_MAP_EACH(struct session, session, &relay->sessions) {
		if (now > session->follow_ends + FOLLOWER_PATIENCE)
			fs_session_remove(relay, session, "the caller fell silent");
		else if (now >= session->follow_ends)
			fs_rpc_wake(session->follower);
	}
}

void fs_sessions_hang_up(struct fs_relay *relay, int connection)
{
	FS_MAP_EACH(struct session, session, &relay->sessions)
		if (session->connection == connection)
			fs_session_remove(relay, session, HUNG_UP);
}

static void cancel(struct fs_relay *relay, struct session *session)
{
	session->cancelled = true;
	fs_mail_nudge(relay);
	for (const struct job *job = LIST_FIRST(&session->jobs); job; job = LIST_NEXT(job, of_session))
		fs_rpc_wake(job->agent->poll);
	if (is_finished(session))
		conclude(relay, session, "done", NULL);
}

struct fs_error *fs_session_heed(struct fs_relay *relay, struct session *session,
				 const Fs__FollowRequest *request)
{
	while (session->delivered < request->received && !STAILQ_EMPTY(&session->pieces))
		drop_piece(relay, session);
	if (session->delivered != request->received)
		return fs_error_new(FS_MALFORMED, "the count of pieces received is not a possible one");
	if (request->cancel && !session->cancelled)
		cancel(relay, session);
	return NULL;
}

struct fs_error *fs_session_read(struct fs_arena *arena, const struct session *session,
				 Fs__FollowReply *reply)
{
	size_t count = 0, bytes = 0;
	const struct piece *piece = STAILQ_FIRST(&session->pieces);
	for (; piece && bytes < REPLY_MAX; piece = STAILQ_NEXT(piece, next), count++)
		bytes += sizeof *piece + piece->size;
	reply->finished = !piece && is_finished(session);
	FS_NEED(FS_ARENA_NEW(arena, reply->pieces, count));
	for (piece = STAILQ_FIRST(&session->pieces); piece && reply->n_pieces < count;
	     piece = STAILQ_NEXT(piece, next))
		FS_TRY(fs_message_unpack(arena, &fs__piece__descriptor, piece->packed, piece->size,
					 &reply->pieces[reply->n_pieces++]));
	return NULL;
}

struct fs_error *fs_relay_handle_follow(struct fs_rpc_context *context, const void *message,
					void *reply_message)
{
	struct fs_relay *relay = context->state;
	const Fs__FollowRequest *request = message;
	Fs__FollowReply *reply = reply_message;
	struct fs_secret secret;
	FS_TRY(fs_secret_decode(request->session, &secret));
	FS_LOCK(&relay->mutex);
	struct session *session = fs_map_get(&relay->sessions, &secret, sizeof secret);
	if (!session || session->home)
		return fs_error_new(FS_GONE,
				    "the aggregator has given the inspection up: it was restarted, or "
				    "heard nothing from this command for too long");
	if (context->caller_gone || session->broken) {
		bool broken = session->broken;
		fs_session_remove(relay, session, broken ? "out of memory" : HUNG_UP);
		return broken ? &fs_error_nomem : NULL;
	}
	FS_TRY(fs_session_heed(relay, session, request));
	session->follow_ends = context->received_boot + FOLLOW_WAIT;
	session->follower = context->waiter;
	session->connection = context->connection;
	session->token_id = context->token_id;
	context->parked = STAILQ_EMPTY(&session->pieces) && !is_finished(session) &&
			  fs_clock_boot() < session->follow_ends;
	if (context->parked)
		return NULL;
	FS_TRY(fs_session_read(context->arena, session, reply));
	if (reply->finished)
		fs_session_remove(relay, session, NULL);
	return NULL;
}
