/* Having one process inspected, here or on another host, and hearing the events. Ctrl-C cancels. */
#pragma once

#include "cli/inspect/relayed.h"

struct fs_listener {
	/* Gets every event but the last, which it borrows. An error ends the inspection. */
	struct fs_error *(*hear)(void *state, const char *host, const Fs__InspectEvent *event);
	void *state;
	const char *closing_words; /* set, perhaps to "", once the inspection has ended well */
};

/* Runs the fleetstack-agent beside this program, else the one on PATH. */
FS_MUST_CHECK struct fs_error *fs_inspect_locally(struct fs_arena *arena, const Fs__InspectRequest *request,
						  bool output_to_stderr, struct fs_listener *listener);
/* The order has a target. */
FS_MUST_CHECK struct fs_error *fs_inspect_remotely(struct fs_arena *arena, const struct fs_relay_line *line,
						   const Fs__StartRequest *request,
						   struct fs_listener *listener);

/* The error that a last event stands for; NULL if it ended well. */
FS_MUST_CHECK struct fs_error *fs_end_error(const Fs__InspectEnd *end);
