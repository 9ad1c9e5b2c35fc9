#include "cli/inspect/relayed.h"

#include "cli/inspect/interrupt.h"
#include "common/base/array.h"
#include "common/base/clock.h"

/* Of unfinished events, from all agents together. */
#define PENDING_MAX (1024 * FS_MIB)
/* The aggregator holds a call for a moment, whatever --timeout says. */
#define FOLLOW_TIME_MIN (2 * FS_SECOND)
#define BUSY_PAUSE (100 * FS_MILLISECOND)

struct following {
	struct fs_arena *arena;
	const struct fs_relay_listener *listener;
	FS_ARRAY(struct fs_peer *) peers;
	size_t pending;
};

static void fs_cleanup_following(struct following *following)
{
	FS_ARRAY_EACH(peer, &following->peers)
		fs_buffer_fini(&(*peer)->stream);
	fs_array_fini(&following->peers);
}

/* Only an aggregator that has answered says when to come back, and then it has done nothing. */
static struct fs_error *call_patiently(const struct fs_relay_line *line, struct fs_rpc_call *call)
{
	for (int64_t deadline = fs_clock_boot() + call->timeout;; usleep(BUSY_PAUSE / 1000)) {
		struct fs_error *error = fs_rpc_call(line->client, call);
		if (!error || error->code != FS_UNAVAILABLE || !call->retry_after ||
		    fs_clock_boot() > deadline)
			return error;
		fs_error_free(error);
	}
}

struct fs_error *fs_relayed_start(struct fs_arena *arena, const struct fs_relay_line *line,
				  const Fs__StartRequest *request, Fs__StartReply **ret)
{
	struct fs_rpc_call call = { &fs__relay__descriptor, "Start", &request->base, line->timeout,
				    .arena = arena };
	FS_TRY(fs_rpc_call(line->client, &call));
	*ret = call.reply;
	return NULL;
}

static bool is_whole(const Fs__RelayEvent *event)
{
	for (size_t i = 0; event->list && i < event->list->n_processes; i++)
		if (!event->list->processes[i]->workload)
			return false;
	return event->list ? !event->event : event->event && event->process && event->process->workload;
}

static struct fs_error *end_peer(struct following *following, struct fs_peer *peer, const Fs__InspectEnd *end)
{
	const struct fs_relay_listener *listener = following->listener;
	peer->ended = true;
	following->pending -= peer->stream.size;
	fs_buffer_fini(&peer->stream);
	return listener->on_end ? listener->on_end(listener->state, peer, end) : NULL;
}

/* One host's nonsense costs only that host's answer. Consumes `error`. */
static struct fs_error *disown(struct following *following, struct fs_peer *peer, struct fs_error *error)
{
	char text[FS_ERROR_TEXT_MAX];
	Fs__InspectEnd end = FS__INSPECT_END__INIT;
	error = fs_error_wrap(error, "the agent's answer is damaged");
	end.code = FS__STATUS__INVALID_ARGUMENT;
	end.message = fs_error_format(error, text);
	fs_error_free(error);
	return end_peer(following, peer, &end);
}

static struct fs_error *take_data(struct following *following, struct fs_peer *peer, ProtobufCBinaryData data)
{
	struct fs_buffer *stream = &peer->stream;
	fs_buffer_append(stream, data.data, data.len);
	FS_TRY(fs_buffer_check(stream));
	following->pending += data.len;
	size_t used = 0;
	for (uint32_t size; stream->size - used >= sizeof size; used += sizeof size + size) {
		memcpy(&size, stream->data + used, sizeof size);
		if (size > FS_MESSAGE_MAX || following->pending > PENDING_MAX)
			return disown(following, peer, fs_error_new(FS_LIMIT, "it is too large"));
		if (stream->size - used - sizeof size < size)
			break;
		FS_AUTO(arena) struct fs_arena scratch = { 0 };
		Fs__RelayEvent *event = NULL;
		struct fs_error *error =
			fs_message_decompress(&scratch, &fs__relay_event__descriptor,
					      stream->data + used + sizeof size, size, &event);
		if (error || !is_whole(event))
			return disown(following, peer,
				      error ?: fs_error_new(FS_MALFORMED, "an event lacks a part"));
		if (following->listener->on_event)
			FS_TRY(following->listener->on_event(following->listener->state, peer, event));
	}
	memmove(stream->data, stream->data + used, stream->size - used);
	fs_buffer_truncate(stream, stream->size - used);
	following->pending -= used;
	if (!stream->size)
		fs_buffer_fini(stream);
	return NULL;
}

static struct fs_error *take_piece(struct following *following, const Fs__Piece *piece)
{
	if (piece->joined && piece->joined->host && piece->agent == following->peers.count) {
		struct fs_peer *peer;
		FS_NEED(FS_ARENA_NEW(following->arena, peer, 1) && fs_array_push(&following->peers, peer));
		peer->number = piece->agent;
		return fs_message_dup(following->arena, &piece->joined->base, &peer->joined);
	}
	if (piece->agent >= following->peers.count)
		return fs_error_new(FS_MALFORMED, "the aggregator speaks of an agent that has not joined");
	struct fs_peer *peer = following->peers.items[piece->agent];
	if (piece->data.len && !peer->ended)
		FS_TRY(take_data(following, peer, piece->data));
	return piece->end && !peer->ended ? end_peer(following, peer, piece->end) : NULL;
}

struct fs_error *fs_relayed_follow(struct fs_arena *arena, const struct fs_relay_line *line,
				   const Fs__StartReply *started, const struct fs_relay_listener *listener)
{
	FS_TRY(fs_interrupt_catch());
	FS_AUTO(following) struct following following = { .arena = arena, .listener = listener };
	Fs__FollowRequest request = FS__FOLLOW_REQUEST__INIT;
	request.session = started->session;
	for (bool finished = false; !finished;) {
		request.cancel |=
			fs_interrupted() || (listener->has_enough && listener->has_enough(listener->state));
		FS_AUTO(arena) struct fs_arena scratch = { 0 };
		struct fs_rpc_call call = { &fs__relay__descriptor, "Follow", &request.base,
					    FS_MAX(line->timeout, FOLLOW_TIME_MIN), .arena = &scratch };
		struct fs_error *error = call_patiently(line, &call);
		if (error)
			return fs_error_wrap(error, "the inspection was cut off");
		const Fs__FollowReply *reply = call.reply;
		for (size_t i = 0; i < reply->n_pieces; i++)
			FS_TRY(take_piece(&following, reply->pieces[i]));
		request.received += reply->n_pieces;
		finished = reply->finished;
	}
	return NULL;
}
