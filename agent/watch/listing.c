#include "agent/watch/internal.h"

static struct fs_error *describe(struct fs_watch *watch, struct process *process, struct fs_arena *arena,
				 Fs__WatchedProcess **ret)
{
	if (process->target.executable)
		FS_TRY(fs_process_refresh(watch, process));
	FS_NEED(FS_MESSAGE_NEW(arena, *ret, watched_process));
	(*ret)->pid = (uint32_t)process->pid;
	(*ret)->started_ns = process->started;
	(*ret)->program = process->target.program;
	return fs_workload_encode(arena, &watch->settings->naming, &process->workload, &(*ret)->workload);
}

struct fs_error *fs_watch_list(void *context, struct fs_arena *arena, Fs__ProcessList *out)
{
	struct fs_watch *watch = context;
	FS_NEED(FS_ARENA_NEW(arena, out->processes, fs_map_count(&watch->processes)));
	FS_MAP_EACH(struct process, process, &watch->processes)
		if (!process->ended && !fs_selection_is_inspector(process))
			FS_TRY(describe(watch, process, arena, &out->processes[out->n_processes++]));
	return NULL;
}
