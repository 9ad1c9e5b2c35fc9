/* The end of a held process's standard error. */
#pragma once

#include "common/base/macros.h"

/* Zeroed, it is empty. */
struct fs_stderr_tail {
	bool is_socket;
	uint64_t offset; /* of `text` in its file */
	size_t size;
	char text[8 * FS_KIB];
};

/* `proc` is the directory /proc/TID. Only a regular file that the process may write to is read. */
void fs_stderr_tail_read(int proc, struct fs_stderr_tail *tail);
