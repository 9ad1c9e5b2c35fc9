/* What /proc tells of a thread without stopping it. `proc` is its process's directory. */
#pragma once

#include "agent/capture/system_call.h"
#include "common/base/procfs.h"

struct fs_thread_clock {
	int64_t cpu;	/* in all; that of a thread on a CPU lags by up to a tick */
	uint64_t turns; /* grows whenever it has a turn on a CPU; 0 until its first */
};

/* Where a thread that is not running waits. */
struct fs_thread_rest {
	struct fs_system_call call;
	uint64_t sp, ip;
};

/* Each is false if the thread has gone. */
bool fs_probe_stat(int proc, pid_t tid, struct fs_proc_stat *ret);
bool fs_probe_clock(int proc, pid_t tid, struct fs_thread_clock *ret);
/* Also false if it is running. */
bool fs_probe_rest(int proc, pid_t tid, struct fs_thread_rest *ret);
/* Whether it still rests, and has not run since `clock` was read. */
bool fs_probe_has_rested(int proc, pid_t tid, const struct fs_thread_clock *clock);
/* Its ID in its own PID namespace; 0 if it has gone. */
pid_t fs_probe_inner_tid(int proc, pid_t tid);
/* That of a 64-bit thread that glibc started; else 0. `memory` is its open /proc/PID/mem. */
uint64_t fs_probe_thread_pointer(int memory, pid_t tid);

/* The CPU time of all its threads, past ones included; 0 if it has gone. */
int64_t fs_probe_process_cpu(pid_t pid);
/* The value of an entry of the auxiliary vector, or 0. `ret_is_32_bit` may be NULL. */
uint64_t fs_probe_auxiliary(int proc, uint64_t type, bool *ret_is_32_bit);
/* The address of the first instruction of its program, or 0. */
uint64_t fs_probe_entry(pid_t pid);
/* For an open /proc/PID/mem: false once the process has ended or run another program. */
bool fs_probe_memory_is_live(int memory);
