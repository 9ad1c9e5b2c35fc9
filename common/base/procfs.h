/* What /proc says of a process or thread. FS_GONE from any call means that it has ended. */
#pragma once

#include <sys/types.h>

#include "common/base/array.h"
#include "common/base/buffer.h"

enum {
	FS_COMM_MAX = 64,
	FS_COMM_LENGTH = 15, /* what the kernel keeps of a program's name */
	FS_PROC_PATH_MAX = 96
};

typedef FS_ARRAY(pid_t) fs_pids;

struct fs_proc_stat {
	char name[FS_COMM_MAX]; /* any bytes that the process chose */
	pid_t parent;
	bool exiting;	      /* this thread is a zombie or on its way there */
	bool uninterruptible; /* in state D */
	bool running;	      /* or waiting for a CPU */
	bool stopped;	      /* by job control or a tracer */
	bool signalled;	      /* a fatal signal is ending this thread */
	bool dumped_core;     /* this thread took the signal that ends the process with a core dump */
	bool kernel_thread;
	unsigned threads;
	int64_t started; /* on the boot clock, rounded down to a tick; tells a reused PID apart */
	int64_t user_time, kernel_time; /* in whole ticks */
	int exit_status;		/* of a zombie, as wait gives it */
	uint64_t faults, resident_pages;
	/* Stands for where the program and its stack lie, so most execs change it. 0 without a program. */
	uint64_t layout;
};

/* Writes "/proc/PID/FILE" and returns `path`. */
const char *fs_proc_path(char path[static FS_PROC_PATH_MAX], pid_t pid, const char *file);
FS_MUST_CHECK struct fs_error *fs_proc_read(pid_t pid, const char *file, struct fs_buffer *out);
FS_MUST_CHECK struct fs_error *fs_proc_stat(pid_t pid, struct fs_proc_stat *ret);
/* As fs_proc_stat, for the stat file at `path` under the directory `dir`. */
FS_MUST_CHECK struct fs_error *fs_proc_stat_at(int dir, const char *path, struct fs_proc_stat *ret);
/* The last number on a line of /proc/PID/status other than the first, or 0 if there is no such line. */
uint64_t fs_proc_status_field(const struct fs_buffer *status, const char *key, int base);
/* Replaces `out` with the threads of `pid`, or with every process if `pid` is 0. */
FS_MUST_CHECK struct fs_error *fs_proc_list(pid_t pid, fs_pids *out);
/* A thread through which the process's memory and files can be read: the first may have exited. */
pid_t fs_proc_live_thread(pid_t pid);
/* The path of the running program, into `path`; "" if it cannot be read. */
void fs_proc_executable(pid_t pid, char *path, size_t size);
/* As fs_proc_executable, for the link at `link` under the directory `dir`. */
void fs_proc_executable_at(int dir, const char *link, char *path, size_t size);
/*
 * Whether the kernel keeps the process's memory from its own user, as it does once the process has changed
 * its credentials. It cannot be told of a process of root's. `proc` is its directory.
 */
bool fs_proc_is_protected(int proc);
/* An entry of what the kernel told the program at its exec, such as AT_SECURE; 0 if it has none. */
uint64_t fs_proc_auxv_entry(const struct fs_buffer *auxv, uint64_t type);
/* Removes the " (deleted)" that the kernel puts behind the path of an unlinked file. */
void fs_proc_trim_deleted(char *path);

/* One line of /proc/PID/maps. */
struct fs_proc_mapping {
	uint64_t start, end, offset;
	uint64_t device, inode; /* inode is 0 where no file is mapped */
	bool readable, writable, executable;
	const char *path; /* or a name such as "[stack]", or "" */
};

typedef FS_ARRAY(struct fs_proc_mapping) fs_proc_mappings;

/* Writes the path under /proc at which the mapped file can be opened, and returns `path`. */
const char *fs_proc_mapped_file(char path[static FS_PROC_PATH_MAX], pid_t pid,
				const struct fs_proc_mapping *mapping);
/* As fs_proc_mapped_file, relative to the process's own directory. */
const char *fs_proc_mapped_name(char name[static FS_PROC_PATH_MAX], const struct fs_proc_mapping *mapping);
/* Of `count` mappings in order, the one that holds `address` if it is writable; else NULL. */
const struct fs_proc_mapping *fs_proc_writable_mapping(const struct fs_proc_mapping *mappings, size_t count,
						       uint64_t address);
/* Parses the next line of `*rest`, changing the text in place. False at the end. */
bool fs_proc_next_mapping(char **rest, struct fs_proc_mapping *ret);
