/* The defects of nng 1.5.2 that need a fault made on purpose, or less patience than the product has. */
#include <errno.h>
#include <netinet/in.h>
#include <nng/nng.h>
#include <nng/protocol/reqrep0/rep.h>
#include <nng/protocol/reqrep0/req.h>
#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/random.h"
#include "proto/clocks.h"
#include "proto/ingest.pb-c.h"
#include "proto/rpc/client.h"
#include "proto/rpc/nng_shims.h"
#include "proto/rpc/server.h"
#include "proto/rpc/wire.h"
#include "tests/unit/support.h"

static struct fs_certificate authority, certificate;
static sem_t happened;
static _Atomic int cursed_port; /* the next send from it fails */
static _Atomic bool is_impatient;
static _Atomic int callers, resending_callers, accepting_listener, newest_pipe;

// NOLINTBEGIN(clang-diagnostic-reserved-*): names that the tools fix
long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f);
void __real_nng_aio_set_timeout(nng_aio *aio, nng_duration timeout);
void __wrap_nng_aio_set_timeout(nng_aio *aio, nng_duration timeout);

/* nng reads EBADF as it does EPIPE, which the shim would hide. */
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	struct sockaddr_in own = { 0 };
	if (number != SYS_sendmsg ||
	    getsockname((int)a, (struct sockaddr *)&own, &(socklen_t){ sizeof own }) < 0 ||
	    ntohs(own.sin_port) != cursed_port)
		return __real_syscall(number, a, b, c, d, e, f);
	cursed_port = 0;
	errno = EBADF;
	return -1;
}

void __wrap_nng_aio_set_timeout(nng_aio *aio, nng_duration timeout)
{
	__real_nng_aio_set_timeout(aio, is_impatient && timeout > 0 ? 100 : timeout);
}

/* nng never frees the connections that came to a dead listener. */
const char *__lsan_default_suppressions(void);
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
	return "leak:libnng.so\n";
}
// NOLINTEND(clang-diagnostic-reserved-*)

static struct fs_error *authenticate(void *state FS_UNUSED, struct fs_rpc_context *context)
{
	context->role = FS_ROLE_AGENT;
	return NULL;
}

/* The reply is as large as the token says. */
static struct fs_error *push(struct fs_rpc_context *context, const void *request FS_UNUSED, void *message)
{
	/* The caller's socket is private, but it is in this process, and only a REQ socket has the option. */
	for (uint32_t id = 1; id < 1000; id++) {
		nng_duration resend;
		if (nng_socket_get_ms((nng_socket){ id }, NNG_OPT_REQ_RESENDTIME, &resend) != 0)
			continue;
		callers++;
		resending_callers += resend != NNG_DURATION_INFINITE;
	}
	Fs__PushReply *reply = message;
	size_t size = strtoul(context->token, NULL, 10);
	uint8_t *noise;
	FS_NEED(FS_ARENA_NEW(context->arena, reply->missing_stacks, 1) &&
		FS_ARENA_NEW(context->arena, noise, size));
	fs_random_bytes(noise, size);
	reply->missing_stacks[reply->n_missing_stacks++] = fs_bytes(noise, size);
	return NULL;
}

static void on_hangup(void *state FS_UNUSED, int connection FS_UNUSED)
{
	sem_post(&happened);
}

static const struct fs_rpc_method methods[] = { { "Push", FS_ROLE_AGENT, push } };
static const struct fs_rpc_service service = {
	&fs__ingest__descriptor, methods, 1, .threads = 1, .queue_max = 8, .on_hangup = on_hangup
};
static const struct fs_rpc_routes routes = { &service, 1, .authenticate = authenticate };

static void prepare(void)
{
	sem_init(&happened, 0, 0);
	callers = resending_callers = 0;
	assert_ok(fs_authority_create(&arena, &authority));
	assert_ok(fs_authority_issue(&arena, &authority, FS_TLS_SERVER_NAME, &certificate));
}

static struct fs_rpc_server *serve(const char *wish, const char **ret_url)
{
	struct fs_rpc_server *server = NULL;
	prepare();
	assert_ok(fs_rpc_server_open(&routes, &certificate, &server));
	assert_ok(fs_listeners_add(fs_rpc_server_listeners(server), wish, ret_url));
	return server;
}

