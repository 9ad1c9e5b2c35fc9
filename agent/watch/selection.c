#include <libgen.h>
#include <sys/inotify.h>

#include "agent/discover/match.h"
#include "agent/filing/reporter.h"
#include "agent/launch/witness.h"
#include "agent/symbols/inliner.h"
#include "agent/trace/protocol.h"
#include "agent/watch/internal.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/inspector.h"

/* /proc gives a start time in ticks. */
#define TICK_MAX (10 * FS_MILLISECOND)
/* A process that still runs this long after its events ended has not exited: it ran a set-uid program. */
#define EXIT_TIME_MAX (100 * FS_MILLISECOND)

/* How long the list of a cgroup's members is trusted while no process comes or goes. */
#define CENSUS_INTERVAL (1900 * FS_MILLISECOND)

enum {
	ROUNDS_MAX = 4
};

/* Until it has named itself, a helper is called after /proc/self/exe. Its parent may be an inspector. */
static bool is_nameless_helper(pid_t pid, const struct fs_proc_stat *stat)
{
	char path[FS_PROC_PATH_MAX];
	struct stat ours, theirs;
	if (!fs_equal(stat->name, "exe"))
		return false;
	return stat->parent == getpid() ||
	       (fstatat(AT_FDCWD, "/proc/self/exe", &ours, 0) == 0 &&
		fstatat(AT_FDCWD, fs_proc_path(path, pid, "exe"), &theirs, 0) == 0 &&
		ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino);
}

/* Any agent's: two tracers that trace each other would both stall. */
static bool is_helper(pid_t pid, const struct fs_proc_stat *stat)
{
	static const char *const names[] = { FS_TRACER_NAME, FS_REPORTER_NAME, FS_WITNESS_NAME,
					     FS_INSPECTOR_NAME, FS_INLINER_NAME };
	for (size_t i = 0; i < FS_COUNT(names); i++)
		if (strncmp(stat->name, names[i], FS_COMM_LENGTH) == 0)
			return true;
	return fs_listener_of_helper(stat->name) || is_nameless_helper(pid, stat);
}

/* Between its birth and its exec, a child of ours has our name. */
static bool is_being_spawned(const struct fs_proc_stat *stat)
{
	return stat->parent == getpid() && strncmp(stat->name, FS_INSPECTOR_PROGRAM, FS_COMM_LENGTH) == 0;
}

bool fs_selection_admits(pid_t pid, const struct fs_proc_stat *stat)
{
	return pid != getpid() && !is_helper(pid, stat) && !is_being_spawned(stat) && !stat->kernel_thread &&
	       (!stat->exiting || stat->threads > 1);
}

bool fs_selection_is_inspector(const struct process *process)
{
	struct fs_proc_stat stat;
	return fs_equal(process->target.program, FS_INSPECTOR_PROGRAM) &&
	       !fs_failed(fs_proc_stat(process->pid, &stat)) && is_helper(process->pid, &stat);
}

static struct fs_error *choose(struct fs_watch *watch, pid_t pid, unsigned reasons)
{
	struct process *process = NULL;
	FS_TRY(fs_process_add(watch, pid, reasons | (watch->settings->all ? BY_ALL : 0), FS_NEVER, &process));
	process->needs_attach = true;
	return NULL;
}

static struct fs_error *add_cgroup(struct fs_watch *watch, const char *directory, struct cgroup **ret)
{
	FS_NEED(*ret = fs_map_put(&watch->cgroups, directory, strlen(directory), sizeof **ret, NULL));
	snprintf((*ret)->directory, sizeof(*ret)->directory, "%s", directory);
	return NULL;
}

static void remove_cgroup(struct fs_watch *watch, struct cgroup *cgroup)
{
	fs_taps_assign(watch, &cgroup->tap, NULL);
	fs_array_fini(&cgroup->members);
	fs_map_remove(&watch->cgroups, cgroup);
}

/* Those whom the cgroup's tap no longer covers need another. */
static void check_departures(struct fs_watch *watch, const struct cgroup *cgroup, bool replaced)
{
	FS_MAP_EACH(struct process, process, &watch->processes)
		if (cgroup->tap && process->tap == cgroup->tap &&
		    (replaced || !fs_cgroup_has_member(&cgroup->members, process->pid)))
			process->needs_attach |= fs_process_is_alive(process);
}

