#include "agent/trace/dumpers.h"

#include <sys/ptrace.h>

#include "agent/runtime/runtimes.h"
#include "agent/trace/hold.h"

static bool is_dumper(pid_t child, bool has_run_program)
{
	for (const struct fs_runtime_ops *const *runtime = fs_runtime_table; *runtime; runtime++)
		if ((*runtime)->is_dumper && (*runtime)->is_dumper(child, has_run_program))
			return true;
	return false;
}

bool fs_dumpers_on_stop(struct fs_dumpers *dumpers, pid_t tid, int stop)
{
	bool is_exec = stop >> 8 == PTRACE_EVENT_EXEC;
	unsigned long forked = 0;
	if (!is_exec && (stop >> 8 != PTRACE_EVENT_FORK || ptrace(PTRACE_GETEVENTMSG, tid, 0, &forked) < 0))
		return false;
	pid_t child = is_exec ? tid : (pid_t)forked;
	struct fs_proc_stat stat;
	if (!is_dumper(child, is_exec) || fs_failed(fs_proc_stat(child, &stat)) ||
	    !fs_hold_is_ours(fs_proc_live_thread(stat.parent)) || stat.parent == getpid())
		return false;
	pid_t *parent = fs_map_put(&dumpers->parents, &child, sizeof child, sizeof *parent, NULL);
	if (!parent)
		return false;
	*parent = stat.parent;
	/* A forked child may be under way. It is resumed with the other stops. */
	FS_AUTO(array) fs_hold hold = { 0 };
	fs_error_free(fs_hold_stop(child, &hold));
	fs_hold_release(stat.parent);
	return !is_exec;
}

void fs_dumpers_on_exit(struct fs_dumpers *dumpers, struct fs_tracees *tracees, pid_t tid)
{
	pid_t *parent = fs_map_get(&dumpers->parents, &tid, sizeof tid), other = 0;
	struct fs_proc_stat stat;
	if (!parent)
		return;
	if (!fs_failed(fs_proc_stat(tid, &stat)) && stat.parent == *parent) {
		fs_hold_attach(*parent, &other);
		fs_tracees_add_process(tracees, *parent);
	}
	fs_map_remove(&dumpers->parents, parent);
}

void fs_dumpers_on_release(struct fs_dumpers *dumpers, pid_t pid)
{
	FS_MAP_EACH(pid_t, parent, &dumpers->parents)
		if (*parent == pid)
			fs_map_remove(&dumpers->parents, parent);
}
