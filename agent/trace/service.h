/*
 * The tracer's service to inspections: its connections, and the table of what they may ask (requests.h). All
 * runs in the tracer's loop, so nothing here may wait for a client, or for long on a tracee.
 */
#pragma once

#include <poll.h>

#include "agent/trace/requests.h"
#include "agent/trace/stops.h"

enum {
	FS_CLIENTS_MAX = 64,
	FS_SERVICE_WAITS_MAX = FS_CLIENTS_MAX + 1,
};

/* One connection. It keeps its address until the duties have been told of its end. */
struct fs_client {
	struct fs_service *service;
	int socket;
	bool is_parent; /* the tracer's parent made the connection, and needs no proof */
	uid_t user;
	int64_t connected; /* FS_NEVER once a request has been admitted */
	int proof;	   /* that of its latest request; -1 before the first */
	pid_t reader;
	bool broken; /* it is hung up on at the next turn */

	/* What each duty keeps for it; zeroed at first. */
	struct fs_round *round;
	struct fs_catch *catch;
	struct fs_pause pause;
};

/* A part of the tracer that works for clients. Any hook may be NULL. */
struct fs_duty {
	/* Called for each client on every turn of the loop. Returns by when it wants the next, or FS_NEVER.
	 */
	int64_t (*turn)(struct fs_client *client);
	/* The connection or the tracer ends: undo and free all that was done for the client. */
	void (*hang_up)(struct fs_client *client);
};

/* The process is the one that the request names, and the client could trace it. The rest is unchecked. */
typedef void fs_verb_fn(struct fs_client *client, const struct fs_service_request *request);

struct fs_service {
	struct fs_stops *stops;
	int listener; /* -1 if the name could not be had */
	struct fs_client *clients[FS_CLIENTS_MAX];
	size_t count;
};

void fs_service_init(struct fs_service *service, struct fs_stops *stops);
void fs_service_fini(struct fs_service *service);

/* Takes over a connection that the tracer's parent has made. */
void fs_service_add_parent(struct fs_service *service, int socket);
/* Lets the duties work. Returns when it must be called again at the latest. */
int64_t fs_service_turn(struct fs_service *service);
/* Fills `waits` for poll, and returns how many; then fs_service_react takes them back. */
size_t fs_service_waits(const struct fs_service *service, struct pollfd waits[static FS_SERVICE_WAITS_MAX]);
void fs_service_react(struct fs_service *service, const struct pollfd *waits, size_t count);

/* Sets the format. Never waits: a client that does not read is hung up on. `files` may be NULL. */
void fs_client_answer(struct fs_client *client, struct fs_service_answer answer,
		      const struct fs_descriptors *files);
/* Whether its latest proof still holds. Ask before handing over what was copied: an exec may have come
 * between. */
bool fs_client_is_entitled(const struct fs_client *client);
/* Sees to it that we follow the whole process. 0, or the answer's errno. */
int fs_client_attach(const struct fs_client *client, const struct fs_service_request *request,
		     pid_t *ret_other);
