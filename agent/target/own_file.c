#include "agent/target/own_file.h"

#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/procfs.h"
#include "common/base/text.h"
#include "common/elf/file.h"

/* A file's times come from a clock that is a tick behind. */
#define CLOCK_SLACK (20 * FS_MILLISECOND)

/* Root's too, as the process may have opened it before it gave up its privileges. */
static enum fs_own_file judge(const struct stat *file, uint64_t user, int64_t started)
{
	if (!S_ISREG(file->st_mode) || file->st_nlink > 1 || (file->st_uid != user && file->st_uid != 0))
		return FS_OWN_FILE_FOREIGN;
	int64_t since = fs_clock_wall() - (fs_clock_boot() - started) - CLOCK_SLACK;
	int order = FS_COMPARE(file->st_mtim.tv_sec, since / FS_SECOND)
			    ?: FS_COMPARE(file->st_mtim.tv_nsec, since % FS_SECOND);
	return order < 0 ? FS_OWN_FILE_STALE : FS_OWN_FILE_FOUND;
}

enum fs_own_file fs_own_file_open(int proc, int root, const char *pattern, int *ret_fd)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	const char *mark = strchr(pattern, '#');
	if (!mark || root < 0 || fs_failed(fs_file_read(proc, "status", FS_MIB, &status)))
		return FS_OWN_FILE_ABSENT;
	char path[PATH_MAX];
	uint64_t pid =
		fs_proc_status_field(&status, "NStgid", 10) ?: fs_proc_status_field(&status, "Tgid", 10);
	snprintf(path, sizeof path, "%.*s%u%s", (int)(mark - pattern), pattern, (unsigned)pid, mark + 1);

	struct open_how how = { .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	FS_AUTO(fd) int handle = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
	struct stat file;
	struct fs_proc_stat process;
	if (handle < 0 || fstat(handle, &file) < 0 || fs_failed(fs_proc_stat_at(proc, "stat", &process)))
		return FS_OWN_FILE_ABSENT;
	enum fs_own_file verdict = judge(&file, fs_proc_status_field(&status, "Uid", 10), process.started);
	if (verdict != FS_OWN_FILE_FOUND)
		return verdict;
	/* Files of /proc and /sys call themselves regular, and have no size. */
	snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
	int fd = file.st_size ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	if (fd < 0)
		return FS_OWN_FILE_ABSENT;
	*ret_fd = fd;
	return FS_OWN_FILE_FOUND;
}

int fs_process_file_open(int proc, int root, const char *path)
{
	if (!fs_starts_with(path, "./"))
		return root < 0 ? -1 : fs_open_regular(root, path);
	FS_AUTO(fd) int directory = openat(proc, "cwd", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return directory < 0 ? -1 : fs_open_regular(directory, path);
}
