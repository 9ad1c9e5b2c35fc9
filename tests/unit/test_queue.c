/* Which call runs next, and how many may wait or be parked. */
#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>
#include <semaphore.h>

#include "proto/clocks.h"
#include "proto/ingest.pb-c.h"
#include "proto/rpc/idlers.h"
#include "proto/rpc/queue.h"
#include "proto/rpc/server.h"
#include "proto/rpc/wire.h"
#include "tests/unit/support.h"

static struct fs_queued *join(struct fs_queue *queue, Fs__Priority priority, bool is_large)
{
	struct fs_queued *call =
		fs_arena_copy(&arena, &(struct fs_queued){ priority, .is_large = is_large }, sizeof *call);
	assert_ok(fs_queue_join(queue, call, 0));
	return call;
}

TEST(crashes_go_first_and_the_backlog_leaves_threads_free)
{
	struct fs_queue queue;
	fs_queue_init(&queue, &(struct fs_rpc_service){ .threads = 4, .queue_max = 3, .ranks_calls = true });
	struct fs_queued *backlog[3], extra = { .priority = FS__PRIORITY__BACKLOG };
	assert_int_equal(fs_queue_pause_ms(&queue, NULL), 0);
	for (size_t i = 0; i < 3; i++)
		backlog[i] = join(&queue, FS__PRIORITY__BACKLOG, false);
	assert_fails(fs_queue_join(&queue, &extra, 0), FS_UNAVAILABLE, "limit of 3");
	assert_true(fs_queue_pause_ms(&queue, NULL) > 0);
	const struct fs_queued *current = join(&queue, FS__PRIORITY__CURRENT, false),
			       *urgent = join(&queue, FS__PRIORITY__URGENT, false);
	const struct fs_queued *const order[] = { urgent, current, backlog[0], backlog[1], NULL };
	for (size_t i = 0; i < FS_COUNT(order); i++)
		assert_ptr_equal(fs_queue_take(&queue), order[i]);
	fs_queue_finish(&queue, backlog[0]);
	assert_ptr_equal(fs_queue_take(&queue), backlog[2]);
}

TEST(only_two_large_calls_run_at_once)
{
	struct fs_queue queue;
	fs_queue_init(&queue, &(struct fs_rpc_service){ .threads = 8, .queue_max = 8, .ranks_calls = true });
	for (size_t i = 0; i < 3; i++)
		join(&queue, FS__PRIORITY__CURRENT, true);
	const struct fs_queued *first = fs_queue_take(&queue);
	require(first && fs_queue_take(&queue) && !fs_queue_take(&queue));
	fs_queue_finish(&queue, first);
	assert_non_null(fs_queue_take(&queue));
}

static sem_t entered, door, answered;

static struct fs_error *authenticate(void *state FS_UNUSED, struct fs_rpc_context *context)
{
	if (fs_equal(context->token, "slow")) {
		sem_post(&entered);
		sem_wait(&door);
		sem_post(&door);
	}
	context->role = FS_ROLE_AGENT;
	return NULL;
}

static struct fs_error *park(struct fs_rpc_context *context, const void *request FS_UNUSED,
			     void *reply FS_UNUSED)
{
	context->parked = !context->caller_gone;
	return NULL;
}

static void on_answered(void *context FS_UNUSED)
{
	sem_post(&answered);
}

