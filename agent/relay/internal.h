/* What the files of this folder share. Each section names the file that owns it. */
#pragma once

#include <sys/queue.h>

#include "agent/redact/reports.h"
#include "agent/relay/link.h"
#include "common/base/array.h"
#include "common/base/map.h"
#include "proto/rpc/client.h"

enum {
	JOBS_MAX = 16,
	INSPECTORS_MAX = 128, /* of all jobs together */
};

/* What a job has been told. It only ever rises. */
enum directive {
	GO_ON,
	CANCEL,	 /* report what there is */
	STOP,	 /* likewise, because the link closes */
	ABANDON, /* nobody listens */
};

struct fs_link {
	struct fs_arena strings;
	const char *server, *state_dir, *instance;
	struct fs_credentials credentials;
	Fs__Host host;
	struct fs_secret key;
	struct fs_rpc_client *client;
	pthread_t thread;
	int roster_wanted; /* an eventfd */

	pthread_mutex_t mutex; /* guards all below, and the first part of each job */
	pthread_cond_t changed;
	bool running, closing, closed;
	struct fs_strings debug_dirs, redactions;
	enum fs_log_level log_level;
	LIST_HEAD(, job) jobs;
	unsigned inspectors;
	struct fs_buffer roster;	     /* a packed ProcessList; `failed` if it could not be had */
	uint64_t roster_asked, roster_given; /* counts of requests */
};

struct subject_key {
	int64_t pid, started;
};

/* One process that a job has taken on. */
struct subject {
	struct fs_arena arena;
	Fs__WatchedProcess *process;
	pid_t inspector; /* 0 unless one is running */
	int socket;
	int64_t deadline; /* for the inspector's end */
	bool begun, listed;
	int64_t armed;		  /* when its inspector first spoke; 0 before */
	struct subject *guardian; /* the one whose running catch has it too; may be NULL */
};

struct job {
	LIST_ENTRY(job) next;
	enum directive directive;
	struct fs_rpc_client *client; /* NULL while there is nothing to post */
	bool done;

	/* Set before the thread starts. */
	struct fs_link *link;
	struct fs_arena arena;
	struct fs_secret ticket;
	const char *server; /* the one that gave it */
	Fs__Order *order;
	struct fs_strings debug_dirs;
	const struct fs_redactor *redactor;
	int wake; /* an eventfd that says to look at `directive` */
	pthread_t thread;

	/* The thread's own. */
	struct fs_map subjects;	 /* by struct subject_key */
	struct fs_map reporters; /* by the PID of a hit */
	bool cancelled;
	unsigned running; /* inspectors */
	uint32_t hits;
	FS_ARRAY(uint32_t) pids;
	int roster; /* the file of InspectRequest.roster; -1 if there is none */
	struct fs_buffer outbox;
	uint64_t posted; /* bytes */
	int64_t last_post;
	Fs__InspectEnd end; /* without a service, that of its one inspector */
};

/* job.c */
void *fs_job_run(void *context); /* a thread; `context` is the job */
enum directive fs_job_directive(const struct job *job);

/* roster.c: the watched processes, as the jobs' threads see them. */
/* Waits for a fresh one. */
FS_MUST_CHECK struct fs_error *fs_roster_fetch(const struct job *job, struct fs_arena *arena,
					       Fs__ProcessList **ret);
/* Keeps only those that the order's service or target fits. */
void fs_roster_filter(Fs__ProcessList *list, const Fs__Order *order);
/* Adds what a listing shows, and drops those that have ended. Takes a moment. */
void fs_roster_measure(Fs__ProcessList *list);
/* Brings the file of InspectRequest.roster up to date. */
FS_MUST_CHECK struct fs_error *fs_roster_publish(struct job *job, const Fs__ProcessList *list);

/* inspectors.c: the children. Failures of one subject are reported as its end, and not returned. */
FS_MUST_CHECK struct fs_error *fs_inspectors_start(struct job *job, struct subject *subject);
/* Takes one event, for the outbox. */
FS_MUST_CHECK struct fs_error *fs_inspectors_hear(struct job *job, struct subject *subject);
/* Ends the subject with `error`, which it consumes. */
FS_MUST_CHECK struct fs_error *fs_inspectors_fail(struct job *job, struct subject *subject,
						  struct fs_error *error);
void fs_inspectors_cancel(struct job *job);
/* Ends them all, and forgets the subjects. */
void fs_inspectors_stop(struct job *job);

/* families.c: a catch takes in its process's later children, which a catch of the whole service meets again.
 */
/* Counts the subject as begun if an ancestor's catch has it. */
FS_MUST_CHECK struct fs_error *fs_families_adopt(struct job *job, struct subject *subject);
/* Its inspector has ended, so those whom it covered need their own. */
void fs_families_orphan(struct job *job, const struct subject *guardian);
/* Whether another subject's catch reports the hits of that process. The hit has its crash. */
bool fs_families_is_echo(struct job *job, const struct subject *subject, const Fs__Hit *hit);

/* outbox.c: a job's stream to the aggregator. */
FS_MUST_CHECK struct fs_error *fs_outbox_add(struct job *job, const Fs__RelayEvent *event);
/* Returns once the aggregator has taken all, and `end` unless that is NULL. */
FS_MUST_CHECK struct fs_error *fs_outbox_flush(struct job *job, const Fs__InspectEnd *end);
void fs_outbox_disconnect(struct job *job);

/* cores.c */
/* Where the core of `pid` goes, whatever path the operator gave. */
FS_MUST_CHECK struct fs_error *fs_cores_place(const struct job *job, struct fs_arena *arena, pid_t pid,
					      ProtobufCBinaryData *ret);
/* Deletes all but the newest. */
void fs_cores_prune(const struct fs_link *link);
