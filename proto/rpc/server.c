#include "proto/rpc/server.h"

#include <nng/protocol/reqrep0/rep.h>
#include <sys/queue.h>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/map.h"
#include "common/base/metrics.h"
#include "proto/packed.h"
#include "proto/quota.h"
#include "proto/rpc/cost.h"
#include "proto/rpc/gate.h"
#include "proto/rpc/idlers.h"
#include "proto/rpc/nng_shims.h"
#include "proto/rpc/queue.h"
#include "proto/rpc/wire.h"

#define LARGE_BODY (128 * FS_KIB)

enum {
	/* Beyond those that the services can hold, so that a refusal can always be sent. */
	SPARE_SLOTS = 32,
	SEND_TIMEOUT_MS = 10000,
	STRANGER_SEND_TIMEOUT_MS = 1000,
	/* A client makes one at a time. The rest is for those whose replies nng has yet to report as sent. */
	CONNECTION_CALLS_MAX = 16,
};

FS_COUNTER(calls, "fleetstack_aggregator_calls_total", "Calls that were answered or refused.", "method",
	   "status");
FS_HISTOGRAM(call_time, "fleetstack_aggregator_call_seconds",
	     "From a call's arrival to its answer, without long polls.", "method");

/* Checks the tokens of new connections, so that callers without one never fill the queue of a service. */
static const struct fs_rpc_service door_service = { .threads = 1, .queue_max = 256 };

/* Carries one call at a time: receive, wait in a lane, work, perhaps park and work again, send. */
struct fs_rpc_slot {
	struct fs_queued place; /* first; under the server's mutex */
	struct fs_rpc_server *server;
	nng_ctx context;
	nng_aio *aio;
	nng_pipe pipe;
	bool sending, from_stranger;
	struct fs_rpc_exchange exchange;

	/* Under the server's mutex. */
	struct lane *lane;
	uint64_t call; /* counts those that are over */
	bool asleep, woken;
	atomic_bool caller_gone;
	struct caller *caller; /* from the call's arrival until its reply has left */
	LIST_ENTRY(fs_rpc_slot) of_caller;
};

/* A connection that has calls, or a precedent. */
struct caller {
	LIST_HEAD(, fs_rpc_slot) slots;
	unsigned count;
	struct fs_precedent *precedent;
};

/* One service's queue and threads. */
struct lane {
	struct fs_rpc_server *server;
	const struct fs_rpc_service *service;
	struct fs_idlers idle;
	struct fs_queue queue;
	unsigned parked; /* from then until their replies */
	bool is_suspect; /* had calls waiting at the last check, and has taken none since */
	pthread_t *threads;
	unsigned thread_count;
};

struct fs_rpc_server {
	const struct fs_rpc_routes *routes;
	struct fs_arena arena;
	nng_socket socket;
	struct fs_listeners *listeners;
	FS_ARRAY(struct fs_rpc_slot *) slots;
	size_t slots_wanted;   /* the lanes' share, and one for each parked call */
	struct fs_map callers; /* by pipe */
	struct lane *lanes;    /* one for each service, and then the door */
	size_t lane_count;
	pthread_mutex_t mutex;
	bool closing;
};

static struct fs_error *join_caller(struct fs_rpc_slot *slot)
{
	struct fs_rpc_server *server = slot->server;
	FS_LOCK(&server->mutex);
	struct caller *caller =
		fs_map_put(&server->callers, &slot->pipe, sizeof slot->pipe, sizeof *caller, NULL);
	FS_NEED(caller);
	if (caller->count >= CONNECTION_CALLS_MAX)
		return fs_quota_refuse(FS_QUOTA_CONNECTION_CALLS,
				       fs_error_new(FS_LIMIT, "it is over the limit of %d calls at once",
						    CONNECTION_CALLS_MAX));
	caller->count++;
	LIST_INSERT_HEAD(&caller->slots, slot, of_caller);
	slot->caller = caller;
	slot->woken = false;
	slot->caller_gone = false;
	return NULL;
}

static void leave_caller(struct fs_rpc_slot *slot)
{
	if (!slot->caller)
		return;
	FS_LOCK(&slot->server->mutex);
	LIST_REMOVE(slot, of_caller);
	if (!--slot->caller->count && !slot->caller->precedent)
		fs_map_remove(&slot->server->callers, slot->caller);
	slot->caller = NULL;
}

static void receive(struct fs_rpc_slot *slot)
{
	leave_caller(slot);
	slot->sending = false;
	nng_aio_set_timeout(slot->aio, NNG_DURATION_INFINITE);
	nng_ctx_recv(slot->context, slot->aio);
}

