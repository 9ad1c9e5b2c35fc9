/* Putting one order to many agents, and keeping account of who did not answer. */
#pragma once

#include "cli/commands/process.h"
#include "cli/render/fleet_threads.h"

/* Zeroed, it is ready to be started. */
struct fs_canvass {
	struct fs_invocation *invocation;
	struct fs_relay_line line;
	Fs__StartReply *started;
	fs_absences absences;
	struct fs_map owners; /* of processes */
	struct fs_map heard;  /* the agents that have a process */
};

/* `request` is NULL for a listing. */
FS_MUST_CHECK struct fs_error *fs_canvass_start(struct fs_canvass *canvass, struct fs_invocation *invocation,
						Fs__InspectRequest *request);
FS_MUST_CHECK struct fs_error *fs_canvass_follow(struct fs_canvass *canvass,
						 const struct fs_relay_listener *listener);
void fs_cleanup_canvass(struct fs_canvass *canvass);

/* Two agents of one host may watch one process. Only the first to answer for it counts. */
FS_MUST_CHECK struct fs_error *fs_canvass_claim(struct fs_canvass *canvass, const struct fs_peer *peer,
						const Fs__WatchedProcess *process, bool *ret_counts);
/* `pid` may be 0. */
FS_MUST_CHECK struct fs_error *fs_canvass_note(struct fs_canvass *canvass, const struct fs_peer *peer,
					       uint32_t pid, const char *reason);
/* Notes an agent that failed, unless nothing suggests that it has the service. */
FS_MUST_CHECK struct fs_error *fs_canvass_note_end(struct fs_canvass *canvass, const struct fs_peer *peer,
						   const Fs__InspectEnd *end);
/* For when no process answered. */
FS_ERROR_MAKER struct fs_error *fs_canvass_failure(const struct fs_canvass *canvass);

/* `threads --service` and `catch --service`. The second passes each hit to the listener, up to the count. */
FS_MUST_CHECK struct fs_error *fs_canvass_threads(struct fs_invocation *invocation,
						  Fs__InspectRequest *request);
FS_MUST_CHECK struct fs_error *fs_canvass_catch(struct fs_invocation *invocation, Fs__InspectRequest *request,
						struct fs_listener *listener);
