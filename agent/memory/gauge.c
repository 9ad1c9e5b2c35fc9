#include "agent/memory/gauge.h"

#include <signal.h>

static struct fs_error *unreadable(pid_t pid)
{
	return fs_error_new(FS_GONE, "process %d is between programs, or ends", pid);
}

/* The kernel may take a victim's memory away before it has ended, which would look like a recovery. */
static bool is_being_killed(const struct fs_buffer *status)
{
	uint64_t pending =
		fs_proc_status_field(status, "ShdPnd", 16) | fs_proc_status_field(status, "SigPnd", 16);
	return pending & UINT64_C(1) << (SIGKILL - 1);
}

static struct fs_error *read_parts(pid_t tid, Fs__MemoryParts *ret)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	FS_TRY(fs_proc_read(tid, "status", &status));
	if (!fs_proc_status_field(&status, "VmSize", 10) || is_being_killed(&status))
		return unreadable(tid);
	*ret = (Fs__MemoryParts)FS__MEMORY_PARTS__INIT;
	ret->anonymous = fs_proc_status_field(&status, "RssAnon", 10) * FS_KIB;
	ret->file = fs_proc_status_field(&status, "RssFile", 10) * FS_KIB;
	ret->shared = fs_proc_status_field(&status, "RssShmem", 10) * FS_KIB;
	ret->swap = fs_proc_status_field(&status, "VmSwap", 10) * FS_KIB;
	return NULL;
}

struct fs_error *fs_gauge_read(pid_t pid, int64_t started, const struct fs_gauge *before,
			       struct fs_gauge *ret)
{
	struct fs_proc_stat *stat = &ret->stat, after;
	FS_TRY(fs_proc_stat(pid, stat));
	if (stat->started != started)
		return unreadable(pid);
	pid_t tid = stat->exiting && stat->threads > 1 ? fs_proc_live_thread(pid) : pid;
	if (tid != pid)
		FS_TRY(fs_proc_stat(tid, stat));
	if (!stat->layout || stat->exiting || stat->signalled)
		return unreadable(pid);
	if (before && before->stat.layout == stat->layout && before->stat.faults == stat->faults &&
	    before->stat.resident_pages == stat->resident_pages) {
		ret->parts = before->parts;
		return NULL;
	}
	FS_TRY(read_parts(tid, &ret->parts));
	FS_TRY(fs_proc_stat(tid, &after));
	bool is_same = after.started == stat->started && after.layout == stat->layout && !after.signalled;
	return is_same ? NULL : unreadable(pid);
}