static void take_precedent(struct fs_rpc_slot *slot)
{
	FS_LOCK(&slot->server->mutex);
	slot->exchange.precedent = fs_take(slot->caller->precedent);
}

/* From here on nothing wakes the call. True if its request has become the connection's precedent. */
static bool retire(struct fs_rpc_slot *slot)
{
	struct fs_rpc_server *server = slot->server;
	FS_LOCK(&server->mutex);
	if (slot->exchange.context.resumed) {
		slot->lane->parked--;
		server->slots_wanted--;
	}
	slot->call++;
	if (!slot->exchange.kept || slot->caller_gone || slot->from_stranger)
		return false;
	free(slot->caller->precedent);
	slot->caller->precedent = fs_take(slot->exchange.kept);
	return true;
}

static void count_call(const struct fs_rpc_exchange *exchange, Fs__Status status)
{
	const char *method = exchange->method ? exchange->method->name : "unknown";
	fs_count(&calls, 1, method,
		 protobuf_c_enum_descriptor_get_value(&fs__status__descriptor, status)->name);
	if (exchange->context.received_boot && !exchange->context.resumed)
		fs_observe(&call_time,
			   (double)(fs_clock_boot() - exchange->context.received_boot) / FS_SECOND, method);
}

/* Consumes `error`. */
static void respond(struct fs_rpc_slot *slot, struct fs_error *error, uint32_t pause_ms)
{
	bool kept = retire(slot);
	if (slot->from_stranger)
		fs_gate_note_refusal(slot->pipe);
	Fs__Response response = fs_rpc_response(&slot->exchange, error);
	count_call(&slot->exchange, response.status);
	response.retry_after_ms = pause_ms;
	response.kept = kept;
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
	nng_aio_set_timeout(slot->aio, slot->from_stranger ? STRANGER_SEND_TIMEOUT_MS : SEND_TIMEOUT_MS);
	nng_aio_set_msg(slot->aio, message);
	nng_ctx_send(slot->context, slot->aio);
}

static struct fs_queued place_of(const struct fs_rpc_slot *slot, const struct fs_rpc_service *service)
{
	const Fs__Request *request = slot->exchange.request;
	if (!service->ranks_calls)
		return (struct fs_queued){ .priority = FS__PRIORITY__CURRENT };
	return (struct fs_queued){ (unsigned)request->priority < FS_PRIORITY_COUNT ? request->priority
										   : FS__PRIORITY__CURRENT,
				   .is_large = fs_frame_stated_size(request->body) > LARGE_BODY };
}

static struct fs_error *enqueue(struct fs_rpc_slot *slot, uint32_t *ret_pause_ms)
{
	struct fs_rpc_server *server = slot->server;
	struct lane *lane = slot->from_stranger
				    ? &server->lanes[server->routes->service_count]
				    : &server->lanes[slot->exchange.service - server->routes->services];
	FS_LOCK(&server->mutex);
	slot->place = place_of(slot, lane->service);
	struct fs_error *error = fs_queue_join(&lane->queue, &slot->place, slot->exchange.arena.used);
	if (error) {
		*ret_pause_ms = fs_queue_pause_ms(&lane->queue, &slot->place);
		return error;
	}
	if (lane->service->parked_max)
		slot->exchange.context.waiter = (struct fs_rpc_waiter){ slot, slot->call };
	slot->lane = lane;
	fs_idlers_wake_one(&lane->idle);
	return NULL;
}

/* Runs on nng's few threads, so it leaves the work to a lane. */
static void on_slot_done(void *context)
{
	struct fs_rpc_slot *slot = context;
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
	/* A refusal would keep this slot too, if the peer does not read. */
	if (fs_log_failure(FS_LOG_WARNING, "connection_closed", join_caller(slot))) {
		nng_msg_free(message);
		nng_pipe_close(slot->pipe);
		receive(slot);
		return;
	}
	/* Only now, so that a closing is seen either here or by on_pipe_removed. */
	enum fs_gate_standing standing = fs_gate_standing(slot->pipe);
	slot->from_stranger = standing != FS_GATE_ADMITTED;
	if (standing == FS_GATE_GONE)
		slot->caller_gone = true;
	struct fs_error *error =
		fs_rpc_read_envelope(nng_msg_body(message), nng_msg_len(message), &slot->exchange);
	nng_msg_free(message);
	if (!error && slot->exchange.request->follows)
		take_precedent(slot);
	error = error ?: fs_rpc_resolve(slot->server->routes, &slot->exchange);
	uint32_t pause_ms = 0;
	slot->exchange.context.connection = nng_pipe_id(slot->pipe);
	error = error ?: enqueue(slot, &pause_ms);
	if (error)
		respond(slot, error, pause_ms);
}

