/* What the files of this folder share. All but the handlers expect the relay's mutex to be held. */
#pragma once

#include <sys/queue.h>

#include "aggregator/relay/audit.h"
#include "aggregator/relay/service.h"
#include "common/base/map.h"
#include "proto/labels.h"

/* How long an agent may take to call again, or to acknowledge an order. */
#define AGENT_PATIENCE (10 * FS_SECOND)
#define AGENT_HUNG_UP "the agent has gone: its connection closed"
#define NO_SUCH_TICKET "no inspection has this ticket"

/* One run of an agent that allows inspection. */
struct agent {
	struct fs_arena strings;
	Fs__Host host;
	const char *instance;
	struct fs_secret key;
	const char *peer; /* NULL, unless this stands in for an agent of that other aggregator */
	int64_t polled;	  /* when its last poll came, on the wall clock */
	struct fs_rpc_waiter poll;
	uint64_t token_id; /* of its last poll */
	int connection;	   /* of its polls; 0 if it is lost */
	int64_t poll_ends; /* it is lost if it has not called again soon after */
	int64_t lost;	   /* when that happened, on the wall clock; 0 while it is there */
	LIST_HEAD(, job) jobs;
};

/* One agent's share of a session. It is removed when it ends. */
struct job {
	struct fs_secret ticket;
	struct session *session;
	struct agent *agent;
	uint32_t number;
	bool acknowledged;
	int64_t acknowledge_by;
	uint64_t received; /* bytes of its stream */
	FS_ARRAY(uint32_t) pids;
	LIST_ENTRY(job) of_agent, of_session;
};

/* One inspection, on any number of agents. */
struct session {
	struct fs_arena arena;
	struct fs_secret secret;
	Fs__Order *order;
	const char *host; /* as the operator gave it */
	LIST_HEAD(, job) jobs;
	uint32_t joined;
	bool cancelled, broken; /* broken: a piece was lost for want of memory */

	STAILQ_HEAD(, piece) pieces;
	uint64_t delivered; /* pieces that the follower is known to have, and that are gone from the list */
	size_t buffered;
	struct fs_rpc_waiter follower;
	uint64_t token_id;   /* the follower's */
	int connection;	     /* the follower's */
	int64_t follow_ends; /* it is abandoned if no other call has come soon after */
	bool concluded;	     /* its outcome is in the audit log */

	LIST_HEAD(, branch) branches;
	const char *home; /* NULL, unless this is a branch of a session of that other aggregator */
	bool home_waits;
};

struct fs_relay {
	struct fs_store *store;
	struct fs_audit audit;
	pthread_t chores;
	struct mail *mail;    /* NULL if the store has no peers */
	uint32_t ticket_mark; /* how our tickets start; 0 for any way */

	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t changed;
	bool stopping;
	struct fs_map agents, jobs, sessions; /* by their secrets */
	struct fs_map agents_by_connection;
	struct fs_map agents_of_name; /* how many each host name has */
	size_t buffered;
	FS_ARRAY(struct fs_rpc_waiter) starters; /* calls that wait for an agent or a peer */
	int64_t strangers_since; /* refusals of unknown tokens are audited at a bounded rate */
	unsigned strangers;
};

/* service.c */
/* The call is woken within a tick. */
FS_MUST_CHECK struct fs_error *fs_relay_park(struct fs_relay *relay, struct fs_rpc_context *context);
void fs_relay_dismiss_here(struct fs_relay *relay, uint64_t token_id);

/* start.c */
FS_MUST_CHECK struct fs_error *fs_relay_handle_start(struct fs_rpc_context *context, const void *request,
						     void *reply);
void fs_relay_on_refusal(struct fs_rpc_context *context, const char *method, const void *request,
			 const struct fs_error *error);

/* census.c: which agents an order is for, and why not others. */
struct chosen {
	struct agent *agent; /* valid only while the mutex is held */
	bool expected;	     /* its status names the service */
	bool silent;	     /* it has stopped reporting */
};

struct census {
	FS_ARRAY(struct chosen) chosen;
	FS_ARRAY(Fs__LeftOut *) left_out;
	bool incomplete; /* an agent that is left out may be just about to connect */
};

struct question;

/* The error says why no agent is chosen. Frees nothing in `out`. `enquiry` has the peers' agents, or is NULL.
 */
FS_MUST_CHECK struct fs_error *fs_census_take(struct fs_relay *relay, struct fs_arena *arena,
					      const fs_host_records *hosts, const struct question *enquiry,
					      const Fs__StartRequest *request, struct census *out);
void fs_cleanup_census(struct census *census);
bool fs_census_is_asked_for(const Fs__StartRequest *request, const Fs__Host *host);
/* `glob` may be empty. */
bool fs_census_host_fits(const char *glob, const char *name);

/* agents.c */
FS_MUST_CHECK struct fs_error *fs_relay_handle_await(struct fs_rpc_context *context, const void *request,
						     void *reply);
FS_MUST_CHECK struct fs_error *fs_relay_handle_post(struct fs_rpc_context *context, const void *request,
						    void *reply);
FS_MUST_CHECK struct fs_error *fs_agents_take_post(struct fs_relay *relay,
						   const struct fs_rpc_context *caller,
						   const Fs__PostRequest *request, Fs__PostReply *reply);
/* `pids` starts with those that it has. */
FS_MUST_CHECK struct fs_error *fs_job_note_pids(struct job *job, const uint32_t *pids, size_t count);
void fs_agents_keep_time(struct fs_relay *relay, int64_t now);
void fs_agents_dismiss(struct fs_relay *relay, uint64_t token_id);
void fs_agents_hang_up(struct fs_relay *relay, int connection);

/* sessions.c */
FS_MUST_CHECK struct fs_error *fs_relay_handle_follow(struct fs_rpc_context *context, const void *request,
						      void *reply);
FS_MUST_CHECK struct fs_error *fs_session_new(struct fs_relay *relay, const Fs__Order *order,
					      const char *host, const struct fs_secret *secret,
					      struct session **ret);
void fs_session_join(struct fs_relay *relay, struct session *session, const struct chosen *chosen);
/* Gives the next number to an agent that has gone, and ends that. */
void fs_session_skip(struct fs_relay *relay, struct session *session, const char *reason);
/* Drops the pieces that the follower has, and cancels if it asks to. */
FS_MUST_CHECK struct fs_error *fs_session_heed(struct fs_relay *relay, struct session *session,
					       const Fs__FollowRequest *request);
/* The next pieces, which stay. */
FS_MUST_CHECK struct fs_error *fs_session_read(struct fs_arena *arena, const struct session *session,
					       Fs__FollowReply *reply);
/* Its agents learn that nobody wants their reports. `reason` is for the audit log. */
void fs_session_remove(struct fs_relay *relay, struct session *session, const char *reason);
void fs_sessions_keep_time(struct fs_relay *relay, int64_t now);
void fs_sessions_hang_up(struct fs_relay *relay, int connection);
/* False if the follower must catch up first. */
bool fs_job_add_data(struct fs_relay *relay, struct job *job, ProtobufCBinaryData data);
/* `status` is a Status of envelope.proto. Frees the job. */
void fs_job_end(struct fs_relay *relay, struct job *job, uint32_t status, const char *message);
