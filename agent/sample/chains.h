/*
 * Has the kernel follow each process's plan (agent/unwind/chain.h) as it takes a sample, and put the words in
 * the ring just before it. All of it ends with our descriptors. Needs Linux 5.10, CAP_BPF and CAP_PERFMON.
 * Not thread-safe.
 */
#pragma once

#include "agent/sample/rings.h"
#include "agent/unwind/chain.h"

struct fs_chains;

/* Call before any tap opens on `rings`: threads get the program only with the events that they inherit. */
FS_MUST_CHECK struct fs_error *fs_chains_open(struct fs_rings *rings, struct fs_chains **ret);
void fs_chains_close(struct fs_chains *chains); /* accepts NULL */

/*
 * Has the program copy each sample's stack too: all of a thread's own, within `most` bytes, and the rings'
 * `stack_size` of any other. Likewise before any tap opens. Needs Linux 6.0 with BTF; on failure all is as it
 * was.
 */
FS_MUST_CHECK struct fs_error *fs_chains_copy_stacks(struct fs_chains *chains, struct fs_rings *rings,
						     uint32_t most);
/* It then copies at least that much of each stack of the process. 0 takes that back. */
FS_MUST_CHECK struct fs_error *fs_chains_set_window(const struct fs_chains *chains, pid_t kernel_pid,
						    uint32_t bytes);

/* What a record has for its `chain.key` if it was made by that plan. Never 0. */
uint64_t fs_chains_key(const struct fs_chain_plan *plan);
/* Whether the kernel knows processes by our PIDs. If not, each sample tells its `chain.kernel_pid`. */
bool fs_chains_share_pids(const struct fs_chains *chains);
/* Replaces any earlier plan. */
FS_MUST_CHECK struct fs_error *fs_chains_follow(struct fs_chains *chains, pid_t kernel_pid,
						const struct fs_chain_plan *plan);
void fs_chains_forget(const struct fs_chains *chains, pid_t kernel_pid);