/* A service may crash in its first moments, so its arrival must not wait for the next round. */
static void listen_for_changes(const struct fs_watch *watch, const struct cgroup *cgroup)
{
	char parent[PATH_MAX];
	snprintf(parent, sizeof parent, "%s", cgroup->directory);
	inotify_add_watch(watch->cgroup_changes, dirname(parent), IN_CREATE | IN_MASK_ADD);
	inotify_add_watch(watch->cgroup_changes, cgroup->directory, IN_CREATE | IN_MODIFY | IN_MASK_ADD);
}

void fs_selection_note_changes(struct fs_watch *watch)
{
	char events[4096];
	while (read(watch->cgroup_changes, events, sizeof events) > 0)
		watch->next_selection = watch->next_census = 0;
}

/* systemd removes a unit's cgroup when it stops, and makes a new one under the same name. */
static void refresh_cgroup(struct fs_watch *watch, struct cgroup *cgroup)
{
	if (cgroup->selected)
		listen_for_changes(watch, cgroup);
	FS_AUTO(fd) int fd = open(cgroup->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat status = { 0 };
	struct fs_error *error = fs_cgroup_members(cgroup->directory, &cgroup->members);
	if (error || fd < 0 || fstat(fd, &status) < 0)
		status.st_ino = 0;
	if (error && cgroup->selected && !cgroup->reported_missing)
		fs_log_failure(
			FS_LOG_WARNING, "cgroup_missing",
			fs_error_remedy(fs_take(error), "check the path; the agent waits for it to appear"));
	cgroup->reported_missing = !status.st_ino;
	fs_error_free(error);

	check_departures(watch, cgroup, status.st_ino != cgroup->inode);
	if (status.st_ino == cgroup->inode)
		return;
	cgroup->inode = status.st_ino;
	fs_taps_assign(watch, &cgroup->tap, NULL);
	/* If this fails, as in a version 1 hierarchy, each member is sampled alone. */
	if (status.st_ino && watch->rings[SAMPLES].all.count && !watch->host_tap &&
	    !fs_failed(fs_taps_open(watch, SAMPLES,
				    &(struct fs_tap_target){ .kind = FS_TAP_CGROUP, .id = fd },
				    &cgroup->tap)))
		cgroup->tap->reasons = cgroup->selected ? BY_CGROUP : 0;
}

/* A child that was born since the last drain will be announced by its parent's tap, with its mappings. */
static bool will_be_announced(const struct fs_watch *watch, const struct fs_proc_stat *stat)
{
	const struct process *parent = fs_process_get(watch, stat->parent);
	return parent && parent->tap && parent->known_since < stat->started &&
	       stat->started + TICK_MAX >= watch->drained;
}

static struct fs_error *choose_members(struct fs_watch *watch, const struct cgroup *cgroup)
{
	FS_ARRAY_EACH(pid, &cgroup->members) {
		struct process *process = fs_process_get(watch, *pid);
		struct fs_proc_stat stat;
		if (process) {
			/* It moves to the cgroup's tap, so that its leaving is noticed too. */
			process->needs_attach |=
				!(process->reasons & BY_CGROUP) &&
				(process->reasons == BY_ALL || (cgroup->tap && process->tap != cgroup->tap));
			process->reasons |= BY_CGROUP;
			continue;
		}
		if (!fs_failed(fs_proc_stat(*pid, &stat)) && fs_selection_admits(*pid, &stat) &&
		    !will_be_announced(watch, &stat))
			FS_TRY(choose(watch, *pid, BY_CGROUP));
	}
	return NULL;
}

static const struct cgroup *find_cgroup_of(const struct fs_watch *watch, pid_t pid, bool must_be_selected)
{
	FS_MAP_EACH(const struct cgroup, cgroup, &watch->cgroups)
		if ((must_be_selected ? cgroup->selected : cgroup->tap != NULL) &&
		    fs_cgroup_has_member(&cgroup->members, pid))
			return cgroup;
	return NULL;
}

/* Where there is a tap, it or inotify tells of any arrival but that of a sleeper in a cgroup further down. */
static struct fs_error *update_cgroups(struct fs_watch *watch)
{
	bool is_due = watch->drained >= watch->next_census || watch->needs_thorough_survey;
	if (is_due)
		watch->next_census = watch->drained + CENSUS_INTERVAL;
	FS_MAP_EACH(struct cgroup, cgroup, &watch->cgroups) {
		if (cgroup->tap && !is_due && (!cgroup->selected || watch->cgroup_changes >= 0))
			continue;
		refresh_cgroup(watch, cgroup);
		if (cgroup->selected)
			FS_TRY(choose_members(watch, cgroup));
		else if (!cgroup->tap || cgroup->tap->references == 1)
			remove_cgroup(watch, cgroup);
	}
	return NULL;
}

static void check_process(struct fs_watch *watch, struct process *process)
{
	if (process->pidfd < 0 && !fs_process_is_alive(process))
		fs_process_mark_ended(watch, process);
	if (process->ended)
		return;
	if ((process->reasons & BY_CGROUP) && !find_cgroup_of(watch, process->pid, true) &&
	    fs_process_is_alive(process)) {
		process->reasons &= ~BY_CGROUP;
		process->needs_attach |= process->reasons == BY_ALL;
	}
	if (!process->reasons || fs_selection_is_inspector(process)) {
		fs_crashes_release(watch, process);
		fs_process_remove(watch, process);
	} else if (process->events_ended && watch->drained - process->events_ended > EXIT_TIME_MAX) {
		struct fs_proc_stat stat;
		process->events_ended = 0;
		process->needs_attach |= !fs_failed(fs_proc_stat(process->pid, &stat)) && !stat.exiting;
	}
}

/* With --all, a process that is watched already may still gain a reason to be traced. */
static struct fs_error *consider(struct fs_watch *watch, pid_t pid)
{
	struct fs_proc_stat stat;
	struct process *process = fs_process_get(watch, pid);
	if ((process && process->reasons != BY_ALL) || fs_failed(fs_proc_stat(pid, &stat)))
		return NULL;
	if (stat.kernel_thread)
		fs_survey_dismiss(&watch->survey, pid);
	if (!fs_selection_admits(pid, &stat) || (!process && will_be_announced(watch, &stat)))
		return NULL;
	const struct process *parent = fs_process_get(watch, stat.parent);
	unsigned reasons = parent && !parent->ended ? parent->reasons & (BY_PID | BY_MATCH) : 0;
	if (!reasons && fs_process_matches(&watch->settings->matches, pid, stat.name))
		reasons = BY_MATCH;
	if (!process)
		return reasons || watch->settings->all ? choose(watch, pid, reasons) : NULL;
	process->reasons |= reasons;
	process->needs_attach |= reasons != 0;
	return NULL;
}

/* PIDs wrap round, so a child may be listed before its parent: go on until nothing is new. */
static struct fs_error *survey_host(struct fs_watch *watch, bool thorough)
{
	FS_AUTO(array) fs_pids due = { 0 };
	FS_TRY(fs_survey_next(&watch->survey, thorough, &due));
	for (size_t known = SIZE_MAX; known != fs_map_count(&watch->processes);) {
		known = fs_map_count(&watch->processes);
		FS_ARRAY_EACH(pid, &due)
			FS_TRY(consider(watch, *pid));
	}
	return NULL;
}

/* A cgroup's events cost less than a process's, and see tasks that are shorter than a period. */
static const struct cgroup *claim_cgroup(struct fs_watch *watch, pid_t pid)
{
	char directory[PATH_MAX];
	FS_AUTO(array) fs_pids members = { 0 };
	if (!fs_cgroup_of(pid, directory) || fs_failed(fs_cgroup_members(directory, &members)))
		return NULL;
	FS_ARRAY_EACH(member, &members)
		if (!fs_process_get(watch, *member))
			return NULL;
	struct cgroup *cgroup = NULL;
	if (fs_failed(add_cgroup(watch, directory, &cgroup)))
		return NULL;
	refresh_cgroup(watch, cgroup);
	return cgroup->tap ? cgroup : NULL;
}

void fs_selection_sample_alone(struct fs_watch *watch, struct process *process, bool from_exec)
{
	fs_taps_assign(watch, &process->tap, watch->host_tap);
	if (watch->host_tap || !watch->rings[SAMPLES].all.count)
		return;
	struct fs_tap_target target = { FS_TAP_PROCESS, process->pid, .from_exec = from_exec,
					.copies_stack = fs_windows_are_missed(process) };
	struct fs_error *error = fs_taps_open(watch, SAMPLES, &target, &process->tap);
	if (process->tap)
		process->tap->reasons = process->reasons & ~BY_CGROUP;
	if (error && error->code != FS_GONE)
		fs_status_note(watch->sampling_problem, "sampling_failed", fs_take(error));
	fs_error_free(error);
}

/* The tap comes before the mappings are read, so that no change to them falls between. */
static void attach(struct fs_watch *watch, struct process *process)
{
	process->needs_attach = false;
	fs_crashes_follow(watch, process, false);
	const struct cgroup *cgroup = find_cgroup_of(watch, process->pid, false);
	if (!cgroup && watch->rings[SAMPLES].all.count && !watch->host_tap)
		cgroup = claim_cgroup(watch, process->pid);
	if (cgroup && !fs_windows_are_missed(process))
		fs_taps_assign(watch, &process->tap, cgroup->tap);
	else
		fs_selection_sample_alone(watch, process, false);
	/* A runtime's plan is in place before most first samples. */
	struct fs_error *error = fs_process_load(watch, process) ?: fs_process_refresh(watch, process);
	if (error && error->code != FS_GONE)
		fs_status_note(watch->sampling_problem, "process_unreadable", fs_take(error));
	fs_error_free(error);
}

static bool any_needs_attach(const struct fs_watch *watch)
{
	FS_MAP_EACH(const struct process, process, &watch->processes)
		if (process->needs_attach && !process->ended)
			return true;
	return false;
}

static struct fs_error *update(struct fs_watch *watch)
{
	FS_TRY(update_cgroups(watch));
	bool all_announce = true;
	FS_MAP_EACH(struct process, process, &watch->processes) {
		all_announce &= process->tap != NULL;
		check_process(watch, process);
	}
	if (watch->settings->matches.count || !all_announce || watch->needs_thorough_survey)
		FS_TRY(survey_host(watch, watch->needs_thorough_survey));
	watch->needs_thorough_survey = false;

	/* Each process that is attached may have started another just before. */
	for (int round = 0; round < ROUNDS_MAX && any_needs_attach(watch); round++) {
		FS_MAP_EACH(struct process, process, &watch->processes)
			if (process->needs_attach && !process->ended)
				attach(watch, process);
		fs_sampling_drain(watch);
		FS_TRY(survey_host(watch, true));
	}
	return NULL;
}

void fs_selection_update(struct fs_watch *watch)
{
	fs_log_failure(FS_LOG_WARNING, "selection_failed", update(watch));
}

struct fs_error *fs_selection_start(struct fs_watch *watch)
{
	watch->needs_thorough_survey = watch->settings->all;
	if (watch->settings->cgroups.count)
		watch->cgroup_changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (watch->cgroup_changes >= 0)
		FS_TRY(fs_watch_wake_on(watch, watch->cgroup_changes, WAKE_CGROUPS));
	for (size_t i = 0; i < watch->settings->cgroups.count; i++) {
		char directory[PATH_MAX];
		struct cgroup *cgroup = NULL;
		fs_cgroup_resolve(watch->settings->cgroups.items[i], directory);
		FS_TRY(add_cgroup(watch, directory, &cgroup));
		cgroup->selected = true;
	}
	return NULL;
}

void fs_selection_stop(struct fs_watch *watch)
{
	FS_MAP_EACH(struct cgroup, cgroup, &watch->cgroups)
		remove_cgroup(watch, cgroup);
	fs_survey_fini(&watch->survey);
	fs_cleanup_fd(&watch->cgroup_changes);
}
