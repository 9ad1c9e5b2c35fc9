/* What the files behind waits.h share. */
#pragma once

#include "agent/inspect/waits.h"

enum {
	FS_LISTED_MAX = 6 /* descriptors or processes that one wait names */
};

/* One wait, as it is put into words. They follow "waiting on". */
struct fs_wait {
	struct fs_waits *waits;
	struct fs_waiter *waiter;
	const uint64_t *arguments; /* from the one that says what is waited on */
	const char *call;
	struct fs_buffer text;
};

typedef void fs_wait_fn(struct fs_wait *wait);

/* waits_descriptors.c */
fs_wait_fn fs_wait_descriptor, fs_wait_two_descriptors, fs_wait_poll, fs_wait_select, fs_wait_epoll,
	fs_wait_file_lock;

/* waits_sockets.c. `link` is the socket's under the process's directory. Gives the inode of its peer, or 0.
 */
uint64_t fs_put_socket(struct fs_wait *wait, const char *link, uint64_t inode);
fs_wait_fn fs_wait_connect;

/* waits_processes.c */
fs_wait_fn fs_wait_child, fs_wait_child_by_kind;
/* Appends "process 12 (cat)". */
void fs_put_process(struct fs_wait *wait, pid_t pid);
/* One that has the pipe or socket open, for writing or else for reading; 0 if a bounded search finds none. */
pid_t fs_find_holder(struct fs_waits *waits, const char *link_text, bool for_writing);
void fs_holders_free(struct fs_holders *holders); /* accepts NULL */

/* waits_futex.c. It sets the waiter's owner too. */
fs_wait_fn fs_wait_futex;

/* waits_deadlock.c */
FS_MUST_CHECK struct fs_error *fs_find_deadlocks(struct fs_waits *waits, fs_notes *notes);

static inline size_t fs_wait_word(const struct fs_wait *wait)
{
	return fs_word_size(wait->waits->is_32_bit);
}
