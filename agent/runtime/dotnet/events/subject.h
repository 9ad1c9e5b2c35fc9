/* What the helper does for one process: when it has a session there, and when it reports. */
#pragma once

#include <poll.h>

#include "agent/runtime/dotnet/events/protocol.h"
#include "agent/runtime/dotnet/events/session.h"
#include "agent/runtime/dotnet/events/summary.h"

enum {
	FS_SUBJECT_WAITS = 4
};

struct fs_subject {
	struct fs_events_request request;
	struct fs_session hearing, mute;
	struct fs_summary summary;
	struct fs_events_report report; /* the next, as far as it is known */

	bool has_started;	       /* its runtime has */
	bool was_running;	       /* `hearing`, in the last turn */
	int64_t deaf_since;	       /* for another reason than a storm; 0 if it is not */
	int64_t attempted, not_before; /* when `hearing` was last opened, and may be again */
	int64_t spent_until;	       /* when the allowance for throws will be full again */
	uint64_t buffered;	       /* about what the summary's events took of the session's buffer */
	int64_t held_until; /* the report waits so long for the rest of a batch; 0 if it has not had to */

	bool has_news;
	unsigned echoes; /* reports still to send after the last news, by which `complete` passes it */
	int64_t reported;
};

void fs_subject_init(struct fs_subject *subject, const struct fs_events_request *request, int64_t now);
void fs_subject_fini(struct fs_subject *subject);

/* Call the next when one of the `waits` is ready, and at the latest at the time that this returns. */
int64_t fs_subject_plan(const struct fs_subject *subject, struct pollfd waits[static FS_SUBJECT_WAITS]);
void fs_subject_turn(struct fs_subject *subject, int64_t now);

/* Whether it was asked to finish, and only its last report is left to do. */
bool fs_subject_is_over(const struct fs_subject *subject);
/* FS_NEVER if there is nothing to report. */
int64_t fs_subject_report_due(const struct fs_subject *subject);
/* False if the socket has no room: throws then go on being merged. */
bool fs_subject_report(struct fs_subject *subject, int socket, int64_t now);
