/* Between the agent and the helper that holds its sessions. Neither ever waits for the other. */
#pragma once

#include "agent/runtime/dotnet/events/dial.h"
#include "common/base/clock.h"

#define FS_EVENTS_HELPER_NAME "fleetstack-listener"
/* The longest that a stalled helper can hold up the exit of a process. */
#define FS_EVENTS_HELPER_TIMEOUT (3 * FS_SECOND)

struct fs_events_request {
	uint64_t serial; /* stands for the process */
	struct fs_peer peer;
	bool keeps_messages;
	bool finishes; /* its sessions are to end, and a last report is to follow */
};

/* If any kind of throw was heard, a file with the encoded summary comes with it. */
struct fs_events_report {
	uint64_t serial;
	uint64_t heard, unsorted, dropped; /* since the last report; see summary.h and nettrace.h */
	int64_t complete;	 /* no later report has a throw from before this time, which may be ahead */
	bool had_gap;		 /* throws may have gone unheard since the last report */
	bool is_deaf, is_paused; /* they go unheard now; and that is because of a storm */
	bool is_last;
	bool heard_the_end; /* in the last: up to the process's exit, or to the request */
	char problem[400];  /* why it is deaf, and the remedy; "" if all is well */
};
