#include "common/base/scratch.h"

#include "common/base/file.h"

struct fs_error *fs_scratch_open(const char *directory, int *ret_fd)
{
	int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (fd < 0)
		return fs_file_in_memory("", 0, ret_fd);
	*ret_fd = fd;
	return NULL;
}
