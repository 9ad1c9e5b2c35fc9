#include "agent/runtime/dotnet/events/session.h"

#include <errno.h>
#include <sys/socket.h>

#include "common/base/clock.h"

#define MAGIC "DOTNET_IPC_V1"
/* No event comes from a provider that nobody has. */
#define NO_PROVIDER u"Fleetstack-None"
#define STOPPING_TIME_MAX (3 * FS_SECOND)
#define READ_SIZE (64 * FS_KIB)

enum {
	SET_EVENT_PIPE = 2,
	STOP_TRACING = 1,
	COLLECT_TRACING_2 = 3,
	SET_SERVER = 0xff,
	REPLY_OK = 0,
	FORMAT_NETTRACE = 1,
	KEYWORD_EXCEPTION = 0x8000,
	LEVEL_ERROR = 2, /* higher ones add events for each catch and finally */
	READS_PER_TURN = 8,
};

struct header {
	char magic[sizeof MAGIC];
	uint16_t size;
	uint8_t set, command;
	uint16_t reserved;
};

static void put_u32(struct fs_buffer *out, uint32_t value)
{
	fs_buffer_append(out, &value, sizeof value);
}

static void put_start(struct fs_buffer *out, bool is_mute)
{
	size_t provider_size = is_mute ? sizeof NO_PROVIDER : sizeof FS_RUNTIME_PROVIDER;
	put_u32(out, is_mute ? 1 : FS_SESSION_BUFFER / FS_MIB);
	put_u32(out, FORMAT_NETTRACE);
	fs_buffer_append(out, &(uint8_t){ false }, 1); /* no rundown */
	put_u32(out, 1);			       /* providers */
	fs_buffer_append(out, &(uint64_t){ KEYWORD_EXCEPTION }, sizeof(uint64_t));
	put_u32(out, LEVEL_ERROR);
	put_u32(out, (uint32_t)provider_size / 2);
	fs_buffer_append(out, is_mute ? NO_PROVIDER : FS_RUNTIME_PROVIDER, provider_size);
	put_u32(out, 0); /* no arguments */
}

/* A new connection has room for all of it. */
static struct fs_error *ask(const struct fs_session *session, const struct fs_call *call)
{
	bool starts = call == &session->start;
	struct header header = { MAGIC, 0, SET_EVENT_PIPE, starts ? COLLECT_TRACING_2 : STOP_TRACING, 0 };
	FS_AUTO(buffer) struct fs_buffer request = { 0 };
	fs_buffer_append(&request, &header, sizeof header);
	if (starts)
		put_start(&request, session->is_mute);
	else
		fs_buffer_append(&request, &session->id, sizeof session->id);
	FS_TRY(fs_buffer_check(&request));
	header.size = (uint16_t)request.size;
	memcpy(request.data, &header, sizeof header);
	return send(call->fd, request.data, request.size, MSG_NOSIGNAL) < 0
		       ? fs_error_os(errno, "write to its diagnostics socket")
		       : NULL;
}

static void hang_up(struct fs_call *call)
{
	if (call->phase != FS_CALL_CLOSED)
		close(call->fd);
	*call = (struct fs_call){ 0 };
}

static struct fs_error *start_call(const struct fs_session *session, struct fs_call *call)
{
	FS_TRY(fs_diagnostics_dial(&session->peer, &call->fd));
	call->phase = FS_CALL_DIALING;
	return NULL;
}

static struct fs_error *finish_dialing(const struct fs_session *session, struct fs_call *call)
{
	int socket = -1;
	FS_TRY(fs_diagnostics_answer(call->fd, &socket));
	if (socket < 0)
		return NULL;
	hang_up(call);
	*call = (struct fs_call){ .phase = FS_CALL_ASKED, .fd = socket };
	return ask(session, call);
}

