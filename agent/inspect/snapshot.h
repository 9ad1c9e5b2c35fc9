/*
 * Every thread of a live process, in the form that the unwinder reads. A sleeping thread is read without
 * being stopped where that gives its whole stack. The others are stopped one at a time, so each stack is
 * exact, but they are of moments that lie a little apart.
 */
#pragma once

#include "agent/capture/probe.h"
#include "agent/crash/remains.h"
#include "agent/inspect/subject.h"
#include "agent/target/live_space.h"
#include "common/base/map.h"
#include "proto/message.h"

enum fs_thread_state {
	FS_THREAD_RUNNING,
	FS_THREAD_SLEEPING,
	FS_THREAD_UNINTERRUPTIBLE,
	FS_THREAD_STOPPED,
};

/* As in InspectedThread. */
const char *fs_thread_state_name(enum fs_thread_state state);

struct fs_live_thread {
	pid_t tid;
	pid_t inner_tid; /* in its own PID namespace; often the same */
	enum fs_thread_state state;
	struct fs_system_call call; /* that it waits in */
	struct fs_thread_clock clock;
	int64_t started, user_time, kernel_time; /* as fs_proc_stat gives them */
	const char *kernel_stack; /* as /proc/PID/stack; NULL if it was not asked for, or the thread ran */
	int64_t pause;		  /* 0 if it was not stopped */
	bool unchanged; /* only if `repeated`: it has not run since the last snapshot, and was not read again
			 */
};

#define FS_NO_KERNEL_FRAMES                                                                                  \
	"No thread has kernel frames. Only one that sleeps has, in a process that is not paused, "           \
	"and reading them takes CAP_SYS_ADMIN."

/* Zeroed, with any of the first five set, it is ready for use. Taking it again replaces its content. */
struct fs_snapshot {
	bool all_registers; /* stop sleeping threads too */
	bool repeated;	    /* one of many of the same process: spare it more, and leave state D unread */
	bool is_paused;	    /* by us, so no thread counts as stopped */
	bool with_kernel;   /* read where each thread sleeps in the kernel */
	size_t stack_max;   /* bytes for each thread; 0 for no limit */

	/*
	 * It has the PID and the executable, mappings, target, and each thread with its stack. A thread that
	 * could not be read has no registers; one that was `never_stopped` has only those of
	 * fs_capture_registers.
	 */
	struct fs_remains remains;
	FS_ARRAY(struct fs_live_thread) threads; /* one for each of remains.threads, in order */
	bool is_32_bit;
	unsigned starting, exiting; /* threads that were left out */
	int64_t pause;		    /* the longest of any thread */

	/* The rest is private. */
	int memory;
	bool has_memory;
	struct fs_live_space live;
	struct fs_arena copies;
	struct fs_map histories; /* by thread ID */
	struct fs_walk walk;
	uint64_t number, code_key;
};

/* FS_GONE: the process has ended, and the message says how. Other errors are those of fs_subject_ask. */
FS_MUST_CHECK struct fs_error *fs_snapshot_take(struct fs_snapshot *snapshot, struct fs_subject *subject,
						struct fs_modules *modules);
/* Only its mappings, its target and its runtimes. Stops no thread. */
FS_MUST_CHECK struct fs_error *fs_snapshot_load(struct fs_snapshot *snapshot,
						const struct fs_subject *subject, struct fs_modules *modules);
void fs_snapshot_fini(struct fs_snapshot *snapshot);
#define fs_cleanup_snapshot fs_snapshot_fini
/* The stacks as they were copied, and all other memory as it is when it is read. Borrows from the snapshot.
 */
struct fs_memory fs_snapshot_memory(const struct fs_snapshot *snapshot);
/* The message lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_snapshot_identify(const struct fs_snapshot *snapshot,
						    struct fs_arena *arena, Fs__ProcessIdentity **ret);
