#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <sys/epoll.h>

#include "agent/trace/access.h"
#include "agent/unwind/cfi.h"
#include "agent/watch/internal.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* How soon a new process is found, and its files opened, when nothing else wakes us. */
#define SELECTION_INTERVAL (250 * FS_MILLISECOND)
/* No mapping wakes us, and throws go uncounted until we have seen the C++ library's. A command is known to be
 * near. */
#define ARMING_INTERVAL (25 * FS_MILLISECOND)
#define HURRIED_INTERVAL FS_MILLISECOND
#define HURRY_TIME (200 * FS_MILLISECOND)
/* malloc keeps the pages of the busiest moment so far, so without this the agent could only grow. */
#define TRIM_INTERVAL (30 * FS_SECOND)
/* Samples keep landing on new addresses, most of which never come again. The rest are soon learnt anew. */
#define FORGETTING_INTERVAL (10 * FS_MINUTE)
/* For the last exceptions, which a process usually sends within 0.1 s. */
#define LISTENING_TIME_MAX (2 * FS_SECOND)

enum {
	EVENTS_PER_TURN = 256
};

struct fs_error *fs_watch_wake_on(const struct fs_watch *watch, int fd, int tag)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = tag };
	return epoll_ctl(watch->epoll, EPOLL_CTL_ADD, fd, &event) < 0
		       ? fs_error_os(errno, "add to an epoll set")
		       : NULL;
}

static struct fs_error *open_sampler(struct fs_watch *watch)
{
	uint32_t stack_size = fs_windows_fixed(watch->settings);
	FS_TRY(fs_rings_open(&watch->rings[SAMPLES],
			     fs_rings_size_for((unsigned)watch->settings->hz, stack_size,
					       fs_windows_most(watch->settings)),
			     stack_size, CLOCK_BOOTTIME));
	fs_watch_chains_start(watch);
	fs_windows_start(watch);
	if (!watch->settings->no_kernel_frames)
		FS_TRY(fs_kernel_frames_open(watch->settings->filing->state_dir, &watch->kernel_frames));
	if (!watch->settings->all)
		return NULL;
	struct fs_error *error = fs_taps_open(watch, SAMPLES, &(struct fs_tap_target){ .kind = FS_TAP_HOST },
					      &watch->host_tap);
	if (error) {
		fs_rings_close(&watch->rings[SAMPLES]);
		return fs_error_wrap(error, "sample the whole host");
	}
	watch->host_tap->reasons = BY_ALL;
	return NULL;
}

static struct fs_error *start_sampling(struct fs_watch *watch)
{
	watch->poller.is_on = watch->settings->sampler == FS_SAMPLER_PTRACE;
	struct fs_error *error = watch->poller.is_on ? NULL : open_sampler(watch);
	if (error && watch->settings->sampler == FS_SAMPLER_PERF)
		return error;
	if (error) {
		watch->poller.is_on = true;
		fs_status_note(
			watch->perf_problem, "sampling_by_ptrace",
			fs_error_wrap(error, "ptrace samples instead of perf, and stops threads briefly"));
	}
	FS_ARRAY_EACH(ring, &watch->rings[SAMPLES].all)
		FS_TRY(fs_watch_wake_on(watch, ring->fd, WAKE_RING));
	return NULL;
}

static struct fs_error *start(struct fs_watch *watch)
{
	if (watch->epoll < 0)
		return fs_error_os(errno, "create an epoll set");
	FS_TRY(fs_cfi_self_test());
	FS_TRY(fs_modules_new(&watch->settings->debug_dirs, &watch->modules));
	fs_modules_set_detail(watch->modules, FS_DETAIL_SYMBOLS);
	watch->inlining = (struct fs_inlining){ .dwarf_bytes_max = watch->settings->inlining_limit,
						.scratch_dir = watch->settings->filing->state_dir };
	if (watch->settings->inlining_limit)
		fs_modules_find_dwarf(watch->modules);
	FS_TRY(start_sampling(watch));
	FS_TRY(fs_watch_wake_on(watch, fs_reporting_fd(watch->reporting), WAKE_REPORTING));
	fs_oom_start(watch);
	return fs_selection_start(watch);
}

