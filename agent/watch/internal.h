/* What the files of this folder share. Each section names the file that owns it. */
#pragma once

#include "agent/budget/governor.h"
#include "agent/capture/kernel_log.h"
#include "agent/core/record.h"
#include "agent/discover/survey.h"
#include "agent/filing/reporting.h"
#include "agent/memory/footprints.h"
#include "agent/runtime/runtimes.h"
#include "agent/sample/chains.h"
#include "agent/sample/stack_use.h"
#include "agent/sample/tap.h"
#include "agent/sample/thread_names.h"
#include "agent/symbols/inlining.h"
#include "agent/symbols/kernel_frames.h"
#include "agent/target/live_space.h"
#include "agent/uplink/profiles.h"
#include "agent/uplink/recent.h"
#include "agent/uplink/throws.h"
#include "agent/watch/watch.h"
#include "common/base/helper.h"

/* Why a process is watched. Its children are watched for the same reasons. */
enum reason {
	BY_PID = 1,
	BY_MATCH = 2,
	BY_CGROUP = 4, /* holds only while it is in the cgroup */
	BY_ALL = 8,    /* no reason to trace it */
};

/* Each has its own set of rings. */
enum stream {
	SAMPLES,
	THROW_COUNTS,
	THROW_STACKS,
	STREAM_COUNT
};

struct tap {
	struct fs_tap events;
	enum stream stream;
	unsigned references;
	int64_t period;		   /* of its events: the watch's, or a whole part of that */
	unsigned round_left, pick; /* of its samples, to thin them out */
	unsigned reasons; /* for a process that first appears in its records; 0 if such a one is not ours */
	int64_t sampled, unsampled_reported; /* CPU time, in all */
	int64_t missed;			     /* that of the samples that had to be left out */
	uint64_t lost, lost_reported;	     /* in all; the first without what the kernel counts */
	uint64_t lost_priced;		     /* those that `missed` has */
	struct fs_workload workload;	     /* of its last sample: where its losses are filed */
};

/* From an exec until the new program runs, a sample still has the old one's registers. */
enum exec_phase {
	EXEC_DONE,
	EXEC_MAPPING,
	EXEC_FINISHING,
};

enum {
	LASTING_REFUSALS = 8 /* this many in a row are worth telling of */
};

/* How much of a process's stacks is copied. Zeroed, it is as for any other. */
struct window {
	int64_t needed;	 /* when a sample last needed more than the usual */
	uint32_t bytes;	 /* at least; 0 if the kernel has no order for it */
	unsigned misses; /* samples that came without their stack, for no known reason */
};

/* What the ptrace sampler keeps for a process. */
struct polled {
	int64_t cpu;	   /* in all, when it was last looked at */
	int64_t unsampled; /* not yet reported; negative when a sample pays for earlier time */
	bool has_run;	   /* since its threads were last looked at */
	uint64_t looks;
	struct fs_map threads; /* by ID */
	int64_t mapped;	       /* when its mappings were last read */
	uint64_t code_key;
	unsigned refusals; /* in a row */
	int64_t not_before;
};

/* The ptrace sampler. Zeroed, it is off. */
struct poller {
	bool is_on, connected;
	int socket;
	fs_pids due; /* in this sweep */
	pid_t asked; /* whose threads the tracer is copying; 0 if none */
	int64_t asked_started;
	uint64_t asked_key; /* of the plan that went with the request, or 0 */
	int memory;	    /* that process's, opened before */
	int64_t began, next_sweep, paid_until;
	int64_t sweeps, counted_since;
	unsigned rate;
};

struct budget {
	struct fs_governor governor;
	int64_t looked, cpu; /* when it last did, and our CPU time then */
	int64_t sampling;    /* CPU time since, on samples */
	pid_t tracer;
	int64_t tracer_cpu;
	uint64_t lowerings, sheddings;
};

struct process {
	pid_t pid, parent;
	int64_t started; /* as fs_proc_stat gives it */
	unsigned reasons;
	int pidfd;
	int64_t ended;	     /* when we saw that; 0 while it lives */
	uint64_t sampled_in; /* the footprints' round that follows its last sample, plus one */

