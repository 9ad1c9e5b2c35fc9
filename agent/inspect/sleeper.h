/* Reads the stack of a thread that is not running, and does not disturb it. */
#pragma once

#include "agent/capture/probe.h"
#include "agent/crash/remains.h"

enum {
	FS_RECOLLECTIONS = 4
};

/* The registers of a thread's latest stops in its sleep. Zeroed, it is empty. */
struct fs_recollections {
	struct fs_recollection {
		struct user_regs_struct registers;
		uint64_t walk_key;
	} all[FS_RECOLLECTIONS];
	size_t count; /* that were ever added */
};

/* Borrows all. */
struct fs_sleep_reader {
	struct fs_remains *remains; /* for its mappings, target and runtimes */
	int proc, memory;
	bool is_32_bit;
	size_t stack_max;
	struct fs_arena *arena; /* for the copies */
	struct fs_walk *walk;
};

enum fs_sleep_reading {
	FS_SLEEP_WHOLE,	  /* a stop would show no more frames */
	FS_SLEEP_PARTIAL, /* the walk needs a register that only a stop can tell */
	FS_SLEEP_BROKEN,  /* the thread has run or gone meanwhile */
};

struct fs_sleeper {
	enum fs_sleep_reading reading;
	struct fs_system_call call;
	struct fs_region stack;
	struct fs_taken_chain chain;
};

/* Sets the registers of `thread` too, unless the reading is broken. `clock` must have been read before. */
FS_MUST_CHECK struct fs_error *fs_sleeper_read(const struct fs_sleep_reader *reader,
					       const struct fs_thread_clock *clock,
					       const struct fs_recollections *past,
					       struct fs_capture_thread *thread, struct fs_sleeper *ret);
/* Keeps the registers of a stop, for when the thread sleeps at the same place again. `stack` is from that
 * stop. */
FS_MUST_CHECK struct fs_error *fs_sleeper_remember(const struct fs_sleep_reader *reader,
						   const struct fs_capture_thread *thread,
						   const struct fs_region *stack,
						   struct fs_recollections *past);
