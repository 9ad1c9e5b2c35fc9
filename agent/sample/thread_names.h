/*
 * The names of sampled threads. perf's side records keep them true, so that /proc is seldom read and a thread
 * that has ended since its sample still has its name. Of fixed size; zeroed, it is empty.
 */
#pragma once

#include "agent/sample/record.h"

enum {
	FS_THREAD_NAMES_MAX = 8192
};

struct fs_thread_name {
	pid_t tid;
	bool is_shown; /* `shown` is that of `name` */
	int64_t learnt;
	char name[FS_COMM_LENGTH + 1], shown[FS_COMM_LENGTH + 1];
};

struct fs_thread_names {
	struct fs_thread_name slots[FS_THREAD_NAMES_MAX]; /* a newcomer takes the slot */
	int64_t doubted; /* records were lost then: what was learnt before is read again */
};

/* Takes any record, and learns from those of a birth, an exec or a renaming. */
void fs_thread_names_note(struct fs_thread_names *names, const struct fs_record *record);
/*
 * The name of the sample's thread as fs_thread_name_generalise leaves it, or "". Any bytes; lent until the
 * next call. `is_polled`: there are no side records.
 */
const char *fs_thread_names_get(struct fs_thread_names *names, const struct fs_record *sample,
				const char *program, bool is_polled);
/* Makes the members of a pool one name: "worker-17" becomes "worker-*". The program's own name stays. */
void fs_thread_name_generalise(char *name, const char *program);