	struct tap *tap; /* a reference; NULL if it is not sampled */
	bool needs_attach;
	bool ran_uncounted;	/* it may have thrown since the agent started */
	bool followed, refused; /* the tracer was asked to have it; and could not */
	bool undumpable;	/* the core handler would miss its crash */
	bool dies_by_exit;	/* or some of its runtime's deaths; known only while there is a handler */
	int64_t traced_by;    /* the tracer works on its own time: a child born earlier may have escaped it */
	int64_t events_ended; /* when its first thread lost its events, if no exec has followed */

	enum exec_phase exec_phase;
	bool needs_walks; /* its runtimes add to its stacks, so a trail does not tell one */
	bool stale;	  /* records were lost, so its mappings must be read again */
	struct fs_target target;
	int64_t known_since; /* when the mappings were read from /proc: older records are history; FS_NEVER if
				that failed */
	struct fs_runtimes runtimes;
	struct fs_live_space live;
	struct fs_placement placement;
	bool lacks_variables; /* that was read in the middle of an exec */
	struct fs_workload workload;
	uint64_t workload_generation; /* the target's, plus one */
	struct fs_stack_areas stack_areas;
	struct window window;
	struct fs_trail_habits habits;
	struct polled polled;
	pid_t kernel_pid;		/* in the first PID namespace; 0 until that is known */
	uint64_t plan_key, ordered_key; /* of its runtimes' plan, and of the one that the kernel has; or 0 */

	const struct fs_throw_ops *throw_ops;	   /* NULL until it is known to be able to throw */
	uint64_t hook_generation;		   /* the target's, plus one, when that was last asked */
	struct tap *throw_counter, *throw_sampler; /* references; may be NULL */
	int64_t armed;
	bool throws_refused;
	bool throws_elsewhere;	    /* it has further copies of the library, which have no breakpoint */
	struct fs_map thrown_types; /* to their names */

	bool is_new;				    /* its program started while we watched */
	const struct fs_listener_ops *listener_ops; /* NULL until it has been listened to */
	struct fs_subscription *subscription;	    /* it is not buried before that ends */
	int64_t young_until;
	char *listening_problem; /* may be NULL */
};

struct listener {
	const struct fs_listener_ops *ops;
	struct fs_listener *listener;
};

struct cgroup {
	char directory[PATH_MAX];
	bool selected; /* by --cgroup; else it only happens to hold nothing but watched processes */
	bool reported_missing;
	ino_t inode;
	struct tap *tap; /* a reference; NULL if its members need their own */
	fs_pids members;
};

struct fs_watch {
	const struct fs_watch_settings *settings;
	struct fs_uplink *uplink;
	int epoll;
	struct fs_modules *modules;
	struct fs_map processes; /* by PID */
	size_t ended_count;

	struct fs_survey survey;
	struct fs_map cgroups; /* by directory */
	int cgroup_changes;    /* inotify; -1 if there is none */
	bool needs_thorough_survey;
	int64_t next_census; /* of the cgroups */
	int64_t next_selection, next_flush, next_trim, next_forgetting;

	struct budget budget;
	int64_t opened, period;		     /* the second is what a sample weighs just now */
	struct fs_rings rings[STREAM_COUNT]; /* none if perf is unavailable */
	struct fs_chains *chains;	     /* NULL if the kernel follows no plans */
	struct tap *host_tap;		     /* a reference; only with --all */
	struct fs_map taps_by_event;	     /* to struct tap * */
	struct fs_map newest_events;	     /* by thread, stream and ring */
	int64_t drained;		     /* every older record has been handled */
	struct fs_walk walk;
	struct fs_kernel_frames *kernel_frames; /* NULL if they are not wanted */
	struct fs_inlining inlining;
	struct fs_thread_names thread_names;
	struct fs_profiles profiles;
	uint64_t samples_pending; /* in `profiles` */
	uint64_t samples_captured;
	struct poller poller;
	struct fs_recent_samples recent;

	struct fs_footprints footprints;
	int64_t memory_read; /* their last round */

