/* The traced processes that may die by an exit status, and the tripwires in their threads. */
#pragma once

#include "agent/target/live_space.h"
#include "agent/trace/escrow.h"
#include "agent/trace/programs.h"
#include "agent/trace/wire.h"

struct fs_suspect {
	pid_t pid;
	uint32_t candidates; /* as in struct fs_program */
	struct fs_tripwires tripwires;
	size_t thread_count, births;
	/* For exits.c. */
	bool is_judged, awaits_caller;
	int64_t rested[2]; /* when its first thread, and the others, will have paid for their passes */
};

struct fs_suspect_thread {
	pid_t tid;
	struct fs_suspect *process;
	size_t rank; /* by birth; 0 for the first */
	struct fs_wire wires[FS_TRIPWIRES_MAX];
	struct fs_wire entry; /* at the program's, while the tripwires are not known */
	int entry_event;      /* its descriptor, or 0; remembered for a signal that is on its way */
	bool is_resting;      /* its brakes are off, as it has passed too often */
};

/* Zeroed, it is empty. */
struct fs_suspects {
	struct fs_map processes, threads;
	struct fs_programs programs;
	struct fs_modules *modules;
	struct fs_escrow escrow; /* a process's deposits go with it */
};

/* NULL if it is not one of a suspect's. */
struct fs_suspect_thread *fs_suspects_thread(const struct fs_suspects *suspects, pid_t tid);
/* The process runs. It may be known already. */
void fs_suspects_on_attach(struct fs_suspects *suspects, pid_t pid);
/* For a new thread, or the first of a fork, before it runs. */
void fs_suspects_on_birth(struct fs_suspects *suspects, pid_t tid);
void fs_suspects_on_exec(struct fs_suspects *suspects, pid_t pid);
/* The thread has tripped `entry`. */
void fs_suspects_on_entry(struct fs_suspects *suspects, struct fs_suspect_thread *thread);
/* The thread has ended, or is no longer traced. */
void fs_suspects_forget(struct fs_suspects *suspects, pid_t tid);
/* Turns its brakes off, or on again. */
void fs_suspects_rest(struct fs_suspect_thread *thread, bool is_resting);
/* Call now and then: forgets the threads and files that have gone unnoticed, and finds brakes for wires
 * without. */
void fs_suspects_sweep(struct fs_suspects *suspects);
void fs_suspects_fini(struct fs_suspects *suspects);
