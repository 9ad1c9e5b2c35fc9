/*
 * Between an inspector that waits for an event and the tracer. The answer to FS_SERVICE_CATCH brings a line
 * of their own: a SOCK_SEQPACKET socket for news, and a pipe for orders, through which no descriptor can
 * come. Closing the pipe or the connection, or the death of either, ends the catch and lets a paused process
 * go on.
 */
#pragma once

#include <signal.h>

#include "common/base/clock.h"

enum {
	FS_CATCH_TYPES_SIZE = 1000
};

struct fs_catch_wishes {
	uint64_t signals; /* bit N-1 for signal N */
	bool stack_overflow;
	bool pause; /* after each hit the process stays stopped; see pause.h */
	uint32_t count;
	char types[FS_CATCH_TYPES_SIZE]; /* globs, each ended by a NUL; an empty one ends the list */
};

static inline uint64_t fs_signal_bit(int signal)
{
	return UINT64_C(1) << (signal - 1);
}

enum fs_catch_verb {
	FS_CATCH_RENEW,	 /* the pause lasts for `lease` from now */
	FS_CATCH_RESUME, /* answered by FS_CATCH_DONE */
	FS_CATCH_HOLD,	 /* likewise: leave the paused process group-stopped and untraced */
	FS_CATCH_FINISH, /* answered by FS_CATCH_OVER */
};

struct fs_catch_order {
	enum fs_catch_verb verb;
	int64_t lease;
};

enum fs_catch_ending {
	FS_ENDED_AS_ASKED,
	FS_ENDED_BY_EXIT,    /* the process and all that it forked have ended */
	FS_ENDED_BY_RELEASE, /* the tracer has let go of them, or is ending */
	FS_ENDED_BY_HOLD,    /* of another catch */
	FS_ENDED_BY_LEASE,
};

/* What went unseen. */
struct fs_catch_gaps {
	bool has_other_hooks; /* some code throws through a function of its own */
	uint64_t throws;      /* came faster than their types could be read */
	uint64_t threads;     /* got no breakpoint */
	uint64_t
		hits; /* could not be copied or passed on, or were in a process that the caller may not see */
};

struct fs_catch_news {
	enum {
		FS_CATCH_ARMED, /* unless a breakpoint has failed with `error` */
		/* With the descriptors of a capture; and in a pause, last, the file of regsets.h. */
		FS_CATCH_HIT,
		FS_CATCH_DONE,
		FS_CATCH_OVER, /* the last message */
	} kind;
	int error; /* an errno */
	union {
		struct {
			/* Each hit comes with a pause, and its files are emptied when that ends. */
			bool lends_files;
			bool has_other_hooks;
			bool can_throw;		   /* a runtime that throws is loaded already */
			uint32_t unbraked_threads; /* their throws will be known only from samples */
		} armed;
		struct {
			siginfo_t signal; /* all zero for an exception */
			bool late;	  /* the offending thread is from a sample, and has run on since */
			int64_t time;	  /* on the wall clock */
		} hit;
		struct {
			enum fs_catch_ending ending;
			bool first_has_ended, had_forks;
			int exit_code, fatal_signal; /* of the first process */
			struct fs_catch_gaps gaps;
		} over;
	};
};