	struct fs_throws throws;
	bool has_unarmed; /* some process's mappings have changed since exceptions were last armed */
	int64_t next_examples;
	int64_t created, command_started; /* the second is 0 without a command */
	FS_ARRAY(struct listener) listeners;
	int64_t young_until, next_tending; /* the first is the latest of any process */
	int64_t listened;		   /* when they last had their turn */

	struct fs_reporting *reporting;
	struct fs_helper tracer;
	bool needs_tracer;
	struct fs_core_coverage core;
	int64_t last_tracing_attempt, core_checked;
	struct fs_kernel_log kernel_log;

	/* The latest cause, for the status. */
	char sampling_problem[FS_ERROR_TEXT_MAX], tracing_problem[FS_ERROR_TEXT_MAX],
		throws_problem[FS_ERROR_TEXT_MAX], perf_problem[FS_ERROR_TEXT_MAX],
		chains_problem[FS_ERROR_TEXT_MAX];
	bool user_time_only;
	bool is_closing; /* the next flush is the last */
};

/* What an epoll event carries: one of these, or the PID of a process that has ended. */
enum {
	WAKE_RING = -1,
	WAKE_TRACER = -2,
	WAKE_CGROUPS = -3,
	WAKE_REPORTING = -4,
	WAKE_KERNEL_LOG = -5,
	WAKE_POLLER = -6,
	WAKE_LISTENER = -7,
};

/* watch.c */
FS_MUST_CHECK struct fs_error *fs_watch_wake_on(const struct fs_watch *watch, int fd, int tag);
/* Whether a selector may bring processes at any time. */
bool fs_watch_is_standing(const struct fs_watch *watch);

/* processes.c: the table of watched processes. */
struct process *fs_process_get(const struct fs_watch *watch, pid_t pid);
/* Replaces any entry for the PID. `born_by`: a process that started later has only reused the PID. */
FS_MUST_CHECK struct fs_error *fs_process_add(struct fs_watch *watch, pid_t pid, unsigned reasons,
					      int64_t born_by, struct process **ret);
void fs_process_remove(struct fs_watch *watch, struct process *process);
void fs_process_mark_ended(struct fs_watch *watch, struct process *process);
/* Removes those that ended before the rings were last drained, once their last throws are in. */
void fs_processes_bury(struct fs_watch *watch);
/* Whether the process under its PID is still this one, and has not ended. */
bool fs_process_is_alive(const struct process *process);
/* Reads its mappings and its cgroup from /proc. */
FS_MUST_CHECK struct fs_error *fs_process_load(struct fs_watch *watch, struct process *process);
void fs_process_read_placement(struct process *process);
/* For a process that runs another program now, or may. */
void fs_process_forget_runtimes(struct process *process);
/* Brings its runtimes and its workload up to date with its mappings. */
FS_MUST_CHECK struct fs_error *fs_process_refresh(struct fs_watch *watch, struct process *process);
/* If its tap has had no sample yet, files the tap's unsampled time under this process. */
void fs_process_name_tap(struct fs_watch *watch, struct process *process);

/* taps.c: who samples whom, and the time that samples missed. */
/* Sets the target's period. The caller owns the reference. */
FS_MUST_CHECK struct fs_error *fs_taps_open(struct fs_watch *watch, enum stream stream,
					    struct fs_tap_target *target, struct tap **ret);
/* Makes *holder refer to `tap`, which may be NULL. A tap closes with its last reference. */
void fs_taps_assign(struct fs_watch *watch, struct tap **holder, struct tap *tap);
/* Adds the tap's lost samples and unsampled time to the profiles, or its lost throws to those. */
void fs_taps_account(struct fs_watch *watch, struct tap *tap);
/* Has every tap take samples of that period from now on, if it can. */
void fs_taps_set_period(struct fs_watch *watch, int64_t period);
/* Call for each sample. True for one that is left out, as its tap takes more than the watch's period asks
 * for. */
bool fs_taps_thins_out(const struct fs_watch *watch, struct tap *tap);
/* False for a record that another tap delivers as well. */
bool fs_taps_is_first_hand(struct fs_watch *watch, const struct fs_record *record, enum stream stream,
			   size_t ring);

