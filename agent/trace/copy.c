#include "agent/trace/copy.h"

#include <fcntl.h>
#include <sys/ptrace.h>

int fs_copy_open_proc(pid_t tid)
{
	char path[FS_PROC_PATH_MAX];
	return open(fs_proc_path(path, tid, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

struct fs_capture_thread fs_copy_thread(const struct fs_held_thread *stopped, bool crashed)
{
	struct fs_capture_thread thread = { .tid = stopped->tid, .crashed = crashed };
	memcpy(thread.name, stopped->stat.name, sizeof thread.name);
	thread.has_registers =
		stopped->stop && ptrace(PTRACE_GETREGS, stopped->tid, 0, &thread.registers) == 0;
	return thread;
}

struct fs_error *fs_copy_threads(struct fs_held_process *held, const fs_hold *hold, pid_t offender)
{
	FS_ARRAY_EACH(thread, hold)
		if (thread->tid == offender)
			FS_NEED(fs_array_push(&held->threads, fs_copy_thread(thread, true)));
	FS_ARRAY_EACH(thread, hold)
		if (thread->tid != offender)
			FS_NEED(fs_array_push(&held->threads, fs_copy_thread(thread, false)));
	return held->threads.count
		       ? NULL
		       : fs_error_new(FS_GONE, "process %d has no thread left", held->process.pid);
}