/* A refusal is shorter than an answer, and the connection ends after it. */
static struct fs_error *read_reply(struct fs_call *call)
{
	ssize_t size = read(call->fd, call->reply + call->reply_size, sizeof call->reply - call->reply_size);
	if (size < 0 && errno == EAGAIN)
		return NULL;
	call->reply_size += size > 0 ? (size_t)size : 0;
	if (size > 0 && call->reply_size < sizeof call->reply)
		return NULL;
	struct header header;
	uint32_t result;
	memcpy(&header, call->reply, sizeof header);
	memcpy(&result, call->reply + sizeof header, sizeof result);
	if (size <= 0 || memcmp(header.magic, MAGIC, sizeof MAGIC) != 0 ||
	    header.size != sizeof call->reply || header.set != SET_SERVER || header.command != REPLY_OK)
		return fs_error_remedy(
			fs_error_new(FS_UNAVAILABLE, "its runtime refused a session (0x%08x)", result),
			"end other tools' sessions, of which a process can have 64");
	call->phase = FS_CALL_ANSWERED;
	return NULL;
}

static struct fs_error *advance(const struct fs_session *session, struct fs_call *call)
{
	if (call->phase == FS_CALL_DIALING)
		return finish_dialing(session, call);
	return call->phase == FS_CALL_ASKED ? read_reply(call) : NULL;
}

static struct fs_error *drain(struct fs_session *session, fs_throw_event_fn *on_throw, void *context)
{
	static uint8_t bytes[READ_SIZE];
	for (int i = 0; i < READS_PER_TURN && session->start.phase == FS_CALL_ANSWERED; i++) {
		ssize_t size = read(session->start.fd, bytes, sizeof bytes);
		if (size < 0 && errno == EAGAIN)
			break;
		if (size > 0) {
			session->received += (size_t)size;
			FS_TRY(fs_nettrace_feed(&session->stream, bytes, (size_t)size, on_throw, context));
		}
		session->dropped += session->stream.dropped;
		session->stream.dropped = 0;
		session->ended_whole = session->stream.has_ended;
		if (size <= 0 || session->ended_whole)
			hang_up(&session->start);
	}
	return NULL;
}

/* The runtime answers only after it has written the stream out, so that is read meanwhile. */
static struct fs_error *go_on_stopping(struct fs_session *session)
{
	if (!session->was_asked_to_stop && session->start.phase == FS_CALL_ANSWERED) {
		session->was_asked_to_stop = true;
		memcpy(&session->id, session->start.reply + sizeof(struct header), sizeof session->id);
		return start_call(session, &session->stop);
	}
	/* The ID of a session that has ended may be another's by now. */
	if (session->start.phase == FS_CALL_CLOSED && session->stop.phase == FS_CALL_DIALING)
		hang_up(&session->stop);
	return advance(session, &session->stop);
}

struct fs_error *fs_session_open(struct fs_session *session, const struct fs_peer *peer, bool is_mute)
{
	session->peer = *peer;
	session->is_mute = is_mute;
	session->ended_whole = false;
	return start_call(session, &session->start);
}

void fs_session_stop(struct fs_session *session, int64_t now)
{
	if (session->start.phase == FS_CALL_DIALING)
		fs_session_close(session);
	if (fs_session_is_open(session) && !session->deadline)
		session->deadline = now + STOPPING_TIME_MAX;
}

struct fs_error *fs_session_turn(struct fs_session *session, int64_t now, fs_throw_event_fn *on_throw,
				 void *context)
{
	struct fs_error *error = advance(session, &session->start) ?: drain(session, on_throw, context);
	/* A process that is exiting takes no request, and ends the stream by itself. */
	if (!error && session->deadline &&
	    (fs_failed(go_on_stopping(session)) || session->stop.phase == FS_CALL_ANSWERED))
		hang_up(&session->stop);
	if (error || !fs_session_is_open(session) || (session->deadline && now >= session->deadline))
		fs_session_close(session);
	return error;
}

void fs_session_close(struct fs_session *session)
{
	hang_up(&session->start);
	hang_up(&session->stop);
	fs_nettrace_fini(&session->stream);
	session->deadline = 0;
	session->was_asked_to_stop = false;
}