/* chains.c: the frames that runtimes keep outside the stack. */
void fs_watch_chains_start(struct fs_watch *watch);
/* Call when the process's runtimes have changed. */
void fs_watch_chains_update(struct fs_watch *watch, struct process *process);
void fs_watch_chains_drop(const struct fs_watch *watch, struct process *process);
/* NULL unless the sample has a chain by the process's present plan. */
const struct fs_chain *fs_watch_chains_view(struct fs_watch *watch, struct process *process,
					    const struct fs_record *record, struct fs_chain *storage);

/* windows.c: how much of a stack is copied. */

/* Where that is the same for every sample. */
uint32_t fs_windows_fixed(const struct fs_watch_settings *settings);
/* Where it is fitted to each. */
uint32_t fs_windows_most(const struct fs_watch_settings *settings);
/* Call after fs_watch_chains_start. */
void fs_windows_start(struct fs_watch *watch);
/* Call for each sample. */
void fs_windows_fit(struct fs_watch *watch, struct process *process, const struct fs_record *record,
		    const struct fs_stack_reach *reach);
/* Call for a sample whose stack has not come. */
void fs_windows_note_miss(struct process *process, const struct fs_record *record);
/* Whether the process's events must copy its stacks themselves. */
bool fs_windows_are_missed(const struct process *process);
void fs_windows_drop(const struct fs_watch *watch, struct process *process);

/* sampling.c: records to profiles. */
void fs_sampling_drain(struct fs_watch *watch);
FS_MUST_CHECK struct fs_error *fs_sampling_profile(struct fs_watch *watch, const struct fs_workload *workload,
						   struct fs_profile **ret);
void fs_sampling_flush(struct fs_watch *watch);
/* To a multiple of the configured one. It flushes, as all samples of a profile weigh the same. */
void fs_sampling_set_period(struct fs_watch *watch, int64_t period);
/* Has the last minute of a process that crashed sent at once. */
FS_MUST_CHECK struct fs_error *fs_sampling_add_last_minute(struct fs_watch *watch,
							   const struct fs_listed_death *death);
/* Seals the profiles into a batch, without the taps' accounts. */
void fs_sampling_submit(struct fs_watch *watch);

/* counting.c: one sample to its stack, and that into a profile. */

/* Leaves the sample's stack in the watch's walk. */
FS_MUST_CHECK struct fs_error *fs_sampling_walk(struct fs_watch *watch, struct process *process,
						const struct fs_record *record, size_t depth_max);
/* Counts the record's stack as that many samples. */
FS_MUST_CHECK struct fs_error *fs_sampling_count(struct fs_watch *watch, struct process *process,
						 const struct fs_record *record, uint64_t samples);

/* polling.c: the ptrace sampler. */

/* Returns when it must be called again at the latest. */
int64_t fs_polling_turn(struct fs_watch *watch);
/* Adds the process's unsampled time to the profiles. */
void fs_polling_account(struct fs_watch *watch, struct process *process);
/* Sweeps a second, of late. */
unsigned fs_polling_rate(struct fs_watch *watch);
void fs_polling_stop(struct fs_watch *watch);

/* exceptions.c: records of throws to their counts. */

/* Sets breakpoints in, or listens to, the processes that have become able to throw, as the settings say. */
void fs_exceptions_arm(struct fs_watch *watch);
void fs_exceptions_disarm(struct fs_watch *watch, struct process *process);
/* Marks the counts of this flush as a lower bound, where some throws cannot be seen. */
void fs_exceptions_account(struct fs_watch *watch);
void fs_exceptions_inherit(struct fs_watch *watch, struct process *child, const struct process *parent,
			   int64_t born);
/* Whether this drain is to read THROW_STACKS too. */
bool fs_exceptions_wants_examples(struct fs_watch *watch);
/* `process` may be NULL. */
FS_MUST_CHECK struct fs_error *fs_exceptions_count(struct fs_watch *watch, struct tap *tap,
						   struct process *process, const struct fs_record *record);
FS_MUST_CHECK struct fs_error *fs_exceptions_entry(struct fs_watch *watch, const struct fs_workload *workload,
						   struct fs_workload_throws **ret);

