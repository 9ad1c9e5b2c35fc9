#include <errno.h>
#include <fcntl.h>
#include <sys/pidfd.h>

#include "agent/watch/internal.h"

struct process *fs_process_get(const struct fs_watch *watch, pid_t pid)
{
	return fs_map_get(&watch->processes, &pid, sizeof pid);
}

bool fs_process_is_alive(const struct process *process)
{
	struct fs_proc_stat stat;
	return !process->ended && !fs_failed(fs_proc_stat(process->pid, &stat)) &&
	       stat.started == process->started && (!stat.exiting || stat.threads > 1);
}

struct fs_error *fs_process_add(struct fs_watch *watch, pid_t pid, unsigned reasons, int64_t born_by,
				struct process **ret)
{
	struct process *process = fs_process_get(watch, pid);
	if (process)
		fs_process_remove(watch, process);
	FS_NEED(process = fs_map_put(&watch->processes, &pid, sizeof pid, sizeof *process, NULL));
	*process = (struct process){ .pid = pid, .reasons = reasons, .pidfd = pidfd_open(pid, 0) };
	*ret = process;
	watch->next_census = 0;

	struct fs_proc_stat stat;
	if (fs_failed(fs_proc_stat(pid, &stat)) || stat.started > born_by) {
		fs_process_mark_ended(watch, process);
		return NULL;
	}
	process->started = stat.started;
	process->parent = stat.parent;
	process->ran_uncounted = stat.started > watch->opened;
	process->is_new = stat.started > watch->created;
	/* Without a pidfd, the selection's round notices the end. */
	if (process->pidfd >= 0 && fs_failed(fs_watch_wake_on(watch, process->pidfd, pid)))
		fs_cleanup_fd(&process->pidfd);
	return NULL;
}

void fs_process_mark_ended(struct fs_watch *watch, struct process *process)
{
	fs_cleanup_fd(&process->pidfd);
	watch->next_census = 0;
	watch->ended_count += !process->ended;
	process->ended = process->ended ?: fs_clock_boot();
}

void fs_process_name_tap(struct fs_watch *watch, struct process *process)
{
	if (process->tap && !process->tap->workload.service[0] && process->target.executable &&
	    !fs_failed(fs_process_refresh(watch, process)))
		process->tap->workload = process->workload;
}

void fs_process_forget_runtimes(struct process *process)
{
	fs_runtimes_fini(&process->runtimes);
	fs_live_space_close(&process->live);
}

void fs_process_remove(struct fs_watch *watch, struct process *process)
{
	fs_process_name_tap(watch, process);
	fs_polling_account(watch, process);
	fs_map_fini(&process->polled.threads);
	fs_taps_assign(watch, &process->tap, NULL);
	fs_exceptions_disarm(watch, process);
	fs_watch_chains_drop(watch, process);
	fs_windows_drop(watch, process);
	fs_stack_areas_fini(&process->stack_areas);
	watch->ended_count -= process->ended != 0;
	fs_cleanup_fd(&process->pidfd);
	fs_process_forget_runtimes(process);
	fs_target_fini(&process->target);
	fs_map_remove(&watch->processes, process);
}

void fs_processes_bury(struct fs_watch *watch)
{
	if (!watch->ended_count)
		return;
	FS_MAP_EACH(struct process, process, &watch->processes)
		if (process->ended && process->ended <= watch->drained && !process->subscription)
			fs_process_remove(watch, process);
}

void fs_process_read_placement(struct process *process)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd)
	int proc = process->ended ? -1
				  : open(fs_proc_path(path, fs_proc_live_thread(process->pid), ""),
					 O_PATH | O_DIRECTORY | O_CLOEXEC);
	process->lacks_variables = proc >= 0 && !fs_placement_update(proc, &process->placement);
	process->workload_generation = process->lacks_variables ? process->workload_generation : 0;
}

struct fs_error *fs_process_load(struct fs_watch *watch, struct process *process)
{
	process->stale = false;
	watch->has_unarmed = true;
	process->exec_phase = EXEC_DONE;
	process->known_since = fs_clock_boot();
	fs_process_forget_runtimes(process);
	fs_process_read_placement(process);
	struct fs_error *error = process->ended
					 ? fs_error_os(ESRCH, "read process %d", process->pid)
					 : fs_target_load(&process->target, watch->modules, process->pid);
	if (error)
		fs_target_fini(&process->target);
	return error;
}

struct fs_error *fs_process_refresh(struct fs_watch *watch, struct process *process)
{
	if (process->lacks_variables)
		fs_process_read_placement(process);
	if (process->workload_generation == process->target.generation + 1)
		return NULL;
	fs_live_space_open(&process->live, process->ended ? 0 : process->pid);
	process->live.space.lags = true;
	FS_TRY(fs_runtimes_update(&process->runtimes, fs_runtime_table, &process->target,
				  &process->live.space));
	fs_watch_chains_update(watch, process);
	process->needs_walks = process->runtimes.planner || fs_runtimes_finish_walks(&process->runtimes);
	struct fs_application application;
	fs_runtimes_describe(&process->runtimes, &process->target, &application);
	/* In the middle of an exec there is no program yet: the time is still the old one's. */
	if (application.name[0] || !process->workload.service[0])
		fs_workload_identify(&watch->settings->naming, &process->placement, &application,
				     &process->workload);
	process->workload_generation = process->target.generation + 1;
	return NULL;
}