static int port_of(const char *url)
{
	return (int)strtol(strrchr(url, ':') + 1, NULL, 10);
}

/* With next to no room for what it is sent. */
static int connect_to(int port)
{
	struct sockaddr_in place = { AF_INET, htons((uint16_t)port), .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	require(fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ 4096 }, sizeof(int)) == 0 &&
		connect(fd, (struct sockaddr *)&place, sizeof place) == 0);
	return fd;
}

static struct fs_error *call(const char *url, int64_t timeout)
{
	FS_AUTO(rpc_client) struct fs_rpc_client *client = NULL;
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	FS_TRY(fs_rpc_client_open(
		url, &(struct fs_credentials){ .token = "1", .authority = authority.certificate }, &client));
	return fs_rpc_call(client, &(struct fs_rpc_call){ &fs__ingest__descriptor, "Push", &request.base,
							  timeout, .arena = &arena });
}

static void await_event(void)
{
	require(sem_timedwait(&happened, &(struct timespec){ .tv_sec = fs_clock_wall() / FS_SECOND + 60 }) ==
		0);
}

TEST(the_watchdog_revives_a_listener_that_a_failed_handshake_has_killed)
{
	const char *const wishes[] = { "tcp://127.0.0.1:0", "tls+tcp://127.0.0.1:0" };
	for (size_t i = 0; i < FS_COUNT(wishes); i++) {
		const char *url = NULL;
		FS_AUTO(rpc_server) struct fs_rpc_server *server = serve(wishes[i], &url);
		cursed_port = port_of(url);
		assert_true(fs_failed(call(url, FS_MINUTE)));
		assert_fails(call(url, 300 * FS_MILLISECOND), FS_TIMEOUT, "");
		for (int64_t deadline = fs_clock_boot() + FS_MINUTE;
		     fs_failed(call(url, 500 * FS_MILLISECOND));) {
			require(fs_clock_boot() < deadline);
			fs_listeners_check(fs_rpc_server_listeners(server));
		}
	}
}

static int finish(nng_aio *aio)
{
	nng_aio_wait(aio);
	return nng_aio_result(aio);
}

/* In the greeting that second read is the first to learn of the break. Left to wait, it leaks the connection.
 */
TEST(a_read_after_a_tls_connection_has_broken_fails_at_once)
{
	struct fs_tls_server *tls = NULL;
	nng_stream_listener *listener = NULL;
	nng_aio *aio = NULL;
	int port = 0;
	prepare();
	assert_ok(fs_nng_start() ?: fs_tls_server_new(&certificate, &tls));
	require(nng_stream_listener_alloc(&listener, "tls+tcp://127.0.0.1:0") == 0 &&
		nng_stream_listener_set_ptr(listener, NNG_OPT_TLS_CONFIG, fs_tls_server_config(tls)) == 0 &&
		nng_stream_listener_set_bool(listener, NNG_OPT_TCP_NODELAY, true) == 0 &&
		nng_stream_listener_listen(listener) == 0 && nng_aio_alloc(&aio, NULL, NULL) == 0 &&
		nng_stream_listener_get_int(listener, NNG_OPT_TCP_BOUND_PORT, &port) == 0);
	nng_aio_set_timeout(aio, 60000);
	nng_stream_listener_accept(listener, aio);
	close(connect_to(port));
	require(finish(aio) == 0);
	nng_stream *stream = nng_aio_get_output(aio, 0);
	for (int round = 0; round < 2; round++) {
		char byte;
		nng_aio_set_iov(aio, 1, &(nng_iov){ &byte, 1 });
		nng_stream_recv(stream, aio);
		int result = finish(aio);
		assert_true(result == NNG_ECRYPTO || (round == 0 && result == NNG_ECONNSHUT));
	}
	nng_stream_free(stream);
	nng_stream_listener_free(listener);
	nng_aio_free(aio);
	fs_tls_server_free(tls);
}

static void on_sent(void *context FS_UNUSED)
{
	sem_post(&happened);
}

