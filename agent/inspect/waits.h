/* What the sleeping threads of one process wait on. It only reads: from memory, and from /proc if there is
 * one. */
#pragma once

#include "agent/crash/remains.h"

#include "common/base/map.h"
#include "proto/inspect.pb-c.h"

typedef FS_ARRAY(const char *) fs_notes;

struct fs_waiter {
	const struct fs_capture_thread *thread;
	pid_t inner_tid; /* the ID that the process itself knows it by */
	struct fs_system_call call;
	const char *kernel_stack; /* as in fs_live_thread */

	/* The results. */
	Fs__Wait *wait;		 /* NULL unless it is in a call */
	struct fs_waiter *owner; /* the thread that it waits for, if that is certain */
};

/* Set the first group of fields, and zero the rest. */
struct fs_waits {
	struct fs_arena *arena;
	struct fs_remains *remains;
	struct fs_memory memory; /* all of the process's, with its stacks as they were copied */
	struct fs_memory now;	 /* and all as it is now */
	int proc;		 /* its directory in /proc; borrowed; -1 for a core */
	bool is_32_bit;
	struct fs_waiter *waiters; /* one for each thread of the remains */
	size_t count;

	struct fs_map by_inner_tid; /* to a waiter */
	struct fs_walk walk;
	struct fs_map polled; /* the text for each epoll descriptor */
	struct fs_map sockets, socket_tables;
	struct fs_holders *holders;
	bool has_diagnostics;
	int diagnostics; /* a sock_diag socket in its namespace, or -1 */
};
void fs_cleanup_waits(struct fs_waits *waits);

/* Sets the results of each waiter, and adds a note for each deadlock. They live in the arena. */
FS_MUST_CHECK struct fs_error *fs_waits_explain(struct fs_waits *waits, fs_notes *notes);
/* The ID in the C library's record of a thread, which is its own namespace's; 0 if there is no such record.
 */
pid_t fs_waits_recorded_tid(const struct fs_memory *memory, uint64_t thread_pointer, bool is_32_bit);
