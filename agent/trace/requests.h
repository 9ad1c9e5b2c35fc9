/*
 * Between a tracer and those who inspect through it: one struct for each message on a SOCK_SEQPACKET socket.
 * Each request carries one descriptor, the proof of proof.h, unless the tracer's parent made the connection.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "agent/capture/stacks.h"
#include "agent/trace/catch_protocol.h"

/* The two ends may be different builds. Raise the first number when a meaning changes. */
#define FS_SERVICE_FORMAT                                                                                    \
	(uint32_t)(1000000 + sizeof(struct fs_service_request) + sizeof(struct fs_service_answer) +          \
		   sizeof(struct fs_visit_record) + sizeof(struct fs_catch_news))

enum {
	FS_VISITS_MAX = 256 /* threads in one request */
};

enum fs_service_verb {
	/* Stops each thread on its own, and copies it. The answer has a file of struct fs_visit_record. */
	FS_SERVICE_VISIT,
	/* Waits for events; see catch_protocol.h. One for each connection. */
	FS_SERVICE_CATCH,
	/* Stops all its threads, for `lease` at most. ETIMEDOUT: one would not stop. */
	FS_SERVICE_PAUSE,
	/* ETIMEDOUT: the process has not stood still until now. */
	FS_SERVICE_RESUME,
	FS_SERVICE_VERB_COUNT
};

struct fs_visit_request {
	uint64_t stack_max; /* bytes, for each thread */
	bool whole;	    /* look for all of its frames, not only above its stack pointer */
	uint32_t count;
	pid_t tids[FS_VISITS_MAX];
	struct fs_chain_plan plan; /* followed if it is sound */
};

struct fs_service_request {
	uint32_t format;
	uint32_t verb;
	pid_t pid;
	pid_t reader;	 /* the thread whose memory file is the proof */
	int64_t started; /* as fs_proc_stat gives it */
	union {
		struct fs_visit_request visit;
		struct fs_catch_wishes wishes;
		int64_t lease;
	};
};

struct fs_service_answer {
	uint32_t format;
	uint32_t verb;
	/*
	 * 0 or an errno. ESRCH: the process has ended. ESTALE: the proof does not hold, as after an exec.
	 * ENOTCONN: this tracer does not have the process, and attaches only for its own user. EBUSY: too
	 * early.
	 */
	int error;
	pid_t other_tracer; /* with EPERM, who is in the way, if anybody */
};

enum fs_visit_outcome {
	FS_VISIT_COPIED,
	FS_VISIT_GONE,
	FS_VISIT_UNINTERRUPTIBLE,
	FS_VISIT_LATE, /* it got no CPU on which to stop */
};

/* Followed by the bytes of each span, and the chain's words. The file is emptied when its client next asks,
 * or hangs up. */
struct fs_visit_record {
	pid_t tid;
	uint32_t outcome;
	int64_t pause;
	struct user_regs_struct registers;
	struct fs_span spans[FS_STACK_SPANS];
	uint64_t chain_words;
};

/* Where the tracer with that PID listens: an abstract name, the same from any PID namespace. 0 if it has
 * gone. */
socklen_t fs_service_address(pid_t tracer, struct sockaddr_un *ret);