static void release(struct fs_watch *watch)
{
	FS_MAP_EACH(struct process, process, &watch->processes)
		fs_process_remove(watch, process);
	fs_listening_stop(watch);
	fs_selection_stop(watch);
	fs_polling_stop(watch);
	fs_taps_assign(watch, &watch->host_tap, NULL);
	for (enum stream stream = SAMPLES; stream < STREAM_COUNT; stream++)
		fs_rings_close(&watch->rings[stream]);
	fs_chains_close(watch->chains);
	fs_kernel_log_close(&watch->kernel_log);
	fs_throws_fini(&watch->throws);
	fs_footprints_fini(&watch->footprints);
	fs_recent_fini(&watch->recent);
	fs_map_fini(&watch->newest_events);
	fs_walk_fini(&watch->walk);
	fs_kernel_frames_close(watch->kernel_frames);
	fs_inlining_fini(&watch->inlining);
	fs_profiles_fini(&watch->profiles);
	fs_modules_free(watch->modules);
	fs_cleanup_fd(&watch->epoll);
	free(watch);
}

static struct fs_error *create(const struct fs_watch_settings *settings, struct fs_uplink *uplink,
			       struct fs_reporting *reporting, struct fs_watch **ret)
{
	struct fs_watch *watch = calloc(1, sizeof *watch);
	FS_NEED(watch);
	watch->settings = settings;
	watch->uplink = uplink;
	watch->epoll = epoll_create1(EPOLL_CLOEXEC);
	watch->cgroup_changes = watch->kernel_log.fd = -1;
	watch->reporting = reporting;
	watch->opened = watch->created = fs_clock_boot();
	watch->footprints.flush = settings->flush;
	watch->period = FS_SECOND / (int64_t)settings->hz;
	fs_budget_start(watch);
	struct fs_error *error = start(watch);
	if (error)
		release(watch);
	else
		*ret = watch;
	return error;
}

struct fs_error *fs_watch_open(const struct fs_watch_settings *settings, struct fs_uplink *uplink,
			       struct fs_watch **ret)
{
	struct fs_reporting *reporting = NULL;
	FS_TRY(fs_reporting_open(settings->filing, uplink, &reporting));
	struct fs_error *error = create(settings, uplink, reporting, ret);
	if (error)
		fs_reporting_close(reporting, NULL, 0);
	else
		fs_crashes_start(*ret);
	return error;
}

static bool is_watched(void *context, pid_t pid)
{
	struct fs_watch *watch = context;
	if (!fs_process_get(watch, pid))
		fs_sampling_drain(watch); /* it may be young */
	return fs_process_get(watch, pid);
}

static void on_report(void *context, const struct fs_listed_death *death, bool out_of_memory)
{
	if (out_of_memory)
		fs_sizes_note_kill(context, (pid_t)death->pid, death->time - death->uptime);
	fs_log_failure(FS_LOG_WARNING, "sample_failed", fs_sampling_add_last_minute(context, death));
}

static struct fs_reporting_hooks hooks_of(struct fs_watch *watch)
{
	return (struct fs_reporting_hooks){ is_watched, on_report, watch };
}

static void submit_the_rest(struct fs_watch *watch)
{
	watch->next_examples = 0;
	fs_sampling_drain(watch);
	fs_exceptions_arm(watch); /* for those that ended unarmed */
	fs_sampling_flush(watch);
}

