/* What the files of the load generator share. Each section names the file that owns it. */
#pragma once

#include <stdatomic.h>

#include "agent/uplink/courier.h"
#include "common/base/array.h"

enum {
	WAIT_MS_MAX = 60000
};

struct swarm {
	const char *url;
	struct fs_credentials credentials;
	int64_t interval;
	bool polls;
	bool crashes; /* every tenth batch has one, of four bugs */
	atomic_int_fast64_t sealing_until;

	/* Of agents just now: those whose last push was taken; whose poll is on a connection; that have
	 * nothing left. */
	atomic_uint_fast64_t connected, polling, finished;
	/* Acknowledged so far. */
	atomic_uint_fast64_t batches, backlog, samples, deaths, duplicates;
	atomic_uint_fast64_t failures, refusals, sealed;
	/* By milliseconds, from the sealing of a current batch, or its agent's return, to its
	 * acknowledgement. */
	atomic_uint waits[WAIT_MS_MAX + 1];
};

extern struct swarm swarm;

/* What a spool would hold. The batch is made when it is sent. */
struct pending {
	uint32_t sequence;
	int64_t sealed; /* on the boot clock; it may lie before the boot */
	uint32_t bug;	/* not 0 for a batch that holds only a crash, in a function of that number */
};

struct agent {
	unsigned number;
	Fs__Host host;
	struct fs_rpc_client *pusher, *poller;
	struct fs_numbering numbering;
	int64_t next_sealing;

	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t changed;
	struct fs_pace pace;
	uint32_t sequence;
	FS_ARRAY(struct pending) profiles; /* the newest last */
	struct pending crash;
	bool has_fresh, has_urgent, is_connected, is_polling;
	int64_t returned;    /* when it began the dial that has made its connection; 0 if it has none */
	int64_t crash_ready; /* when it had both its last crash and that connection */
};

/* agents.c */
FS_MUST_CHECK struct fs_error *start_agent(struct agent *agent, unsigned number, int64_t first_sealing);
void add_backlog(struct agent *agent, unsigned count);
void add_crash(struct agent *agent, uint32_t bug);
void wake_agent(struct agent *agent);

/* batches.c: from any thread. */
/* Without a recording, batches are small and made up. */
FS_MUST_CHECK struct fs_error *open_recording(const char *dir);
/* In `arena`. */
FS_MUST_CHECK struct fs_error *name_host(unsigned number, struct fs_arena *arena, Fs__Host *ret);
/* Sets the batch and the status of `push`, in its arena. Unless `defines_all`, it leaves out what is believed
 * known. */
FS_MUST_CHECK struct fs_error *make_batch(struct agent *agent, struct pending pending, bool defines_all,
					  struct fs_push *push);
void note_stored(const Fs__Batch *batch);
