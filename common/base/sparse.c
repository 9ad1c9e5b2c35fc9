#include "common/base/sparse.h"

#include <errno.h>
#include <sys/statvfs.h>

#include "common/base/file.h"

#define PAGE (4 * FS_KIB)
#define SPARE_BYTES (256 * FS_MIB)

static bool is_zero(const uint8_t *data, size_t size)
{
	return !data[0] && memcmp(data, data + 1, size - 1) == 0;
}

static struct fs_error *write_run(int fd, const uint8_t *data, size_t size, uint64_t offset)
{
	struct statvfs room;
	if (fstatvfs(fd, &room) == 0 && room.f_blocks &&
	    room.f_bavail < FS_MIN(SPARE_BYTES / room.f_frsize, room.f_blocks / 10) + size / room.f_frsize)
		return fs_error_new(FS_LIMIT, "the file system is nearly full");
	if (lseek(fd, (off_t)offset, SEEK_SET) < 0)
		return fs_error_os(errno, "seek");
	return fs_write_all(fd, data, size);
}

struct fs_error *fs_sparse_write(int fd, const uint8_t *data, size_t size, uint64_t offset)
{
	for (size_t at = 0; at < size; at += PAGE) {
		size_t from = at;
		while (at < size && !is_zero(data + at, FS_MIN(PAGE, size - at)))
			at += PAGE;
		if (at > from)
			FS_TRY(write_run(fd, data + from, FS_MIN(at, size) - from, offset + from));
	}
	return NULL;
}