/* listening.c: exceptions that a runtime tells of itself. */

/* Call when the process's runtimes may have changed. */
FS_MUST_CHECK struct fs_error *fs_listening_consider(struct fs_watch *watch, struct process *process);
/* Gives up its last throws. */
void fs_listening_drop(struct fs_watch *watch, struct process *process);
/* Returns when it must be called again at the latest. */
int64_t fs_listening_turn(struct fs_watch *watch);
/* Waits for the last throws of all processes, or of those that have ended. */
void fs_listening_finish(struct fs_watch *watch, bool all, int64_t deadline);
/* Goes on without a gap, for the processes that both have. */
void fs_listening_take_over(struct fs_watch *watch, struct fs_watch *old);
/* Call once the processes are removed. */
void fs_listening_stop(struct fs_watch *watch);

/* selection.c: finds the processes to watch, and attaches to them. */
FS_MUST_CHECK struct fs_error *fs_selection_start(struct fs_watch *watch);
void fs_selection_update(struct fs_watch *watch);
/* Call when `cgroup_changes` is readable. */
void fs_selection_note_changes(struct fs_watch *watch);
/* Whether a process may be watched at all: it is not the agent, nor a helper, nor a kernel thread. */
bool fs_selection_admits(pid_t pid, const struct fs_proc_stat *stat);
/* Whether a watched process has become an inspector or a helper, as one that a watched shell starts does. */
bool fs_selection_is_inspector(const struct process *process);
void fs_selection_sample_alone(struct fs_watch *watch, struct process *process, bool from_exec);
void fs_selection_stop(struct fs_watch *watch);

/* crashes.c: which processes are traced, and which are left to the core handler. */

/* Starts a tracer, or goes on with the one that was handed over; or ends that, if nothing may be traced. */
void fs_crashes_start(struct fs_watch *watch);
/* Keeps a tracer running from now on, even if nothing is followed. */
void fs_crashes_need_tracer(struct fs_watch *watch);
/* Replaces a tracer that has ended, tries again for those that it could not have, and follows the core
 * handler. */
void fs_crashes_keep_tracing(struct fs_watch *watch);
/* Has it traced if it needs that, and else let go. With `wait`, returns only when the tracer has answered. */
void fs_crashes_follow(struct fs_watch *watch, struct process *process, bool wait);
void fs_crashes_release(const struct fs_watch *watch, struct process *process);
bool fs_crashes_is_traced(const struct fs_watch *watch, const struct process *process);
/* The cause and the remedy, if the settings rely on a core handler that is not there; else NULL. */
const char *fs_crashes_missing_handler(const struct fs_watch *watch);
void fs_crashes_receive(struct fs_watch *watch);
/* Takes the tracer's last reports, and ends it. */
void fs_crashes_stop(struct fs_watch *watch);

/* oom.c */

void fs_oom_start(struct fs_watch *watch);
/* Call when `kernel_log` is readable, before its victims are buried. */
void fs_oom_collect(struct fs_watch *watch);

/* sizes.c: the memory of the processes. */

/* Needs no wake-up of its own: call it after each selection, and before each flush. */
void fs_sizes_turn(struct fs_watch *watch);
/* Call before the last flush. */
void fs_sizes_finish(struct fs_watch *watch);
/* Has the curve of the OOM killer's victim sent at once. */
void fs_sizes_note_kill(struct fs_watch *watch, pid_t pid, int64_t started);

/* budget.c */
void fs_budget_start(struct fs_watch *watch);
/* Needs no wake-up of its own: call it after each selection. */
void fs_budget_turn(struct fs_watch *watch);
/* By how much the rate is lowered, why, and the remedy; NULL if it is not. */
const char *fs_budget_explain(const struct fs_watch *watch, struct fs_arena *arena);
void fs_budget_describe(const struct fs_watch *watch, Fs__Budget *out);

/* status.c */
void fs_status_report(struct fs_watch *watch, bool stopping);
/* Logs `error`, keeps its text in `problem`, and frees it. */
void fs_status_note(char problem[static FS_ERROR_TEXT_MAX], const char *event, struct fs_error *error);
