#include "proto/rpc/server.h"

#include <nng/protocol/reqrep0/rep.h>
#include <sys/queue.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "proto/rpc/nng_shims.h"
#include "proto/rpc/wire.h"

enum {
	/* Beyond those that the services can hold, so that a refusal can always be sent. */
	SPARE_SLOTS = 32,
	SEND_TIMEOUT_MS = 10000,
	/* For each call that waits, callers put off what can wait by this much. */
	PACE_MS = 20,
};

/* Carries one call at a time: receive, wait in a lane, work, send. */
struct slot {
	struct fs_rpc_server *server;
	nng_ctx context;
	nng_aio *aio;
	nng_pipe pipe;
	bool sending;
	struct fs_rpc_exchange exchange;
	STAILQ_ENTRY(slot) next;
};

/* One service's queue and threads. */
struct lane {
	struct fs_rpc_server *server;
	pthread_cond_t work;
	STAILQ_HEAD(, slot) queue;
	unsigned waiting;
	pthread_t *threads;
	unsigned thread_count;
};

struct fs_rpc_server {
	const struct fs_rpc_routes *routes;
	struct fs_arena arena;
	nng_socket socket;
	struct fs_listeners *listeners;
	struct slot *slots;
	size_t slot_count;
	struct lane *lanes; /* one for each service */
	size_t lane_count;
	pthread_mutex_t mutex;
	bool closing;
};

static void receive(struct slot *slot)
{
	slot->sending = false;
	nng_aio_set_timeout(slot->aio, NNG_DURATION_INFINITE);
	nng_ctx_recv(slot->context, slot->aio);
}

/* Consumes `error`. */
static void respond(struct slot *slot, struct fs_error *error, unsigned calls_waiting)
{
	Fs__Response response = fs_rpc_response(&slot->exchange, error);
	response.retry_after_ms = calls_waiting * PACE_MS;
	if (error && error->code != FS_USAGE && error->code != FS_GONE && slot->exchange.method)
		fs_log_failure(FS_LOG_WARNING, "call_failed",
			       fs_error_wrap(error, "%s", slot->exchange.method->name));
	else
		fs_error_free(error);
	nng_msg *message = NULL;
	bool packed = !fs_failed(fs_wire_pack(&response.base, &message));
	fs_rpc_exchange_fini(&slot->exchange);
	if (!packed) {
		nng_pipe_close(slot->pipe);
		receive(slot);
		return;
	}
	/* Without a timeout, a peer that never reads would keep this slot, and in the end all of them. */
	slot->sending = true;
	nng_aio_set_timeout(slot->aio, SEND_TIMEOUT_MS);
	nng_aio_set_msg(slot->aio, message);
	nng_ctx_send(slot->context, slot->aio);
}

static struct fs_error *enqueue(struct slot *slot, unsigned *ret_waiting)
{
	struct fs_rpc_server *server = slot->server;
	const struct fs_rpc_service *service = slot->exchange.service;
	struct lane *lane = &server->lanes[service - server->routes->services];
	FS_LOCK(&server->mutex);
	*ret_waiting = lane->waiting;
	if (lane->waiting >= service->queue_max)
		return fs_error_remedy(fs_error_new(FS_UNAVAILABLE, "the aggregator is busy"),
				       "try again shortly");
	STAILQ_INSERT_TAIL(&lane->queue, slot, next);
	lane->waiting++;
	pthread_cond_signal(&lane->work);
	return NULL;
}

/* Runs on nng's few threads, so it leaves the work to a lane. */
static void on_slot_done(void *context)
{
	struct slot *slot = context;
	int result = nng_aio_result(slot->aio);
	if (result && slot->sending) {
		nng_msg_free(nng_aio_get_msg(slot->aio));
		nng_pipe_close(slot->pipe);
	}
	if (!slot->sending && (result == NNG_ECLOSED || result == NNG_ECANCELED))
		return;
	if (result || slot->sending) {
		receive(slot);
		return;
	}
	nng_msg *message = nng_aio_get_msg(slot->aio);
	slot->pipe = nng_msg_get_pipe(message);
	struct fs_error *error = fs_rpc_route(slot->server->routes, nng_msg_body(message),
					      nng_msg_len(message), &slot->exchange);
	nng_msg_free(message);
	unsigned waiting = 0;
	error = error ?: enqueue(slot, &waiting);
	if (error)
		respond(slot, error, waiting);
}