/* Left to wait for room, it would stop nng from closing any socket of the process. */
TEST(a_long_send_after_a_tls_connection_has_broken_fails)
{
	const char *url = NULL;
	struct fs_rpc_server *server = serve("tls+tcp://127.0.0.1:0", &url);
	nng_stream_dialer *dialer = NULL;
	nng_aio *aio = NULL, *sending = NULL;
	require(nng_stream_dialer_alloc(&dialer, url) == 0 && nng_aio_alloc(&aio, NULL, NULL) == 0 &&
		nng_stream_dialer_set_int(dialer, NNG_OPT_TLS_AUTH_MODE, NNG_TLS_AUTH_MODE_NONE) == 0 &&
		nng_stream_dialer_set_bool(dialer, NNG_OPT_TCP_NODELAY, true) == 0 &&
		nng_aio_alloc(&sending, on_sent, NULL) == 0);
	nng_stream_dialer_dial(dialer, aio);
	require(finish(aio) == 0);
	nng_stream *stream = nng_aio_get_output(aio, 0);
	nng_iov bytes = { fs_arena_alloc(&arena, 1, 8 * FS_KIB), 8 * FS_KIB };
	for (int result = 0; !result; result = finish(aio)) {
		nng_aio_set_iov(aio, 1, &bytes);
		nng_stream_recv(stream, aio);
		nng_aio_wait(aio);
		fs_rpc_server_close(fs_take(server));
	}
	nng_stream_close(stream);
	do {
		nng_aio_set_iov(sending, 1, &bytes);
		nng_stream_send(stream, sending);
		await_event();
	} while (finish(sending) == 0);
	nng_stream_free(stream);
	nng_stream_dialer_free(dialer);
	nng_aio_free(aio);
	nng_aio_free(sending);
}

static void on_added(nng_pipe pipe, nng_pipe_ev event FS_UNUSED, void *context FS_UNUSED)
{
	newest_pipe = nng_pipe_id(pipe);
	accepting_listener = nng_listener_id(nng_pipe_listener(pipe));
	sem_post(&happened);
}

/* As a crowd's handshakes do, these take all of nng's threads. */
struct chores {
	sem_t gate;
	nng_aio *aios[32];
};

static void occupy_thread(void *gate)
{
	sem_wait(gate);
}

static void start_chores(struct chores *chores)
{
	sem_init(&chores->gate, 0, 0);
	for (size_t i = 0; i < FS_COUNT(chores->aios); i++) {
		require(nng_aio_alloc(&chores->aios[i], occupy_thread, &chores->gate) == 0 &&
			nng_aio_begin(chores->aios[i]));
		nng_aio_finish(chores->aios[i], 0);
	}
}

static void end_chores(struct chores *chores)
{
	for (size_t i = 0; i < FS_COUNT(chores->aios); i++)
		sem_post(&chores->gate);
	for (size_t i = 0; i < FS_COUNT(chores->aios); i++) {
		nng_aio_wait(chores->aios[i]);
		nng_aio_free(chores->aios[i]);
	}
}

TEST(the_watchdog_spares_a_listener_that_is_only_busy)
{
	nng_socket socket, peer;
	struct fs_listeners *listeners = NULL;
	const char *url = NULL;
	prepare();
	assert_ok(fs_nng_start());
	require(nng_rep0_open(&socket) == 0 &&
		nng_pipe_notify(socket, NNG_PIPE_EV_ADD_POST, on_added, NULL) == 0);
	assert_ok(fs_listeners_new(socket, &certificate, &listeners));
	assert_ok(fs_listeners_add(listeners, "tcp://127.0.0.1:0", &url));
	require(nng_req0_open(&peer) == 0 && nng_dial(peer, url, NULL, 0) == 0);
	await_event();
	int first = accepting_listener;

	struct chores chores;
	start_chores(&chores);
	for (int round = 0; round < 10; round++)
		fs_listeners_check(listeners);
	end_chores(&chores);
	await_event();
	assert_int_equal(accepting_listener, first);
	nng_close(peer);
	nng_close(socket);
	fs_listeners_free(listeners);
}

/* The other end of a connection within this process. */
static int far_end(int near)
{
	struct sockaddr_in own = { 0 }, peer = { 0 };
	require(getsockname(near, (struct sockaddr *)&own, &(socklen_t){ sizeof own }) == 0);
	int fd = 0;
	while (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer }) < 0 ||
	       peer.sin_port != own.sin_port)
		require(++fd < 1000);
	return fd;
}

static void *close_socket(void *socket)
{
	nng_close(*(nng_socket *)socket);
	sem_post(&happened);
	return NULL;
}

