#include "agent/capture/probe.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>

#include "agent/target/memory.h"
#include "common/base/clock.h"
#include "common/base/file.h"

enum {
	LINE_BYTES = 256
};

static const char *task_path(char path[static FS_PROC_PATH_MAX], pid_t tid, const char *file)
{
	snprintf(path, FS_PROC_PATH_MAX, "task/%d/%s", tid, file);
	return path;
}

/* One read, as these files are read for every thread, many times a second. */
static bool read_line(int proc, pid_t tid, const char *file, char line[static LINE_BYTES])
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd) int fd = openat(proc, task_path(path, tid, file), O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, line, LINE_BYTES - 1);
	line[FS_MAX(size, 0)] = '\0';
	return size > 0;
}

static bool read_status(int proc, pid_t tid, struct fs_buffer *out)
{
	char path[FS_PROC_PATH_MAX];
	return !fs_failed(fs_file_read(proc, task_path(path, tid, "status"), FS_MIB, out));
}

bool fs_probe_stat(int proc, pid_t tid, struct fs_proc_stat *ret)
{
	char path[FS_PROC_PATH_MAX];
	return !fs_failed(fs_proc_stat_at(proc, task_path(path, tid, "stat"), ret));
}

/* For a kernel that keeps no scheduler statistics. */
static bool read_coarse_clock(int proc, pid_t tid, struct fs_thread_clock *ret)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	struct fs_proc_stat stat;
	if (!read_status(proc, tid, &status) || !fs_probe_stat(proc, tid, &stat))
		return false;
	ret->cpu = stat.user_time + stat.kernel_time;
	ret->turns = fs_proc_status_field(&status, "voluntary_ctxt_switches", 10) +
		     fs_proc_status_field(&status, "nonvoluntary_ctxt_switches", 10) + (ret->cpu > 0);
	return true;
}

bool fs_probe_clock(int proc, pid_t tid, struct fs_thread_clock *ret)
{
	char line[LINE_BYTES], *rest = line;
	read_line(proc, tid, "schedstat", line);
	ret->cpu = strtoll(rest, &rest, 10);
	strtoull(rest, &rest, 10); /* how long it has waited for a CPU */
	ret->turns = strtoull(rest, &rest, 10);
	return ret->turns || read_coarse_clock(proc, tid, ret);
}

bool fs_probe_rest(int proc, pid_t tid, struct fs_thread_rest *ret)
{
	/* "running", or "-1 SP IP", or the call's number, its arguments, SP and IP. */
	char line[LINE_BYTES], *rest = line;
	if (!read_line(proc, tid, "syscall", line))
		return false;
	*ret = (struct fs_thread_rest){ .call.number = strtol(rest, &rest, 10) };
	for (size_t i = 0; ret->call.number >= 0 && i < FS_SYSTEM_CALL_ARGUMENTS; i++)
		ret->call.arguments[i] = strtoull(rest, &rest, 16);
	ret->sp = strtoull(rest, &rest, 16);
	ret->ip = strtoull(rest, &rest, 16);
	return rest != line;
}

bool fs_probe_has_rested(int proc, pid_t tid, const struct fs_thread_clock *clock)
{
	/* The coarse clock counts a turn only at its end. */
	struct fs_thread_rest rest;
	struct fs_thread_clock now;
	return fs_probe_rest(proc, tid, &rest) && fs_probe_clock(proc, tid, &now) &&
	       now.turns == clock->turns;
}

pid_t fs_probe_inner_tid(int proc, pid_t tid)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	return read_status(proc, tid, &status) ? (pid_t)fs_proc_status_field(&status, "NSpid", 10) ?: tid : 0;
}

int64_t fs_probe_process_cpu(pid_t pid)
{
	clockid_t clock;
	struct timespec time;
	return clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0
		       ? time.tv_sec * FS_SECOND + time.tv_nsec
		       : 0;
}

uint64_t fs_probe_auxiliary(int proc, uint64_t type, bool *ret_is_32_bit)
{
	FS_AUTO(buffer) struct fs_buffer vector = { 0 };
	fs_error_free(fs_file_read(proc, "auxv", FS_MIB, &vector));
	struct fs_memory entries = { .stack = { 0, vector.data, vector.size } };
	/* Types are small. Read as one of 64 bits, a pair of 32-bit words is not. */
	bool is_32_bit = fs_memory_word(&entries, 0, sizeof(uint64_t)) > UINT32_MAX;
	if (ret_is_32_bit)
		*ret_is_32_bit = is_32_bit;
	size_t word = is_32_bit ? sizeof(uint32_t) : sizeof(uint64_t);
	for (size_t at = 0; at < vector.size; at += 2 * word)
		if (fs_memory_word(&entries, at, word) == type)
			return fs_memory_word(&entries, at + word, word);
	return 0;
}

bool fs_probe_memory_is_live(int memory)
{
	/* Where nothing is mapped, a read fails. Once the memory has gone, it reads nothing. */
	char byte;
	ssize_t count = pread(memory, &byte, 1, 0);
	return count > 0 || (count < 0 && errno == EIO);
}

/* The kernel knows of a list inside the thread's control block, whose first and third words point to itself.
 */
uint64_t fs_probe_thread_pointer(int memory, pid_t tid)
{
	uint64_t list = 0, before[128];
	size_t size = 0;
	if (syscall(SYS_get_robust_list, tid, &list, &size) < 0 || !list ||
	    !fs_read_at(memory, before, sizeof before, list - sizeof before))
		return 0;
	for (size_t i = 0; i + 2 < FS_COUNT(before); i++) {
		uint64_t address = list - sizeof before + i * sizeof *before;
		if (before[i] == address && before[i + 2] == address)
			return address;
	}
	return 0;
}

uint64_t fs_probe_entry(pid_t pid)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd) int proc = open(fs_proc_path(path, pid, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fs_probe_auxiliary(proc, AT_ENTRY, NULL);
}