/* NULL when the server closes. */
static struct slot *dequeue(struct lane *lane, unsigned *ret_waiting)
{
	struct fs_rpc_server *server = lane->server;
	FS_LOCK(&server->mutex);
	while (STAILQ_EMPTY(&lane->queue) && !server->closing)
		pthread_cond_wait(&lane->work, &server->mutex);
	if (server->closing)
		return NULL;
	struct slot *slot = STAILQ_FIRST(&lane->queue);
	STAILQ_REMOVE_HEAD(&lane->queue, next);
	*ret_waiting = --lane->waiting;
	return slot;
}

static void *work(void *context)
{
	struct lane *lane = context;
	unsigned waiting = 0;
	for (struct slot *slot; (slot = dequeue(lane, &waiting));)
		respond(slot, fs_rpc_invoke(lane->server->routes, &slot->exchange), waiting);
	return NULL;
}

static struct fs_error *start_lanes(struct fs_rpc_server *server)
{
	FS_NEED(FS_ARENA_NEW(&server->arena, server->lanes, server->routes->service_count));
	while (server->lane_count < server->routes->service_count) {
		unsigned threads = server->routes->services[server->lane_count].threads;
		struct lane *lane = &server->lanes[server->lane_count++];
		lane->server = server;
		pthread_cond_init(&lane->work, NULL);
		STAILQ_INIT(&lane->queue);
		FS_NEED(FS_ARENA_NEW(&server->arena, lane->threads, threads));
		for (; lane->thread_count < threads; lane->thread_count++) {
			int result = pthread_create(&lane->threads[lane->thread_count], NULL, work, lane);
			if (result)
				return fs_error_os(result, "start a thread");
		}
	}
	return NULL;
}

static struct fs_error *start_slots(struct fs_rpc_server *server)
{
	size_t count = SPARE_SLOTS;
	for (size_t i = 0; i < server->routes->service_count; i++)
		count += server->routes->services[i].queue_max + server->routes->services[i].threads;
	FS_NEED(FS_ARENA_NEW(&server->arena, server->slots, count));
	for (; server->slot_count < count; server->slot_count++) {
		struct slot *slot = &server->slots[server->slot_count];
		slot->server = server;
		FS_TRY(fs_nng_check(nng_ctx_open(&slot->context, server->socket), "open a context"));
		FS_NEED(nng_aio_alloc(&slot->aio, on_slot_done, slot) == 0);
		receive(slot);
	}
	return NULL;
}

struct fs_error *fs_rpc_server_open(const struct fs_rpc_routes *routes,
				    const struct fs_certificate *certificate, struct fs_rpc_server **ret)
{
	FS_TRY(fs_rpc_routes_check(routes));
	FS_TRY(fs_nng_start());
	FS_AUTO(rpc_server) struct fs_rpc_server *server = calloc(1, sizeof *server);
	FS_NEED(server);
	server->routes = routes;
	pthread_mutex_init(&server->mutex, NULL);
	int result = nng_rep0_open(&server->socket);
	/* By default nng allocates whatever length a peer announces. */
	FS_TRY(fs_nng_check(result ?: nng_socket_set_size(server->socket, NNG_OPT_RECVMAXSZ, FS_REQUEST_MAX),
			    "open a socket"));
	FS_TRY(fs_listeners_new(server->socket, certificate, &server->listeners));
	FS_TRY(start_lanes(server));
	FS_TRY(start_slots(server));
	*ret = fs_take(server);
	return NULL;
}

struct fs_listeners *fs_rpc_server_listeners(struct fs_rpc_server *server)
{
	return server->listeners;
}

static void wake_lanes_to_close(struct fs_rpc_server *server)
{
	FS_LOCK(&server->mutex);
	server->closing = true;
	for (size_t i = 0; i < server->lane_count; i++)
		pthread_cond_broadcast(&server->lanes[i].work);
}

void fs_rpc_server_close(struct fs_rpc_server *server)
{
	if (!server)
		return;
	wake_lanes_to_close(server);
	for (size_t i = 0; i < server->lane_count; i++)
		for (unsigned j = 0; j < server->lanes[i].thread_count; j++)
			pthread_join(server->lanes[i].threads[j], NULL);
	for (size_t i = 0; i < server->slot_count; i++)
		nng_aio_stop(server->slots[i].aio);
	nng_close(server->socket);
	for (size_t i = 0; i < server->slot_count; i++) {
		nng_aio_free(server->slots[i].aio);
		fs_rpc_exchange_fini(&server->slots[i].exchange);
	}
	fs_listeners_free(server->listeners);
	fs_arena_fini(&server->arena);
	free(server);
}
