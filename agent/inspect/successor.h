/*
 * Finds the process that replaces one which has ended: it has the same executable or name, the same command
 * line or parent, and was not yet there when the inspection met the old one.
 */
#pragma once

#include "agent/inspect/subject.h"

/* What is known of the old process. Zeroed, it is empty. */
struct fs_predecessor {
	pid_t parent;
	char name[FS_COMM_MAX], executable[PATH_MAX];
	struct fs_buffer command_line;
	int64_t met;
	fs_pids contemporaries;
	const char *roster; /* as in InspectRequest; may be NULL */
};

/* Call while it lives. */
FS_MUST_CHECK struct fs_error *fs_predecessor_note(struct fs_predecessor *predecessor,
						   const struct fs_subject *subject);
void fs_predecessor_fini(struct fs_predecessor *predecessor);
#define fs_cleanup_predecessor fs_predecessor_fini
/* *ret is 0 if there is none yet. */
FS_MUST_CHECK struct fs_error *fs_successor_find(const struct fs_predecessor *predecessor, pid_t *ret,
						 int64_t *ret_started);
