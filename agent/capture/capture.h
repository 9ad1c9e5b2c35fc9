/*
 * A capture: all that the tracer or the core handler copies while a dying process is held, so that it can go
 * before anything is unwound. It is a file in memory, a list of sections, and never reaches a disk or the
 * network.
 */
#pragma once

#include <limits.h>
#include <sys/user.h>

#include "agent/capture/system_call.h"
#include "agent/runtime/runtime.h"
#include "common/base/procfs.h"

enum fs_capture_kind {
	FS_CAPTURE_PROCESS,	 /* struct fs_capture_process; comes last */
	FS_CAPTURE_MAPS,	 /* the text of /proc/PID/maps */
	FS_CAPTURE_CGROUP,	 /* the text of /proc/PID/cgroup */
	FS_CAPTURE_THREAD,	 /* struct fs_capture_thread; the offending thread comes first */
	FS_CAPTURE_MEMORY,	 /* the bytes at `address` */
	FS_CAPTURE_ROOT,	 /* empty: the next descriptor is the process's root directory */
	FS_CAPTURE_FILE,	 /* empty: the next descriptor is the file whose key is `address` */
	FS_CAPTURE_COMMAND_LINE, /* the start of /proc/PID/cmdline, if a plug-in wants it */
	FS_CAPTURE_STDERR,	 /* the last bytes of standard error, from the offset `address` of its file */
	FS_CAPTURE_PLACEMENT,	 /* struct fs_placement: a container's record may not outlast the process */
};

static inline uint64_t fs_capture_file_key(const struct fs_proc_mapping *mapping)
{
	return fs_fold_mix(mapping->device, mapping->inode);
}

static inline uint64_t fs_capture_path_key(const char *path)
{
	struct fs_hash hash = fs_hash_bytes(path, strlen(path));
	return fs_hash_short(&hash);
}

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

/* How far the kernel trusts the process's own user with its memory. */
enum fs_secrecy {
	FS_ORDINARY,
	FS_PROTECTED, /* it changed its credentials, or forbade dumps */
	FS_SET_UID,   /* it gained privileges at its exec */
};

struct fs_capture_process {
	/* From whoever holds the process. */
	pid_t pid;
	bool by_core_handler;
	struct fs_capture_signal signal;
	struct fs_exit_mark exit;
	bool sent_from_outside, out_of_memory;
	bool lacks_threads;		    /* the others ran on, and were not copied */
	struct fs_capture_fault last_fault; /* the offending thread's, if a tracer saw one */
	uint64_t blocked_signals;	    /* the offending thread's; bit N-1 for signal N */
	/* The writer fills what is left empty. */
	pid_t inner_tid;       /* the offending thread's, in its own PID namespace */
	uint64_t death_id;     /* as in crash.proto */
	int64_t started, died; /* on the boot clock */
	enum fs_secrecy secrecy;
	bool stderr_is_socket;
	struct fs_last_words last_words;
	char executable[PATH_MAX];
};

struct fs_capture_thread {
	pid_t tid;
	char name[FS_COMM_MAX];
	bool crashed;
	bool has_registers; /* false if it did not stop in time */
	bool never_stopped; /* it was read in its sleep, which tells only some of them */
	struct user_regs_struct registers;
};

static inline struct fs_registers fs_capture_registers(const struct fs_capture_thread *thread)
{
	struct fs_registers registers = fs_registers_from_ptrace(&thread->registers);
	if (thread->never_stopped)
		registers.known &= fs_system_call_known_registers(&thread->registers);
	return registers;
}