void fs_watch_close(struct fs_watch *watch, int64_t deadline)
{
	if (!watch)
		return;
	struct fs_reporting_hooks hooks = hooks_of(watch);
	fs_reporting_turn(watch->reporting, &hooks);
	fs_oom_collect(watch); /* while it is known who is traced */
	fs_crashes_stop(watch);
	fs_listening_finish(watch, true, FS_MIN(deadline, fs_clock_boot() + LISTENING_TIME_MAX));
	uint64_t crashes = fs_reporting_close(watch->reporting, &hooks, deadline);
	fs_sizes_finish(watch);
	submit_the_rest(watch);
	fs_log(FS_LOG_INFO, "detached", "samples %" PRIu64 ", crashes %" PRIu64, watch->samples_captured,
	       crashes);
	fs_status_report(watch, true);
	release(watch);
}

static bool includes_all(const struct fs_strings *list, const struct fs_strings *wanted)
{
	size_t found = 0;
	for (size_t i = 0; i < wanted->count; i++) {
		size_t at = 0;
		while (at < list->count && !fs_equal(list->items[at], wanted->items[i]))
			at++;
		found += at < list->count;
	}
	return found == wanted->count;
}

/* A daemon whose parent has ended could not be found again, so those that are still selected are carried
 * over. */
static void take_over(struct fs_watch *watch, struct fs_watch *old)
{
	unsigned kept =
		BY_PID | (includes_all(&watch->settings->matches, &old->settings->matches) ? BY_MATCH : 0);
	watch->samples_captured = old->samples_captured;
	watch->budget.lowerings = old->budget.lowerings;
	watch->budget.sheddings = old->budget.sheddings;
	if (old->settings->exceptions) /* every process runs uncounted for a moment */
		watch->opened = 0;
	watch->tracer = old->tracer;
	old->tracer = (struct fs_helper){ 0 };
	fs_crashes_start(watch);
	fs_sampling_drain(old);
	FS_MAP_EACH(const struct process, before, &old->processes) {
		struct process *process = NULL;
		if ((before->reasons & kept) && !before->ended &&
		    !fs_log_failure(FS_LOG_WARNING, "selection_failed",
				    fs_process_add(watch, before->pid, before->reasons & kept,
						   before->started, &process)))
			process->needs_attach = true;
	}
}

struct fs_error *fs_watch_replace(struct fs_watch **watch, const struct fs_watch_settings *settings)
{
	struct fs_watch *old = *watch;
	FS_TRY(create(settings, old->uplink, old->reporting, watch));
	fs_reporting_configure(old->reporting, settings->filing);
	fs_oom_collect(old);
	fs_listening_finish(old, !settings->listens, fs_clock_boot() + LISTENING_TIME_MAX);
	take_over(*watch, old);
	submit_the_rest(old);
	(*watch)->recent = old->recent;
	old->recent = (struct fs_recent_samples){ 0 };
	(*watch)->footprints = old->footprints;
	(*watch)->footprints.flush = settings->flush;
	old->footprints = (struct fs_footprints){ 0 };
	(*watch)->needs_thorough_survey = true;
	fs_selection_update(*watch);
	fs_sampling_drain(old); /* for the children that were born meanwhile */
	FS_MAP_EACH(struct process, process, &old->processes) {
		const struct process *kept = fs_process_get(*watch, process->pid);
		if (!kept || !kept->followed)
			fs_crashes_release(*watch, process);
	}
	fs_listening_take_over(*watch, old);
	release(old);
	return NULL;
}

struct fs_error *fs_watch_add(struct fs_watch *watch, pid_t pid)
{
	struct fs_proc_stat stat;
	FS_TRY(fs_access_check(pid, "--pid ", &stat));
	struct process *process = NULL;
	FS_TRY(fs_process_add(watch, pid, BY_PID, FS_NEVER, &process));
	process->needs_attach = watch->needs_thorough_survey = true;
	watch->next_selection = 0;
	return NULL;
}

