/*
 * Preloaded by record.py into an agent. A capture never reaches a disk, so this copies it to $RECORD_TO when
 * the reporter maps it.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	char link[32], name[64] = "";
	const char *path = getenv("RECORD_TO");
	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	if (path && fd >= 0 && readlink(link, name, sizeof name - 1) > 0 && strstr(name, "/memfd:") &&
	    strstr(name, "capture")) {
		int copy = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
		if (sendfile(copy, fd, &(off_t){ 0 }, len) < 0)
			perror(path);
		close(copy);
	}
	return (void *)syscall(SYS_mmap, addr, len, prot, flags, fd, offset);
}
