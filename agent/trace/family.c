#include "agent/trace/family.h"

#include <errno.h>

#include "agent/trace/hold.h"
#include "agent/trace/throws.h"
#include "common/base/watchdog.h"

struct fs_relative_thread *fs_family_thread(const struct fs_family *family, pid_t tid)
{
	return fs_map_get(&family->threads, &tid, sizeof tid);
}

static struct fs_relative *get_process(const struct fs_family *family, pid_t pid)
{
	return fs_map_get(&family->processes, &pid, sizeof pid);
}

static void forget_program(struct fs_relative *process)
{
	fs_throws_forget(process);
	fs_runtimes_fini(&process->runtimes);
	fs_live_space_close(&process->live);
	fs_target_fini(&process->target);
}

static void drop_if_empty(struct fs_family *family, struct fs_relative *process)
{
	if (process->thread_count)
		return;
	forget_program(process);
	fs_map_remove(&family->processes, process);
}

/* NULL when memory runs out. */
static struct fs_relative_thread *add_thread(struct fs_family *family, pid_t pid, pid_t tid)
{
	struct fs_relative *process = fs_map_put(&family->processes, &pid, sizeof pid, sizeof *process, NULL);
	if (!process)
		return NULL;
	process->pid = pid;
	struct fs_relative_thread *thread =
		fs_map_put(&family->threads, &tid, sizeof tid, sizeof *thread, NULL);
	if (thread && !thread->process) {
		*thread = (struct fs_relative_thread){ .tid = tid, .process = process };
		process->thread_count++;
	}
	drop_if_empty(family, process);
	return thread;
}

int fs_family_found(struct fs_family *family, pid_t pid)
{
	FS_AUTO(array) fs_pids threads = { 0 };
	fs_error_free(fs_proc_list(pid, &threads));
	FS_ARRAY_EACH(tid, &threads)
		if (fs_hold_is_ours(*tid) && !add_thread(family, pid, *tid))
			return ENOMEM;
	struct fs_relative *process = get_process(family, pid);
	if (!process)
		return ESRCH;
	fs_throws_survey(family, process);
	return 0;
}

void fs_family_on_birth(struct fs_family *family, pid_t tid, pid_t creator)
{
	const struct fs_relative_thread *maker = fs_family_thread(family, creator);
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	/* It may have come and gone before its creator's stop was seen. */
	if ((creator && !maker) || !fs_map_count(&family->threads) || fs_family_thread(family, tid) ||
	    !fs_hold_is_ours(tid) || fs_failed(fs_proc_read(tid, "status", &status)))
		return;
	pid_t pid = (pid_t)fs_proc_status_field(&status, "Tgid", 10);
	const struct fs_relative *origin =
		maker ? maker->process
		      : get_process(family,
				    pid != tid ? pid : (pid_t)fs_proc_status_field(&status, "PPid", 10));
	struct fs_relative_thread *thread = origin ? add_thread(family, pid, tid) : NULL;
	if (thread)
		fs_throws_inherit(family, thread, origin, &status);
}

bool fs_family_drop_thread(struct fs_family *family, struct fs_relative_thread *thread)
{
	struct fs_relative *process = thread->process;
	fs_watchdog_feed();
	fs_throws_disarm(family, thread);
	fs_map_remove(&family->threads, thread);
	bool was_last = !--process->thread_count;
	drop_if_empty(family, process);
	return was_last;
}

bool fs_family_drop_process(struct fs_family *family, pid_t pid)
{
	if (!get_process(family, pid))
		return false;
	FS_MAP_EACH(struct fs_relative_thread, thread, &family->threads)
		if (thread->process->pid == pid)
			fs_family_drop_thread(family, thread);
	return true;
}

/* Whichever thread made the call is now the first, and the only one. */
void fs_family_on_exec(struct fs_family *family, pid_t pid)
{
	struct fs_relative_thread *thread =
		fs_family_drop_process(family, pid) ? add_thread(family, pid, pid) : NULL;
	if (thread)
		fs_throws_on_exec(family, thread);
}

void fs_family_clear(struct fs_family *family)
{
	FS_MAP_EACH(struct fs_relative_thread, thread, &family->threads)
		fs_family_drop_thread(family, thread);
}

bool fs_family_load(const struct fs_family *family, struct fs_relative *process)
{
	fs_watchdog_feed();
	fs_live_space_open(&process->live, process->pid);
	return !fs_failed(fs_target_load(&process->target, family->modules, process->pid)) &&
	       !fs_failed(fs_runtimes_update(&process->runtimes, fs_runtime_table, &process->target,
					     &process->live.space));
}