struct fs_error *fs_watch_add_child(struct fs_watch *watch, pid_t pid)
{
	struct process *process = NULL;
	FS_TRY(fs_process_add(watch, pid, BY_PID, FS_NEVER, &process));
	fs_process_read_placement(process);
	fs_selection_sample_alone(watch, process, true);
	fs_crashes_follow(watch, process, true);
	process->is_new = true;
	watch->command_started = fs_clock_boot();
	return NULL;
}

int fs_watch_fd(const struct fs_watch *watch)
{
	return watch->epoll;
}

static void handle_events(struct fs_watch *watch)
{
	struct epoll_event events[EVENTS_PER_TURN];
	int count = epoll_wait(watch->epoll, events, EVENTS_PER_TURN, 0);
	for (int i = 0; i < count; i++) {
		struct process *process = fs_process_get(watch, events[i].data.fd);
		if (process)
			fs_process_mark_ended(watch, process);
		else if (events[i].data.fd == WAKE_TRACER)
			fs_crashes_receive(watch);
		else if (events[i].data.fd == WAKE_CGROUPS)
			fs_selection_note_changes(watch);
		else if (events[i].data.fd == WAKE_KERNEL_LOG)
			fs_oom_collect(watch);
	}
}

static int64_t next_arming(const struct fs_watch *watch, int64_t now)
{
	int64_t age = now - watch->command_started;
	if (watch->settings->exceptions)
		return now + (age < HURRY_TIME ? HURRIED_INTERVAL : ARMING_INTERVAL);
	/* A command may be about to start a runtime. The looks thin out, and are some forty in all. */
	return watch->settings->listens && !watch->listeners.count
		       ? now + FS_MAX(age / 8, 4 * HURRIED_INTERVAL)
		       : FS_NEVER;
}

int64_t fs_watch_turn(struct fs_watch *watch)
{
	handle_events(watch);
	struct fs_reporting_hooks hooks = hooks_of(watch);
	fs_reporting_turn(watch->reporting, &hooks);
	fs_inlining_turn(&watch->inlining);
	int64_t work = fs_clock_work();
	fs_sampling_drain(watch);
	fs_exceptions_arm(watch);
	fs_processes_bury(watch);
	fs_crashes_keep_tracing(watch);
	int64_t next_poll = fs_polling_turn(watch), now = watch->drained;
	watch->budget.sampling += fs_clock_work() - work;
	if (now >= watch->next_selection) {
		fs_selection_update(watch);
		fs_exceptions_arm(watch);
		fs_modules_sweep(watch->modules, now);
		FS_MAP_EACH(struct process, process, &watch->processes)
			fs_live_space_tend(&process->live);
		fs_sizes_turn(watch);
		fs_budget_turn(watch);
		watch->next_selection = now + SELECTION_INTERVAL;
	}
	int64_t next_listening = fs_listening_turn(watch);
	fs_processes_bury(watch);
	if (now >= watch->next_flush) {
		fs_sizes_turn(watch);
		if (watch->next_flush)
			fs_sampling_flush(watch);
		fs_status_report(watch, false);
		watch->next_flush = now + watch->settings->flush;
	}
	if (now >= watch->next_forgetting) {
		if (watch->next_forgetting)
			fs_modules_empty_caches(watch->modules);
		watch->next_forgetting = now + FORGETTING_INTERVAL;
	}
	if (now >= watch->next_trim) {
		malloc_trim(0);
		watch->next_trim = now + TRIM_INTERVAL;
	}
	return FS_MIN(FS_MIN(FS_MIN(next_poll, next_listening), next_arming(watch, now)),
		      FS_MIN(watch->next_selection, watch->next_flush));
}

bool fs_watch_is_standing(const struct fs_watch *watch)
{
	return watch->settings->matches.count || watch->settings->cgroups.count || watch->settings->all;
}

bool fs_watch_is_over(const struct fs_watch *watch)
{
	return !fs_map_count(&watch->processes) && !fs_watch_is_standing(watch);
}
