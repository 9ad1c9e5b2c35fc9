/* Writes the ELF core of a paused process, as the kernel would with its default coredump_filter. */
#pragma once

#include <signal.h>

#include "agent/target/memory.h"
#include "common/base/error.h"

struct fs_dump_source {
	pid_t pid;
	siginfo_t signal;	  /* all zero if there is none */
	struct fs_region regsets; /* see regsets.h; the offending thread's come first */
	/* Called often. Its error ends the dump. */
	struct fs_error *(*keep_going)(void *context);
	void *context;
};

/* `fd` is an empty regular file. Pages that are zero, or that were never touched, become holes. */
FS_MUST_CHECK struct fs_error *fs_dump_write(const struct fs_dump_source *source, int fd);
