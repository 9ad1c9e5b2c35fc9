#include <errno.h>
#include <nng/nng.h>
#include <nng/protocol/reqrep0/rep.h>
#include <nng/protocol/reqrep0/req.h>
#include <semaphore.h>
#include <sys/socket.h>

#include "common/base/random.h"
#include "proto/clocks.h"
#include "proto/ingest.pb-c.h"
#include "proto/query.pb-c.h"
#include "proto/rpc/client.h"
#include "proto/rpc/nng_shims.h"
#include "proto/rpc/server.h"
#include "proto/rpc/wire.h"
#include "tests/unit/support.h"

static sem_t entered, may_leave;
static struct fs_certificate authority, certificate;

static struct fs_error *authenticate(void *state FS_UNUSED, struct fs_rpc_context *context)
{
	context->role = fs_role_named(context->token);
	return context->role ? NULL : fs_error_new(FS_UNAUTHENTICATED, "unknown token");
}

static struct fs_error *succeed(struct fs_rpc_context *context FS_UNUSED, const void *request FS_UNUSED,
				void *reply FS_UNUSED)
{
	return NULL;
}

static struct fs_error *block(struct fs_rpc_context *context FS_UNUSED, const void *request FS_UNUSED,
			      void *reply FS_UNUSED)
{
	sem_post(&entered);
	sem_wait(&may_leave);
	return NULL;
}

static struct fs_error *refuse(struct fs_rpc_context *context FS_UNUSED, const void *request FS_UNUSED,
			       void *reply FS_UNUSED)
{
	return fs_error_remedy(fs_error_new(FS_GONE, "not here"), "look elsewhere");
}

static const struct fs_rpc_method ingest_methods[] = { { "Push", FS_ROLE_AGENT, succeed } };
static const struct fs_rpc_method query_methods[] = {
	{ "About", FS_ROLE_READER, succeed },
	{ "Hosts", FS_ROLE_READER, succeed },
	{ "Top", FS_ROLE_READER, block },
	{ "Stacks", FS_ROLE_OPERATOR, succeed },
	{ "Crashes", FS_ROLE_READER, succeed },
	{ "Crash", FS_ROLE_READER, refuse },
	{ "Arrivals", FS_ROLE_READER, succeed },
	{ "AllStacks", FS_ROLE_READER, succeed },
	{ "Deepest", FS_ROLE_READER, succeed },
	{ "Exceptions", FS_ROLE_READER, succeed },
	{ "Alerts", FS_ROLE_READER, succeed },
	{ "Memory", FS_ROLE_READER, succeed },
	{ "Groups", FS_ROLE_READER, succeed },
	{ "Calls", FS_ROLE_READER, succeed },
	{ "Releases", FS_ROLE_READER, succeed },
	{ "Diff", FS_ROLE_READER, succeed },
	{ "Outliers", FS_ROLE_READER, succeed },
	{ "Symbols", FS_ROLE_READER, succeed },
	{ "MissingSymbols", FS_ROLE_READER, succeed },
};
static const struct fs_rpc_service services[] = {
	{ &fs__ingest__descriptor, ingest_methods, 1, .threads = 1, .queue_max = 4 },
	{ &fs__query__descriptor, query_methods, FS_COUNT(query_methods), .threads = 1, .queue_max = 1 },
};
static const struct fs_rpc_routes routes = { services, 2, authenticate, NULL };

static struct fs_rpc_server *serve(const char *scheme, const char *name, const char **ret_url)
{
	struct fs_rpc_server *server = NULL;
	sem_init(&entered, 0, 0);
	sem_init(&may_leave, 0, 0);
	assert_ok(fs_authority_create(&arena, &authority));
	assert_ok(fs_authority_issue(&arena, &authority, name, &certificate));
	assert_ok(fs_rpc_server_open(&routes, &certificate, &server));
	assert_ok(fs_listeners_add(fs_rpc_server_listeners(server),
				   fs_arena_printf(&arena, "%s://127.0.0.1:0", scheme), ret_url));
	return server;
}

static struct fs_error *call_with(const char *url, const char *token, const char *method,
				  const ProtobufCMessage *request, int64_t timeout)
{
	FS_AUTO(arena) struct fs_arena own = { 0 };
	FS_AUTO(rpc_client) struct fs_rpc_client *client = NULL;
	const char *trusted = fs_starts_with(url, "tls+") ? authority.certificate : NULL;
	FS_TRY(fs_rpc_client_open(url, &(struct fs_credentials){ .token = token, .authority = trusted },
				  &client));
	const ProtobufCServiceDescriptor *service =
		fs_equal(method, "Push") ? &fs__ingest__descriptor : &fs__query__descriptor;
	return fs_rpc_call(client, &(struct fs_rpc_call){ service, method, request, timeout, .arena = &own });
}

