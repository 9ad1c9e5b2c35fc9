/* A process's files, by the paths that it knows them by. */
#pragma once

#include "common/base/macros.h"

/* Of a file that a process writes about itself, under its own PID, in a folder where anyone may write. */
enum fs_own_file {
	FS_OWN_FILE_ABSENT,
	FS_OWN_FILE_FOUND,
	FS_OWN_FILE_FOREIGN, /* a link, no regular file, or the property of a third user */
	FS_OWN_FILE_STALE,   /* last written before the process started */
};

/*
 * `proc` and `root` are the process's directory in /proc and its root. A '#' in `pattern` stands for its PID
 * in its own namespace. Only with FS_OWN_FILE_FOUND is *ret_fd set, and the caller's. Never blocks on a FIFO.
 */
enum fs_own_file fs_own_file_open(int proc, int root, const char *pattern, int *ret_fd);
/* As fs_open_regular. A path starts at the root, unless it begins with "./": then in the working directory.
 */
int fs_process_file_open(int proc, int root, const char *path);
