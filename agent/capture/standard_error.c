#include "agent/capture/standard_error.h"

#include <stdio.h>

#include "common/base/file.h"
#include "common/base/procfs.h"
#include "common/elf/file.h"

void fs_stderr_tail_read(int proc, struct fs_stderr_tail *tail)
{
	/* The descriptor first: a process that shares the table could swap it, and then the inode differs. */
	FS_AUTO(fd) int handle = openat(proc, "fd/2", O_PATH | O_CLOEXEC);
	FS_AUTO(buffer) struct fs_buffer info = { 0 };
	struct stat status;
	if (handle < 0 || fstat(handle, &status) < 0 ||
	    fs_failed(fs_file_read(proc, "fdinfo/2", FS_MIB, &info)))
		return;
	tail->is_socket = S_ISSOCK(status.st_mode);
	/* Anyone can hold an O_PATH descriptor of a secret file. */
	uint64_t inode = fs_proc_status_field(&info, "ino", 10);
	if ((fs_proc_status_field(&info, "flags", 8) & O_ACCMODE) == O_RDONLY ||
	    (inode && inode != status.st_ino))
		return;
	char path[FS_PROC_PATH_MAX];
	snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
	FS_AUTO(fd) int file = fs_open_regular(AT_FDCWD, path);
	/* In a log that others append to, the position is the end of this process's last write. */
	uint64_t position = strtoull(fs_buffer_text(&info) + strcspn(fs_buffer_text(&info), "\t"), NULL, 10);
	uint64_t end = FS_MIN(position, (uint64_t)status.st_size);
	size_t size = FS_MIN(end, sizeof tail->text);
	tail->offset = end - size;
	tail->size = file >= 0 && fs_read_at(file, tail->text, size, tail->offset) ? size : 0;
}