static struct fs_error *call(const char *url, const char *token, const char *method)
{
	static const Fs__Filter empty = FS__FILTER__INIT;
	return call_with(url, token, method, &empty.base, FS_MINUTE);
}

TEST(each_role_may_call_only_its_methods)
{
	const char *url = NULL;
	FS_AUTO(rpc_server) FS_UNUSED struct fs_rpc_server *server = serve("tcp", "any", &url);
	const char *const methods[] = { "Push", "Hosts", "Stacks" }, *const roles[] = { "agent", "reader",
											"operator" };
	const bool allowed[3][3] = { { true, false, false }, { false, true, false }, { false, true, true } };
	for (size_t method = 0; method < 3; method++) {
		assert_fails(call(url, "", methods[method]), FS_UNAUTHENTICATED, "unknown token");
		for (size_t role = 0; role < 3; role++)
			assert_fails(call(url, roles[role], methods[method]),
				     allowed[role][method] ? 0 : FS_DENIED, "");
	}
	assert_fails(call(url, "reader", "Crash"), FS_GONE, "not here; fix: look elsewhere");
	assert_fails(call(url, "reader", "Later"), FS_UNSUPPORTED,
		     "has no method 'fleetstack.v1.Query/Later'");
}

TEST(tls_accepts_only_the_aggregators_name_from_the_tokens_authority)
{
	const char *url = NULL, *other_url = NULL;
	FS_AUTO(rpc_server)
	FS_UNUSED struct fs_rpc_server *server = serve("tls+tcp", FS_TLS_SERVER_NAME, &url);
	assert_ok(call(url, "reader", "Hosts"));
	FS_AUTO(rpc_server)
	FS_UNUSED struct fs_rpc_server *other = serve("tls+tcp", "another-name", &other_url);
	assert_fails(call(other_url, "reader", "Hosts"), FS_UNAVAILABLE, "did not prove");
	assert_fails(call(url, "reader", "Hosts"), FS_UNAVAILABLE, "did not prove");
}

static void *call_top(void *url)
{
	return call(url, "reader", "Top");
}

TEST(a_slow_query_delays_no_push_and_a_full_queue_refuses)
{
	const char *url = NULL;
	FS_AUTO(rpc_server) FS_UNUSED struct fs_rpc_server *server = serve("tcp", "any", &url);
	pthread_t thread;
	pthread_create(&thread, NULL, call_top, (void *)url);
	sem_wait(&entered);
	assert_ok(call(url, "agent", "Push"));

	/* The first that arrives waits in the queue until its deadline; the next finds it full. */
	struct fs_error *error = NULL;
	do {
		fs_error_free(error);
		error = call_with(url, "reader", "Hosts", &((Fs__Filter)FS__FILTER__INIT).base,
				  200 * FS_MILLISECOND);
	} while (error && error->code == FS_TIMEOUT);
	assert_fails(error, FS_UNAVAILABLE, "is busy");
	sem_post(&may_leave);
	pthread_join(thread, (void **)&error);
	assert_ok(error);
}

TEST(giving_up_at_any_moment_of_a_dial_never_hangs)
{
	const char *url = fs_arena_printf(&arena, "ipc://%s/nobody", scratch_dir);
	for (int64_t round = 0; round < 3000; round++)
		assert_true(fs_failed(call_with(url, "reader", "Hosts", &((Fs__Filter)FS__FILTER__INIT).base,
						round % 300 * 2000)));
}

TEST(a_request_over_the_limit_is_not_sent)
{
	Fs__PushReply large = FS__PUSH_REPLY__INIT;
	ProtobufCBinaryData noise = fs_bytes(fs_arena_alloc(&arena, FS_REQUEST_MAX, 1), FS_REQUEST_MAX);
	fs_random_bytes(noise.data, noise.len);
	large.missing_stacks = &noise;
	large.n_missing_stacks = 1;
	assert_fails(call_with("ipc:///nowhere", "agent", "Push", &large.base, FS_MINUTE), FS_LIMIT,
		     "over the limit");
}

static struct fs_error *route_and_invoke(const Fs__Request *request, bool expired)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	struct fs_rpc_exchange exchange = { 0 };
	struct fs_error *error = fs_message_pack(&request->base, &packed)
					 ?: fs_rpc_route(&routes, packed.data, packed.size, &exchange);
	exchange.context.deadline -= expired ? FS_DAY : 0;
	error = error ?: fs_rpc_invoke(&routes, &exchange);
	fs_rpc_exchange_fini(&exchange);
	return error;
}