/* Left to wait for the second part, it would stop nng from closing any connection of the process. */
TEST(a_connection_can_be_closed_between_two_parts_of_a_message)
{
	static nng_socket socket;
	nng_listener listener;
	int port = 0;
	prepare();
	assert_ok(fs_nng_start());
	require(nng_rep0_open(&socket) == 0 &&
		nng_pipe_notify(socket, NNG_PIPE_EV_ADD_POST, on_added, NULL) == 0 &&
		nng_listen(socket, "tcp://127.0.0.1:0", &listener, 0) == 0 &&
		nng_listener_get_int(listener, NNG_OPT_TCP_BOUND_PORT, &port) == 0);
	FS_AUTO(fd) int peer = connect_to(port);
	assert_ok(fs_write_all(peer, "\0SP\0\0\x30\0\0", 8));
	await_event();

	struct chores chores;
	start_chores(&chores);
	assert_ok(fs_write_all(peer, "\0\0\0\0", 4));
	for (int unread = 1; unread; usleep(1000))
		require(ioctl(far_end(peer), FIONREAD, &unread) == 0);
	nng_pipe_close((nng_pipe){ (uint32_t)newest_pipe });
	end_chores(&chores);
	pthread_t closer;
	require(pthread_create(&closer, NULL, close_socket, &socket) == 0);
	await_event();
	pthread_join(closer, NULL);
}

TEST(a_peer_that_never_reads_loses_its_connection_and_keeps_no_context)
{
	const char *url = NULL;
	FS_AUTO(rpc_server) FS_UNUSED struct fs_rpc_server *server = serve("tcp://127.0.0.1:0", &url);
	FS_AUTO(fd) int peer = connect_to(port_of(url));
	Fs__Clocks clocks = fs_clocks_read();
	Fs__Request request = FS__REQUEST__INIT;
	FS_AUTO(buffer) struct fs_buffer body = { 0 };
	FS_AUTO(buffer) struct fs_buffer stream = { 0 };
	assert_ok(fs_message_compress(&((Fs__PushRequest)FS__PUSH_REQUEST__INIT).base, &body));
	request.protocol_version = FS_PROTOCOL_VERSION;
	request.method = "fleetstack.v1.Ingest/Push";
	request.token = "8000000"; /* more than a socket's buffer holds */
	request.clocks = &clocks;
	request.body = fs_bytes(body.data, body.size);
	fs_buffer_append(&stream, "\0SP\0\0\x30\0\0", 8);
	for (int i = 0; i < 4; i++) {
		uint64_t size = htobe64(4 + protobuf_c_message_get_packed_size(&request.base));
		fs_buffer_append(&stream, &size, sizeof size);
		fs_buffer_append(&stream, "\x80\0\0\1", 4);
		assert_ok(fs_message_pack(&request.base, &stream));
	}
	is_impatient = true;
	assert_ok(fs_write_all(peer, stream.data, stream.size));
	await_event();
	is_impatient = false;
	assert_ok(call(url, FS_MINUTE));
}

TEST(nng_never_sends_a_request_again_by_itself)
{
	const char *url = NULL;
	FS_AUTO(rpc_server) FS_UNUSED struct fs_rpc_server *server = serve("tcp://127.0.0.1:0", &url);
	assert_ok(call(url, FS_MINUTE));
	assert_true(callers > 0 && resending_callers == 0);
}

TEST(a_forked_child_gets_an_error_where_nng_would_abort)
{
	assert_ok(fs_nng_start());
	pid_t child = fork();
	if (child == 0)
		_exit(fs_nng_start() ? 0 : 1);
	int status = -1;
	require(child > 0 && waitpid(child, &status, 0) == child);
	assert_int_equal(status, 0);
}

RUN_CASES(CASE(a_long_send_after_a_tls_connection_has_broken_fails),
	  CASE(a_forked_child_gets_an_error_where_nng_would_abort),
	  CASE(nng_never_sends_a_request_again_by_itself),
	  CASE(the_watchdog_revives_a_listener_that_a_failed_handshake_has_killed),
	  CASE(a_read_after_a_tls_connection_has_broken_fails_at_once),
	  CASE(the_watchdog_spares_a_listener_that_is_only_busy),
	  CASE(a_connection_can_be_closed_between_two_parts_of_a_message),
	  CASE(a_peer_that_never_reads_loses_its_connection_and_keeps_no_context))
