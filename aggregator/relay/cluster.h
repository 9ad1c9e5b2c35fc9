/*
 * The relay among several aggregators; proto/letter.proto has the idea. Functions expect the relay's mutex to
 * be held, unless they say otherwise, and none then waits for the store.
 */
#pragma once

#include "aggregator/relay/internal.h"
#include "aggregator/store/peers.h"
#include "proto/letter.pb-c.h"

struct mail {
	const char *name; /* this aggregator's, among its peers */
	pthread_t threads[2];
	size_t thread_count;

	pthread_cond_t changed;
	bool has_news;
	STAILQ_HEAD(, envelope) outbox;
	size_t bytes;
	struct fs_arena peer_names;
	struct fs_strings peers;
	int64_t peers_asked; /* on the boot clock: who is not among them had gone by then, or came later */
	struct fs_map questions; /* by waiter */
	uint64_t question_count;
};

/* A parked call that waits for peers. */
struct question {
	struct fs_rpc_waiter waiter;
	uint64_t number;
	int64_t asked, expires;
	struct fs_map answers; /* by peer */
};

struct answer {
	struct fs_arena arena;
	bool is_awaited;
	Fs__Letter *letter;   /* the last; NULL before the first */
	struct agent *agents; /* stand-ins for those of its roster */
};

/* mail.c. On a store without peers there is no mail, and the first five do nothing. */
FS_MUST_CHECK struct fs_error *fs_mail_open(struct fs_relay *relay);
/* These two without the mutex; the second once the relay is stopping. */
FS_MUST_CHECK struct fs_error *fs_mail_start(struct fs_relay *relay);
void fs_mail_stop(struct fs_relay *relay);
void fs_mail_close(struct fs_relay *relay);
/* A session has something to tell a peer. */
void fs_mail_nudge(struct fs_relay *relay);
/* It leaves soon, or is lost. */
void fs_mail_send(struct fs_relay *relay, const char *to, Fs__Letter *letter);
/* Without the mutex. Brings `peers` up to date. */
FS_MUST_CHECK struct fs_error *fs_mail_find_peers(struct fs_relay *relay);
bool fs_mail_has_peer(const struct mail *mail, const char *name);

/* questions.c */
/* Asks each peer for its agents, unless it was just asked. *ret lasts until the call's deadline. */
FS_MUST_CHECK struct fs_error *fs_enquire(struct fs_relay *relay, const struct fs_rpc_context *context,
					  const Fs__StartRequest *request, struct question **ret);
/* Whether some peer has not answered once. Accepts NULL, as does the next. */
bool fs_question_is_open(const struct question *question);
void fs_question_drop(struct fs_relay *relay, struct question *question);
/* How the tickets of that aggregator start. */
uint32_t fs_ticket_mark(const char *name);
/* Without the mutex. Takes a post to the aggregator whose ticket it has, and parks the call meanwhile. */
FS_MUST_CHECK struct fs_error *fs_forward_post(struct fs_rpc_context *context, uint32_t mark,
					       const Fs__PostRequest *request, Fs__PostReply *reply);
FS_MUST_CHECK struct fs_error *fs_question_answer(struct fs_relay *relay, struct fs_arena *arena,
						  const Fs__Letter *letter);
FS_MUST_CHECK struct fs_error *fs_question_take_answer(struct fs_relay *relay, const Fs__Letter *letter);
void fs_questions_expire(struct fs_relay *relay, int64_t now);

/* home.c: a session's agents on other aggregators. */
void fs_home_join(struct fs_relay *relay, struct session *session, const struct chosen *chosen);
FS_MUST_CHECK struct fs_error *fs_home_take_report(struct fs_relay *relay, const char *from,
						   const Fs__BranchReport *report);
void fs_homes_keep_up(struct fs_relay *relay, int64_t now);
/* For a session that is being removed, and has no jobs left. */
void fs_home_dissolve(struct fs_relay *relay, struct session *session);

/* branch.c: this aggregator's agents in the session of another. */
FS_MUST_CHECK struct fs_error *fs_branch_obey(struct fs_relay *relay, const Fs__Letter *letter);
void fs_branches_keep_up(struct fs_relay *relay);
