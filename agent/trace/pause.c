#include "agent/trace/pause.h"

bool fs_pause_begin(struct fs_pause *pause, struct fs_tracees *tracees, pid_t pid, const fs_hold *hold)
{
	pause->pid = pid;
	fs_pause_renew(pause, FS_LEASE_DEFAULT);
	FS_ARRAY_EACH(thread, hold)
		if (!fs_pause_join(pause, tracees, thread->tid))
			return false;
	return true;
}

bool fs_pause_join(struct fs_pause *pause, struct fs_tracees *tracees, pid_t tid)
{
	return fs_array_reserve(&pause->threads, pause->threads.count + 1) &&
	       fs_tracees_pause(tracees, tid) && fs_array_push(&pause->threads, tid);
}

void fs_pause_renew(struct fs_pause *pause, int64_t lease)
{
	pause->expires = fs_clock_boot() + FS_MIN(FS_MAX(lease, 0), FS_LEASE_MAX);
}

int64_t fs_pause_deadline(const struct fs_pause *pause)
{
	return pause->pid ? pause->expires : FS_NEVER;
}

void fs_pause_end(struct fs_pause *pause, struct fs_tracees *tracees)
{
	FS_ARRAY_EACH(tid, &pause->threads)
		fs_tracees_unpause(tracees, *tid);
	fs_array_fini(&pause->threads);
	pause->pid = 0;
}
