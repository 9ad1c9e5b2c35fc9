/*
 * The programs that the kernel runs for a sample. They only read: the watched process is not stopped or
 * changed, and a page that is not resident reads as zeros. Private to this folder.
 */
#pragma once

#include "agent/unwind/chain.h"

enum {
	FS_CHAIN_RECORD_MAX = 32000, /* bytes; a map's value for each CPU has less than 32 KiB */
};

/* What `processes` holds for a process, by its PID in the first namespace. */
struct fs_chain_order {
	uint64_t key, anchor;
	uint64_t follower; /* a position in `followers` */
};

struct fs_chain_maps {
	int processes, followers, outputs, scratch;
};

struct fs_stack_copier;

/*
 * The program for the events. It copies the stack, unless `copier` is NULL, and passes on to the process's
 * follower. With `introduces`, each sample has some record, from which the agent learns that PID.
 */
FS_MUST_CHECK struct fs_error *fs_bpf_load_dispatcher(const struct fs_chain_maps *maps,
						      const struct fs_stack_copier *copier, bool introduces,
						      int *ret_fd);
/*
 * One that does what fs_chain_follow does, with the order's anchor. Its record has the PID in 32 bits, the
 * order's key, and the words.
 */
FS_MUST_CHECK struct fs_error *fs_bpf_load_follower(const struct fs_chain_maps *maps,
						    const struct fs_chain_plan *plan,
						    int32_t thread_pointer_at, int *ret_fd);
/* Finds where in a task this kernel keeps the thread pointer, by looking for our own. That needs no BTF. */
FS_MUST_CHECK struct fs_error *fs_bpf_locate_thread_pointer(int32_t *ret_offset);