/* Under the mutex. A call whose handler is still running is queued once that has parked it. */
static void rouse(struct fs_rpc_slot *slot)
{
	slot->woken = true;
	if (!slot->asleep)
		return;
	slot->asleep = false;
	fs_queue_append(&slot->lane->queue, &slot->place);
	fs_idlers_wake_one(&slot->lane->idle);
}

void fs_rpc_wake(struct fs_rpc_waiter waiter)
{
	if (!waiter.slot)
		return;
	FS_LOCK(&waiter.slot->server->mutex);
	if (waiter.slot->call == waiter.call)
		rouse(waiter.slot);
}

/* False once the server closes. */
static bool note_caller_gone(struct fs_rpc_server *server, nng_pipe pipe)
{
	FS_LOCK(&server->mutex);
	struct caller *caller = fs_map_get(&server->callers, &pipe, sizeof pipe);
	for (struct fs_rpc_slot *slot = caller ? LIST_FIRST(&caller->slots) : NULL; slot;
	     slot = LIST_NEXT(slot, of_caller)) {
		slot->caller_gone = true;
		rouse(slot);
	}
	if (caller)
		free(fs_take(caller->precedent));
	if (caller && !caller->count)
		fs_map_remove(&server->callers, caller);
	return !server->closing;
}

static void on_pipe_removed(nng_pipe pipe, nng_pipe_ev event FS_UNUSED, void *context)
{
	struct fs_rpc_server *server = context;
	if (!note_caller_gone(server, pipe))
		return;
	for (size_t i = 0; i < server->routes->service_count; i++) {
		const struct fs_rpc_service *service = &server->routes->services[i];
		if (service->on_hangup)
			service->on_hangup(service->state, nng_pipe_id(pipe));
	}
}

/* Under the mutex. Slots are never freed, so that a waiter can always be looked at. */
static struct fs_error *provide_slots(struct fs_rpc_server *server, size_t count)
{
	while (server->slots.count < count) {
		struct fs_rpc_slot *slot;
		FS_NEED(fs_array_reserve(&server->slots, server->slots.count + 1) &&
			FS_ARENA_NEW(&server->arena, slot, 1));
		slot->server = server;
		FS_TRY(fs_nng_check(nng_ctx_open(&slot->context, server->socket), "open a context"));
		if (nng_aio_alloc(&slot->aio, on_slot_done, slot) != 0) {
			nng_ctx_close(slot->context);
			return &fs_error_nomem;
		}
		server->slots.items[server->slots.count++] = slot;
		receive(slot);
	}
	server->slots_wanted = count;
	return NULL;
}

static struct fs_error *park(struct fs_rpc_slot *slot)
{
	struct fs_rpc_server *server = slot->server;
	struct fs_rpc_context *context = &slot->exchange.context;
	FS_LOCK(&server->mutex);
	if (!context->resumed) {
		if (slot->lane->parked >= slot->exchange.service->parked_max)
			return fs_quota_refuse(FS_QUOTA_WAITING_CALLS,
					       fs_error_new(FS_UNAVAILABLE,
							    "%u calls wait in the aggregator already",
							    slot->lane->parked));
		FS_TRY(provide_slots(server, server->slots_wanted + 1));
		slot->lane->parked++;
	}
	context->resumed = slot->place.is_resumed = true;
	FS_TRY(fs_queue_hold(&slot->lane->queue, &slot->place, slot->exchange.arena.used));
	context->parked = false;
	slot->asleep = true;
	if (slot->woken)
		rouse(slot);
	return NULL;
}

/* NULL when the server closes. */
static struct fs_rpc_slot *dequeue(struct lane *lane)
{
	struct fs_rpc_server *server = lane->server;
	struct fs_rpc_slot *slot = NULL;
	FS_LOCK(&server->mutex);
	while (!server->closing && !(slot = (struct fs_rpc_slot *)fs_queue_take(&lane->queue)))
		fs_idlers_wait(&lane->idle, &server->mutex);
	if (!slot)
		return NULL;
	/* Those that it has held up. */
	if (slot->place.is_large)
		fs_idlers_wake_all(&lane->idle);
	lane->is_suspect = false;
	slot->woken = false;
	slot->exchange.context.caller_gone = slot->caller_gone;
	return slot;
}

