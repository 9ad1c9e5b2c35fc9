/*
 * The reporter: a helper that files the captures of the queue, whose head is FS_HELPER_SHARED, and exits once
 * that has stayed empty for a while. So debug information takes none of the agent's time or memory, and a
 * file that is made to break its parser ends only the reporter. It finishes its work if the agent dies.
 */
#pragma once

#include "agent/filing/storms.h"

#define FS_REPORTER_NAME "fleetstack-reporter"

/* The agent's only message. Its descriptor is a file with the packed FilingSettings. */
struct fs_reporter_orders {
	bool cautious; /* a predecessor died over the first capture */
};

enum fs_reporter_news {
	FS_REPORTER_FILED,
	FS_REPORTER_UNSAVED, /* the descriptor is a file of the spool, which the disk refused */
	FS_REPORTER_LOST,
	FS_REPORTER_DONE, /* its last message, unless it has failed */
};

struct fs_reporter_message {
	enum fs_reporter_news news;
	struct fs_listed_death reported; /* both as in struct fs_filed */
	bool out_of_memory;
};

/* Once the agent has shut its end down for writing, it exits as soon as the queue is empty. */
FS_MUST_CHECK struct fs_error *fs_reporter_serve(int socket);
