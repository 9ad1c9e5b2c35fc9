/*
 * Between the agent and its tracer: one struct for each message on a SOCK_SEQPACKET socket. Both ends run the
 * same executable file, so there is no version.
 */
#pragma once

#include <sys/types.h>

#include "common/base/clock.h"

#define FS_TRACER_NAME "fleetstack-tracer"

/* A stalled tracer would hang its tracees. Its watchdog kills it after this long, which detaches them all. */
#define FS_TRACER_TIMEOUT (3 * FS_SECOND)

enum fs_tracer_verb {
	FS_TRACER_FOLLOW,  /* report the crash of this process, and of the children that it starts from now on
			    */
	FS_TRACER_RELEASE, /* detach from this process */
	FS_TRACER_CONNECT, /* serve requests.h on the socket that comes with this */
};

struct fs_tracer_request {
	enum fs_tracer_verb verb;
	pid_t pid;
	int64_t started; /* as fs_proc_stat gives it: a process that has reused the PID is left alone */
	bool confirm;	 /* answer even on success */
};

enum fs_tracer_news {
	FS_TRACER_ANSWER,
	FS_TRACER_MISSED, /* `count` crashes could not be copied or passed on */
};

struct fs_tracer_message {
	enum fs_tracer_news news;
	pid_t pid;
	int error;	    /* an answer's errno, or 0 */
	pid_t other_tracer; /* who is in the way, if anybody */
	uint64_t count;
};