/* Returns the pause for its answer. */
static uint32_t finish(struct lane *lane, const struct fs_queued *place)
{
	FS_LOCK(&lane->server->mutex);
	fs_queue_finish(&lane->queue, place);
	return fs_queue_pause_ms(&lane->queue, NULL);
}

/* Consumes `error`. A caller whose query the closing has cut off is still there, and may ask again. */
static struct fs_error *blame_closing(struct fs_rpc_server *server, struct fs_error *error)
{
	FS_LOCK(&server->mutex);
	if (!server->closing)
		return error;
	fs_error_free(error);
	return fs_error_new(FS_UNAVAILABLE, "the aggregator is stopping");
}

static void *work(void *context)
{
	struct lane *lane = context;
	const struct fs_rpc_routes *routes = lane->server->routes;
	bool is_door = lane->service == &door_service;
	for (struct fs_rpc_slot *slot; (slot = dequeue(lane));) {
		struct fs_error *error =
			is_door ? fs_rpc_authorise(routes, &slot->exchange)
					  ?: fs_gate_admit(slot->pipe, slot->exchange.context.role)
				: fs_rpc_invoke_within_cost(routes, &slot->exchange, &slot->caller_gone);
		uint32_t pause_ms = finish(lane, &slot->place);
		if (error && error->code == FS_GONE && lane->service->cost)
			error = blame_closing(lane->server, error);
		bool goes_on = !error && (is_door || slot->exchange.context.parked);
		if (goes_on) {
			slot->from_stranger = false;
			error = is_door ? enqueue(slot, &pause_ms) : park(slot);
		}
		if (error || !goes_on)
			respond(slot, error, pause_ms);
	}
	return NULL;
}

static struct fs_error *start_lanes(struct fs_rpc_server *server)
{
	size_t services = server->routes->service_count;
	FS_NEED(FS_ARENA_NEW(&server->arena, server->lanes, services + 1));
	for (size_t i = 0; i <= services; i++) {
		struct lane *lane = &server->lanes[server->lane_count++];
		lane->service = i < services ? &server->routes->services[i] : &door_service;
		unsigned threads = lane->service->threads;
		lane->server = server;
		fs_queue_init(&lane->queue, lane->service);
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
	for (size_t i = 0; i < server->lane_count; i++)
		count += fs_queue_capacity(&server->lanes[i].queue);
	FS_LOCK(&server->mutex);
	return provide_slots(server, count);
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
	result = result ?: nng_pipe_notify(server->socket, NNG_PIPE_EV_REM_POST, on_pipe_removed, server);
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

bool fs_rpc_server_is_stuck(struct fs_rpc_server *server)
{
	FS_LOCK(&server->mutex);
	bool is_stuck = false;
	for (size_t i = 0; i < server->lane_count; i++) {
		is_stuck |= server->lanes[i].is_suspect;
		/* Calls that may rightly take long have a bound of their own. */
		server->lanes[i].is_suspect =
			!server->lanes[i].service->cost && !fs_queue_is_empty(&server->lanes[i].queue);
	}
	return is_stuck;
}

static void wake_lanes_to_close(struct fs_rpc_server *server)
{
	FS_LOCK(&server->mutex);
	server->closing = true;
	/* Which ends the queries that run. */
	FS_ARRAY_EACH(slot, &server->slots)
		(*slot)->caller_gone = true;
	for (size_t i = 0; i < server->lane_count; i++)
		fs_idlers_wake_all(&server->lanes[i].idle);
}

void fs_rpc_server_close(struct fs_rpc_server *server)
{
	if (!server)
		return;
	wake_lanes_to_close(server);
	for (size_t i = 0; i < server->lane_count; i++)
		for (unsigned j = 0; j < server->lanes[i].thread_count; j++)
			pthread_join(server->lanes[i].threads[j], NULL);
	FS_ARRAY_EACH(slot, &server->slots)
		nng_aio_stop((*slot)->aio);
	nng_close(server->socket);
	FS_ARRAY_EACH(slot, &server->slots) {
		nng_aio_free((*slot)->aio);
		fs_rpc_exchange_fini(&(*slot)->exchange);
	}
	fs_array_fini(&server->slots);
	FS_MAP_EACH(struct caller, caller, &server->callers)
		free(caller->precedent);
	fs_map_fini(&server->callers);
	fs_listeners_free(server->listeners);
	fs_arena_fini(&server->arena);
	free(server);
}
