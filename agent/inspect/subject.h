/* The live process that an inspection is about, and the line to a tracer that can have it. */
#pragma once

#include <limits.h>

#include "agent/inspect/inspection.h"
#include "agent/trace/client.h"

struct fs_subject {
	pid_t pid; /* 0 while it is closed; so a zeroed one may be closed */
	int64_t started;
	char name[FS_COMM_MAX];
	char executable[PATH_MAX];
	int proc;		     /* its directory, through which a reused PID is never read */
	int pidfd;		     /* polls readable once it has ended */
	int events;		     /* as fs_ending_listen gives it */
	int tracer;		     /* the connection; -1 until a request needs one */
	struct fs_helper own_tracer; /* not running while another's serves */
};

/*
 * Finds the process that the request names by PID or name, and checks that it can be traced. The error has
 * the real cause and the remedy. FS_USAGE: the name fits several, which it lists.
 */
FS_MUST_CHECK struct fs_error *fs_subject_find(const struct fs_inspection *inspection,
					       struct fs_subject *ret);
/* As fs_subject_find. `started` is as fs_proc_stat gives it, or 0 for whichever process has the PID. */
FS_MUST_CHECK struct fs_error *fs_subject_open(pid_t pid, int64_t started, struct fs_subject *ret);
/* Ends the connection, and our own tracer. */
void fs_subject_close(struct fs_subject *subject);
#define fs_cleanup_subject fs_subject_close

/* The processes that fit a pattern of --match, oldest first. Never the inspector or those who started it. */
FS_MUST_CHECK struct fs_error *fs_subject_list(const char *pattern, fs_pids *out);

/* For a long inspection: makes sure, where that can be done, that fs_subject_describe_end will know how. */
void fs_subject_expect_end(struct fs_subject *subject);
bool fs_subject_has_ended(const struct fs_subject *subject);
/* For one that has ended: "process 12 (nginx) ended: ...", with how, if that can be known. Ask at once. */
const char *fs_subject_describe_end(const struct fs_subject *subject, char text[static FS_ERROR_TEXT_MAX]);
/* That text as FS_GONE. */
FS_ERROR_MAKER struct fs_error *fs_subject_ended(const struct fs_subject *subject);
/* Opens /proc/TID/mem of one of its living threads. `ret_reader` may be NULL. FS_GONE, FS_DENIED. */
FS_MUST_CHECK struct fs_error *fs_subject_open_memory(const struct fs_subject *subject, int *ret_fd,
						      pid_t *ret_reader);

/*
 * Sends a request, of which the caller has set the verb and its own part, and waits for the next answer. It
 * connects to the tracer that has the process, or starts one, and tries again where the process has changed
 * hands or programs meanwhile. An answer's errno becomes the error. `files` may be NULL; the caller closes
 * it.
 */
FS_MUST_CHECK struct fs_error *fs_subject_ask(struct fs_subject *subject, struct fs_service_request *request,
					      struct fs_service_answer *ret, struct fs_descriptors *files);
/* Does the connecting of fs_subject_ask ahead, where the time of the request itself matters. */
FS_MUST_CHECK struct fs_error *fs_subject_connect(struct fs_subject *subject);
/* Ends the connection and our own tracer, so that the process is as it was until the next request. */
void fs_subject_disconnect(struct fs_subject *subject);