/* Makes that many calls, of which the server is to refuse one and hold the others. Returns the refusal. */
static const char *overfill(const char *token, size_t count)
{
	static const struct fs_rpc_method methods[] = { { "Push", FS_ROLE_AGENT, park } };
	static const struct fs_rpc_service service = {
		&fs__ingest__descriptor, methods, 1, .threads = 1, .queue_max = 300, .parked_max = 20
	};
	static const struct fs_rpc_routes routes = { &service, 1, .authenticate = authenticate };
	struct fs_certificate certificate;
	FS_AUTO(rpc_server) struct fs_rpc_server *server = NULL;
	FS_AUTO(buffer) struct fs_buffer body = { 0 };
	const char *url = NULL;
	require(!sem_init(&entered, 0, 0) && !sem_init(&door, 0, 0) && !sem_init(&answered, 0, 0));
	assert_ok(fs_authority_create(&arena, &certificate)
			  ?: fs_rpc_server_open(&routes, &certificate, &server));
	assert_ok(fs_listeners_add(fs_rpc_server_listeners(server), "tcp://127.0.0.1:0", &url));
	assert_ok(fs_message_compress(&((Fs__PushRequest)FS__PUSH_REQUEST__INIT).base, &body));
	Fs__Clocks clocks = fs_clocks_read();
	Fs__Request request = { PROTOBUF_C_MESSAGE_INIT(&fs__request__descriptor),
				FS_PROTOCOL_VERSION,
				"fleetstack.v1.Ingest/Push",
				token,
				.clocks = &clocks,
				.body = fs_bytes(body.data, body.size) };
	struct {
		nng_socket socket;
		nng_aio *aio;
	} * calls;
	require(FS_ARENA_NEW(&arena, calls, count));
	for (size_t i = 0; i < count; i++) {
		nng_msg *message = NULL;
		assert_ok(fs_wire_pack(&request.base, &message));
		require(!nng_req0_open(&calls[i].socket) && !nng_dial(calls[i].socket, url, NULL, 0) &&
			!nng_sendmsg(calls[i].socket, message, 0) &&
			!nng_aio_alloc(&calls[i].aio, on_answered, NULL));
		nng_recv_aio(calls[i].socket, calls[i].aio);
		if (!i && fs_equal(token, "slow"))
			sem_wait(&entered);
	}
	require(sem_timedwait(&answered, &(struct timespec){ .tv_sec = fs_clock_wall() / FS_SECOND + 60 }) ==
		0);
	const Fs__Response *refusal = NULL;
	for (size_t i = 0; i < count; i++) {
		nng_close(calls[i].socket);
		nng_aio_wait(calls[i].aio);
		nng_msg *message = nng_aio_result(calls[i].aio) ? NULL : nng_aio_get_msg(calls[i].aio);
		require(!message || !refusal);
		if (message)
			assert_ok(fs_message_unpack(&arena, &fs__response__descriptor, nng_msg_body(message),
						    nng_msg_len(message), &refusal));
		nng_msg_free(message);
		nng_aio_free(calls[i].aio);
	}
	sem_post(&door);
	require(refusal && refusal->status == FS__STATUS__UNAVAILABLE);
	return refusal->message;
}

TEST(the_first_calls_of_256_connections_wait_for_their_tokens_to_be_checked)
{
	assert_non_null(strstr(overfill("slow", 1 + 256 + 1), "limit of 256 such calls"));
}

TEST(a_service_parks_only_so_many_calls)
{
	assert_non_null(strstr(overfill("quick", 20 + 1), "20 calls wait in the aggregator already"));
}

static struct fs_idlers idlers;
static pthread_mutex_t idlers_mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t has_come;

static void *idle(void *context FS_UNUSED)
{
	FS_LOCK(&idlers_mutex);
	sem_post(&has_come);
	fs_idlers_wait(&idlers, &idlers_mutex);
	return NULL;
}

TEST(the_thread_that_came_last_is_woken_first)
{
	pthread_t threads[3];
	sem_init(&has_come, 0, 0);
	for (size_t i = 0; i < FS_COUNT(threads); i++) {
		require(pthread_create(&threads[i], NULL, idle, NULL) == 0);
		sem_wait(&has_come);
	}
	for (size_t i = FS_COUNT(threads); i--;) {
		pthread_mutex_lock(&idlers_mutex);
		fs_idlers_wake_one(&idlers);
		pthread_mutex_unlock(&idlers_mutex);
		struct timespec patience = { .tv_sec = time(NULL) + 60 };
		assert_int_equal(pthread_timedjoin_np(threads[i], NULL, &patience), 0);
	}
}

RUN_CASES(CASE(the_thread_that_came_last_is_woken_first),
	  CASE(crashes_go_first_and_the_backlog_leaves_threads_free), CASE(only_two_large_calls_run_at_once),
	  CASE(the_first_calls_of_256_connections_wait_for_their_tokens_to_be_checked),
	  CASE(a_service_parks_only_so_many_calls))
