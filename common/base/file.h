/* Whole files and directories. A relative path starts at `dir`, a descriptor or AT_FDCWD. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"

/* Replaces the content of `out`. FS_GONE: no such file. FS_LIMIT: longer than `max` bytes. */
FS_MUST_CHECK struct fs_error *fs_file_read(int dir, const char *path, size_t max, struct fs_buffer *out);
/* As fs_file_read, for an open file, from its present position. */
FS_MUST_CHECK struct fs_error *fs_file_read_all(int fd, size_t max, struct fs_buffer *out);
/* As fs_file_read, for text that people edit: gives UTF-8 with LF line ends and no byte-order mark. */
FS_MUST_CHECK struct fs_error *fs_file_read_text(const char *path, size_t max, struct fs_buffer *out);
/* Whether all `size` bytes were there. */
bool fs_read_at(int fd, void *out, size_t size, uint64_t offset);
FS_MUST_CHECK struct fs_error *fs_write_all(int fd, const void *data, size_t size);
/* To standard output. If its reader has gone, the process ends by SIGPIPE, even where that was ignored. */
FS_MUST_CHECK struct fs_error *fs_write_output(const void *data, size_t size);

/* A file without a name that holds `data`, and is open at its start. */
FS_MUST_CHECK struct fs_error *fs_file_in_memory(const void *data, size_t size, int *ret_fd);

#define FS_FILE_TEMPORARY_SUFFIX ".tmp"

/*
 * Writes `name`, mode 0600, in the directory `dir`, so that it appears whole or not at all. If `durable`,
 * it is on disk on return.
 */
FS_MUST_CHECK struct fs_error *fs_file_replace(int dir, const char *name, const void *data, size_t size,
					       bool durable);
/* Opens a directory, creating it (mode 0700) and its parents. FS_DENIED: root found a stranger's in /tmp. */
FS_MUST_CHECK struct fs_error *fs_dir_open(const char *path, int *ret_fd);
/* As fs_dir_open, and holds a lock for as long as *ret_fd is open. FS_UNAVAILABLE: another process has it. */
FS_MUST_CHECK struct fs_error *fs_dir_claim(const char *path, int *ret_fd);
/* Lists the directory `path`; NULL with errno set on failure. */
DIR *fs_dir_list(int dir, const char *path);
/* /var/lib/fleetstack/NAME for root, else under the user's XDG state directory. NULL when memory runs out. */
const char *fs_default_state_dir(struct fs_arena *arena, const char *name);
/* Raises the soft limit on open files to the hard one. */
void fs_raise_file_limit(void);
