/* A helper is this executable run again under another name, with a socket to its parent as its only link. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

enum {
	FS_HELPER_SOCKET = 3, /* the helper's end */
	FS_HELPER_SHARED = 4,
};

/* Zeroed, it is not running. */
struct fs_helper {
	pid_t pid;
	int socket; /* SOCK_SEQPACKET */
};

struct fs_helper_setup {
	const char *name;  /* becomes argv[0], by which `main` knows what to be */
	bool own_session;  /* no signal for our process group or terminal reaches it */
	bool logs;	   /* it keeps our standard error */
	const int *shared; /* a descriptor that it gets as FS_HELPER_SHARED; may be NULL */
};

/* The helper starts with every signal blocked, and with /dev/null for its standard streams. */
FS_MUST_CHECK struct fs_error *fs_helper_start(const struct fs_helper_setup *setup, struct fs_helper *ret);
/* Kills and reaps the helper, if it is running. */
void fs_helper_stop(struct fs_helper *helper);