TEST(the_version_the_deadline_and_the_token_are_checked_before_the_body)
{
	Fs__Clocks clocks = fs_clocks_read();
	Fs__Request request = FS__REQUEST__INIT;
	request.method = "fleetstack.v1.Ingest/Push";
	request.body = fs_bytes("junk", 4);
	assert_fails(route_and_invoke(&request, false), FS_MALFORMED, "lacks its protocol version");
	request.clocks = &clocks;
	request.protocol_version = FS_PROTOCOL_VERSION + 1;
	assert_fails(route_and_invoke(&request, false), FS_UNSUPPORTED, "upgrade the aggregator");
	request.protocol_version = FS_PROTOCOL_VERSION;
	assert_fails(route_and_invoke(&request, true), FS_TIMEOUT, "deadline passed");
	assert_fails(route_and_invoke(&request, false), FS_UNAUTHENTICATED, "");
	request.token = "agent";
	assert_fails(route_and_invoke(&request, false), FS_MALFORMED, "not one zstd frame");
}

TEST(sendmsg_tells_nng_of_a_reset_and_never_of_a_broken_pipe)
{
	int ends[2];
	require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && close(ends[1]) == 0);
	struct msghdr message = { .msg_iov = &(struct iovec){ "x", 1 }, .msg_iovlen = 1 };
	assert_true(sendmsg(ends[0], &message, MSG_NOSIGNAL) == -1 && errno == ECONNRESET);
	close(ends[0]);
}

TEST(the_watchdog_replaces_a_listener_that_has_stopped_accepting)
{
	nng_socket socket, peer;
	struct fs_listeners *listeners = NULL;
	const char *url = NULL;
	assert_ok(fs_authority_create(&arena, &certificate));
	assert_ok(fs_nng_start());
	require(nng_rep0_open(&socket) == 0 && nng_req0_open(&peer) == 0);
	assert_ok(fs_listeners_new(socket, &certificate, &listeners));
	assert_ok(fs_listeners_add(listeners, "tcp://127.0.0.1:0", &url));

	/* Its handle is private, but no other listener is open. */
	int closed = 0;
	for (uint32_t id = 1; id < 1000; id++)
		closed += nng_listener_close((nng_listener){ id }) == 0;
	assert_int_equal(closed, 1);
	assert_int_not_equal(nng_dial(peer, url, NULL, 0), 0);
	for (int64_t deadline = fs_clock_boot() + FS_MINUTE; nng_dial(peer, url, NULL, 0) != 0;
	     usleep(1000)) {
		require(fs_clock_boot() < deadline);
		fs_listeners_check(listeners);
	}
	nng_close(peer);
	nng_close(socket);
	fs_listeners_free(listeners);
}

TEST(a_token_file_survives_windows_and_indenting)
{
	struct fs_credentials credentials;
	assert_ok(fs_authority_create(&arena, &authority));
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_buffer_puts(&text, "\xef\xbb\xbf\r\n  \"secret\" \r\n");
	for (char *rest = fs_arena_strdup(&arena, authority.certificate), *line;
	     (line = fs_text_next_line(&rest));)
		fs_buffer_printf(&text, "    %s\r\n", line);
	assert_ok(fs_credentials_load(&arena, scratch_file("token", text.data, text.size), &credentials));
	assert_string_equal(credentials.token, "secret");
	assert_string_equal(credentials.authority, authority.certificate);

	assert_ok(fs_credentials_load(&arena, scratch_file("token", "secret", 6), &credentials));
	assert_fails(fs_credentials_check(&credentials, "tls+tcp://host:1"), FS_MALFORMED,
		     "lacks the certificate");
	assert_fails(fs_credentials_load(&arena, scratch_file("token", "\n", 1), &credentials), FS_MALFORMED,
		     "does not start with a token");
}

RUN_CASES(CASE(giving_up_at_any_moment_of_a_dial_never_hangs), CASE(each_role_may_call_only_its_methods),
	  CASE(tls_accepts_only_the_aggregators_name_from_the_tokens_authority),
	  CASE(a_slow_query_delays_no_push_and_a_full_queue_refuses),
	  CASE(a_request_over_the_limit_is_not_sent),
	  CASE(the_version_the_deadline_and_the_token_are_checked_before_the_body),
	  CASE(sendmsg_tells_nng_of_a_reset_and_never_of_a_broken_pipe),
	  CASE(the_watchdog_replaces_a_listener_that_has_stopped_accepting),
	  CASE(a_token_file_survives_windows_and_indenting))
