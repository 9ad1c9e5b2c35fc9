/*
 * A capture: all that the tracer copies while it holds a dying process, so that it can let go before anything
 * is unwound. It is a file in memory, a list of sections, and never reaches a disk or the network.
 */
#pragma once

#include <limits.h>
#include <sys/user.h>

#include "common/base/procfs.h"

enum fs_capture_kind {
	FS_CAPTURE_PROCESS, /* struct fs_capture_process; comes first */
	FS_CAPTURE_MAPS,    /* the text of /proc/PID/maps */
	FS_CAPTURE_CGROUP,  /* the text of /proc/PID/cgroup */
	FS_CAPTURE_THREAD,  /* struct fs_capture_thread; the offending thread comes first */
	FS_CAPTURE_MEMORY,  /* the bytes at `address` */
	FS_CAPTURE_ROOT,    /* empty: the next descriptor is the process's root directory */
	FS_CAPTURE_FILE,    /* empty: the next descriptor is the file that is mapped at `address` */
};

/* Followed by `size` bytes. */
struct fs_capture_section {
	uint64_t kind, address, size;
};

struct fs_capture_signal {
	int number, code;
	bool has_fault_address;
	uint64_t fault_address;
};

/* A fault that went to a handler of the program's. */
struct fs_capture_fault {
	struct fs_capture_signal signal; /* its number is 0 if there was none */
	struct user_regs_struct registers;
};

struct fs_capture_process {
	pid_t pid;
	int64_t started, died; /* on the boot clock */
	struct fs_capture_signal signal;
	bool sent_from_outside;
	struct fs_capture_fault last_fault; /* the offending thread's: the death may be its handler's doing */
	char executable[PATH_MAX];
};

struct fs_capture_thread {
	pid_t tid;
	char name[FS_COMM_MAX];
	bool crashed;
	bool has_registers; /* false if it did not stop in time */
	struct user_regs_struct registers;
};
