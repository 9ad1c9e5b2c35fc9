/* One EventPipe session in one process, from the request to the end of its stream. Nothing here waits. */
#pragma once

#include "agent/runtime/dotnet/events/dial.h"
#include "agent/runtime/dotnet/events/nettrace.h"

/* The most that the process holds of events that it has not sent yet. It sends ten times a second. */
#define FS_SESSION_BUFFER (8 * FS_MIB)

enum fs_call_phase {
	FS_CALL_CLOSED,
	FS_CALL_DIALING,
	FS_CALL_ASKED,
	FS_CALL_ANSWERED,
};

/* A connection serves one command. */
struct fs_call {
	enum fs_call_phase phase;
	int fd; /* to be waited for, unless it is closed */
	uint8_t reply[28];
	size_t reply_size;
};

/* Zeroed, it is closed. */
struct fs_session {
	struct fs_peer peer;
	bool is_mute; /* it asks for no events */
	struct fs_call start, stop;
	uint64_t id;
	int64_t deadline; /* for its end; 0 until that is wanted */
	bool was_asked_to_stop;
	struct fs_nettrace stream;

	/* The caller may reset these. */
	bool ended_whole;	    /* every event that the process kept has arrived */
	uint64_t dropped, received; /* events, and bytes */
};

static inline bool fs_session_is_open(const struct fs_session *session)
{
	return session->start.phase != FS_CALL_CLOSED || session->stop.phase != FS_CALL_CLOSED;
}

/* Whether the process sends its events, and has not been told to end that. */
static inline bool fs_session_is_running(const struct fs_session *session)
{
	return session->start.phase == FS_CALL_ANSWERED && !session->deadline;
}

FS_MUST_CHECK struct fs_error *fs_session_open(struct fs_session *session, const struct fs_peer *peer,
					       bool is_mute);
/* The last events still arrive. It is closed by its `deadline` at the latest. */
void fs_session_stop(struct fs_session *session, int64_t now);
/* Does a bounded amount of what can be done. After an error it is closed. */
FS_MUST_CHECK struct fs_error *fs_session_turn(struct fs_session *session, int64_t now,
					       fs_throw_event_fn *on_throw, void *context);
/* The process notices when it next has something to send. */
void fs_session_close(struct fs_session *session);
