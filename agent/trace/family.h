/* The processes that one catch follows: the first, and those that it forks from then on. */
#pragma once

#include "agent/runtime/runtimes.h"
#include "agent/target/live_space.h"
#include "agent/trace/breakpoint.h"
#include "agent/trace/catch_protocol.h"
#include "common/base/map.h"

struct fs_relative {
	pid_t pid;
	size_t thread_count;
	/* Loaded only when they are needed, so they may be old. */
	struct fs_target target;
	struct fs_runtimes runtimes;
	struct fs_live_space live;
	/* For throws.c. */
	const struct fs_throw_ops *throw_ops; /* NULL while nothing that throws is loaded */
	struct fs_throw_hook hook;
	uint64_t library_size, caught_signals; /* as /proc last gave them */
	struct fs_map thrown_types;
};

struct fs_relative_thread {
	pid_t tid;
	struct fs_relative *process;
	int examined_stop; /* its present stop, once that has been looked at; else 0 */
	/* For throws.c. */
	struct fs_breakpoint breakpoint, earlier_breakpoint;
	int64_t last_braked;
	int64_t awaited_since; /* its stop, for a sample that it has left; else 0 */
	pid_t inner_tid;       /* 0 until it is needed */
	bool awaits_entry;     /* the breakpoint is at the program's entry, not at the hook */
};

/* Zeroed, with the first three set, it is empty. */
struct fs_family {
	const struct fs_catch_wishes *wishes;
	struct fs_modules *modules;
	int wakers; /* an epoll set, which the breakpoints join */
	struct fs_map processes, threads;
	struct fs_catch_gaps gaps;
	int breakpoint_error; /* the last errno */
};

/* Follows a process that is traced. 0 or an errno. */
int fs_family_found(struct fs_family *family, pid_t pid);
/* NULL if it is not followed. */
struct fs_relative_thread *fs_family_thread(const struct fs_family *family, pid_t tid);
/* Follows a new tracee if it comes from the family. `creator` is a thread, or 0 if that is not known yet. */
void fs_family_on_birth(struct fs_family *family, pid_t tid, pid_t creator);
void fs_family_on_exec(struct fs_family *family, pid_t pid);
/* A process goes with its last thread; then this is true. */
bool fs_family_drop_thread(struct fs_family *family, struct fs_relative_thread *thread);
/* False if it was not followed. */
bool fs_family_drop_process(struct fs_family *family, pid_t pid);
void fs_family_clear(struct fs_family *family);
/* Reads the process's mappings anew. */
bool fs_family_load(const struct fs_family *family, struct fs_relative *process);
