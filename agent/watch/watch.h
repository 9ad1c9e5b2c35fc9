/*
 * The agent's standing work: keeps the selected processes sampled and traced, and feeds the uplink. It is
 * driven by the caller's loop, on one thread. Nothing that fails for one process stops the rest: it is logged
 * and reported.
 */
#pragma once

#include "agent/discover/workload.h"
#include "agent/redact/redactor.h"
#include "agent/uplink/uplink.h"
#include "proto/filing.pb-c.h"
#include "proto/relay.pb-c.h"

enum fs_sampler_choice {
	FS_SAMPLER_AUTO, /* perf if it can be had, and else ptrace */
	FS_SAMPLER_PERF,
	FS_SAMPLER_PTRACE,
};

enum fs_crash_choice {
	FS_CRASHES_AUTO, /* tracing, for the processes that the core handler does not cover */
	FS_CRASHES_CORE,
	FS_CRASHES_TRACE,
	FS_CRASHES_OFF,
};

struct fs_watch_settings {
	struct fs_strings matches, cgroups;
	struct fs_naming naming;
	const struct fs_redactor *redactor;
	struct fs_strings debug_dirs;
	uint64_t hz, stack_size, inlining_limit;
	int64_t flush;
	double cpu_budget;	/* a share of one core; 0 for no bound */
	uint64_t memory_budget; /* likewise */
	unsigned sampler, crashes;
	bool all, no_bpf, no_kernel_frames;
	bool exceptions; /* they are counted by breakpoints, too */
	bool listens;	 /* to the runtimes that tell of their exceptions */
	const Fs__FilingSettings *filing;
};

struct fs_watch;

/* Borrows its arguments. */
FS_MUST_CHECK struct fs_error *fs_watch_open(const struct fs_watch_settings *settings,
					     struct fs_uplink *uplink, struct fs_watch **ret);
/*
 * Submits all that was captured, detaches, and tells the aggregator that the agent stops. Crashes that are
 * not filed by `deadline` are left for the next run. Accepts NULL.
 */
void fs_watch_close(struct fs_watch *watch, int64_t deadline);
/* Goes on under other settings, with no gap in tracing. On failure *watch is as it was; else the old ones may
 * go. */
FS_MUST_CHECK struct fs_error *fs_watch_replace(struct fs_watch **watch,
						const struct fs_watch_settings *settings);

/* Selects a process and its descendants, from the next turn on. The error says why it cannot be watched at
 * all. */
FS_MUST_CHECK struct fs_error *fs_watch_add(struct fs_watch *watch, pid_t pid);
/* For our own child that has yet to exec. It is watched on return. */
FS_MUST_CHECK struct fs_error *fs_watch_add_child(struct fs_watch *watch, pid_t pid);

/* Call fs_watch_turn when this descriptor is readable, and at the latest at the time that it last returned.
 */
int fs_watch_fd(const struct fs_watch *watch);
int64_t fs_watch_turn(struct fs_watch *watch);
/* Whether every process has ended and no standing selection could bring another. */
bool fs_watch_is_over(const struct fs_watch *watch);
/* The watched processes, for fs_link_turn. The list borrows from the watch until its next turn. */
FS_MUST_CHECK struct fs_error *fs_watch_list(void *context, struct fs_arena *arena, Fs__ProcessList *out);
