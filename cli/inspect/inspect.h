/* Having an inspection run, here or on other hosts, and hearing its events. */
#pragma once

#include <signal.h>

#include "proto/inspect.pb-c.h"
#include "proto/message.h"

struct fs_listener {
	/* Gets every event but the last, which it borrows. An error ends the inspection. */
	struct fs_error *(*hear)(void *state, const char *host, const Fs__InspectEvent *event);
	void *state;

	/* Set by the time that the inspection has ended well. */
	const char *closing_words; /* may be empty */
	bool interrupted;
};

/* Ctrl-C and SIGTERM, as a descriptor. The first cancels an inspection, the second abandons it. */
struct fs_interrupt {
	int fd;
	sigset_t mask_before;
};

/* Call before starting any thread. */
FS_MUST_CHECK struct fs_error *fs_interrupt_init(struct fs_interrupt *interrupt);
/* Takes a signal that has arrived. The error is for the second one. */
FS_MUST_CHECK struct fs_error *fs_interrupt_take(struct fs_interrupt *interrupt,
						 struct fs_listener *listener);
void fs_interrupt_fini(struct fs_interrupt *interrupt);
#define fs_cleanup_interrupt fs_interrupt_fini

/* The error that the last event stands for, if any; else gives the listener its closing words. */
FS_MUST_CHECK struct fs_error *fs_listener_end(struct fs_listener *listener, struct fs_arena *arena,
					       const Fs__InspectEnd *end);

/* Runs the fleetstack-agent beside this program, else the one on PATH. */
FS_MUST_CHECK struct fs_error *fs_inspect_locally(struct fs_arena *arena, const Fs__InspectRequest *request,
						  bool output_to_stderr, struct fs_listener *listener);
