/* What the files of the load generator share. Each section names the file that owns it. It has one thread. */
#pragma once

#include "agent/uplink/courier.h"
#include "common/base/array.h"
#include "proto/rpc/precedent.h"

enum {
	WAIT_MS_MAX = 60000
};

struct swarm {
	uint16_t port;
	struct fs_credentials credentials;
	int epoll;
	int64_t interval, sealing_until;
	bool polls;
	bool crashes; /* every tenth batch has one, of four bugs */

	uint64_t batches, backlog, samples, deaths, duplicates; /* that were acknowledged */
	uint64_t failures, refusals, sealed;
	/* By milliseconds, from the sealing of a current batch, or its agent's return, to its
	 * acknowledgement. */
	unsigned waits[WAIT_MS_MAX + 1];
};

extern struct swarm swarm;

/* Ends the program if there is an error. */
void need(struct fs_error *error);

/* link.c: nng's REQ protocol over TLS, without blocking. A link's events have its address as their data. */
struct link {
	struct ssl_st *tls; /* NULL while it is down */
	bool is_up;
	struct fs_buffer in, out;
	size_t taken; /* of `in` */
};

FS_MUST_CHECK struct fs_error *links_start(void);
/* These two return false once the link has failed. */
bool link_dial(struct link *link);
bool link_turn(struct link *link);
/* It leaves at the next turn. */
void link_send(struct link *link, uint32_t id, const Fs__Request *request);
/* The next whole answer, lent until the next turn. */
bool link_receive(struct link *link, uint32_t *ret_id, ProtobufCBinaryData *ret);
void link_close(struct link *link);

/* agents.c */
/* What a spool would hold. The batch is made when it is sent. */
struct pending {
	uint32_t sequence;
	uint32_t bug;	/* not 0 for a batch with a crash in a function of that number */
	int64_t sealed; /* on the boot clock; it may lie before the boot */
};

/* A call of Push that is under way. */
struct pushing {
	struct fs_arena arena;
	struct pending pending;
	struct fs_push push;
	struct fs_spelling spelling;
	struct fs_precedent *keeps;
	int64_t deadline; /* 0 if there is none */
	bool defines_all;
};

struct agent {
	struct link link; /* first */
	unsigned number;
	Fs__Host host;
	int64_t next_sealing, dialled;
	uint32_t sequence;
	FS_ARRAY(struct pending) profiles; /* the newest last */
	struct pending crash;
	bool has_fresh, has_urgent;
	bool is_connected, is_polling; /* a push, and a poll, was answered on its link */
	int64_t crash_ready;	       /* when it had both its last crash and a link that was to work */

	struct fs_pace pace;
	struct fs_numbering numbering;
	struct fs_precedent *precedent;
	uint64_t kept;
	struct pushing pushing;

	uint8_t poll_key[16];
	unsigned poll_failures;
	int64_t next_poll, poll_deadline; /* the second is 0 unless one is under way */
};

void start_agent(struct agent *agent, unsigned number, int64_t start);
void add_backlog(struct agent *agent, unsigned count);
void add_crash(struct agent *agent, uint32_t bug);
/* Does all that it can now. Returns when it next has to, but for its backlog, unless its link has news
 * before. */
int64_t run_agent(struct agent *agent, bool sends_backlog);
int64_t next_backlog(const struct agent *agent);
bool has_finished(const struct agent *agent);

/* batches.c */
/* Without a recording, batches are small and made up. */
FS_MUST_CHECK struct fs_error *open_recording(const char *dir);
/* In `arena`. */
FS_MUST_CHECK struct fs_error *name_host(unsigned number, struct fs_arena *arena, Fs__Host *ret);
/* Sets the batch and the status of `push`, in its arena. Unless `defines_all`, it leaves out what is believed
 * known. */
FS_MUST_CHECK struct fs_error *make_batch(struct agent *agent, struct pending pending, bool defines_all,
					  struct fs_push *push);
void note_stored(const Fs__Batch *batch);
