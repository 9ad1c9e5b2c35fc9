/* The relay behind a real server, with made-up agents. */
#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>

#include "aggregator/relay/internal.h"
#include "cli/inspect/relayed.h"
#include "common/base/procfs.h"
#include "common/base/random.h"
#include "proto/clocks.h"
#include "proto/rpc/server.h"
#include "proto/rpc/wire.h"
#include "proto/stream.h"
#include "tests/unit/support.h"

static struct fs_store *store;
static struct fs_relay *relay;
static struct fs_rpc_server *server;
static struct fs_rpc_client *agents;
static struct fs_relay_line operators = { .timeout = FS_MINUTE };
static const char *url;
static int dir;

static struct fs_error *authenticate(void *state FS_UNUSED, struct fs_rpc_context *context)
{
	context->role = fs_role_named(context->token) ?: FS_ROLE_AGENT;
	context->token_name = context->token;
	return NULL;
}

/* Without its chores, the relay's time passes only when a test says so. */
static int serve(void **state)
{
	static struct fs_rpc_service service;
	static const struct fs_rpc_routes routes = { &service, 1, authenticate, NULL };
	struct fs_certificate authority, certificate;
	require(set_up(state) == 0);
	assert_ok(fs_store_table[0]->open(&(struct fs_store_settings){ .data_dir = scratch_dir }, &store));
	assert_ok(fs_dir_open(scratch_dir, &dir));
	assert_ok(fs_relay_open(store, dir, &relay));
	service = fs_relay_service(relay);
	assert_ok(fs_authority_create(&arena, &authority));
	assert_ok(fs_authority_issue(&arena, &authority, "any", &certificate));
	assert_ok(fs_rpc_server_open(&routes, &certificate, &server));
	assert_ok(fs_listeners_add(fs_rpc_server_listeners(server), "tcp://127.0.0.1:0", &url));
	assert_ok(fs_rpc_client_open(url, &(struct fs_credentials){ .token = "agent" }, &agents));
	assert_ok(
		fs_rpc_client_open(url, &(struct fs_credentials){ .token = "operator" }, &operators.client));
	return 0;
}

static int stop(void **state)
{
	fs_rpc_client_close(agents);
	fs_rpc_client_close(operators.client);
	fs_rpc_server_close(server);
	fs_relay_close(relay);
	fs_store_close(store);
	close(dir);
	return tear_down(state);
}

static void pass_time(int64_t duration)
{
	FS_LOCK(&relay->mutex);
	fs_agents_keep_time(relay, fs_clock_boot() + duration);
}

static struct fs_error *call(struct fs_rpc_client *client, const char *method,
			     const ProtobufCMessage *request, void *ret)
{
	struct fs_rpc_call rpc = { &fs__relay__descriptor, method, request, FS_MINUTE, .arena = &arena };
	FS_TRY(fs_rpc_call(client, &rpc));
	memcpy(ret, &rpc.reply, sizeof rpc.reply);
	return NULL;
}

static ProtobufCBinaryData noise(size_t size)
{
	uint8_t *bytes = fs_arena_alloc(&arena, size, 1);
	fs_random_bytes(bytes, size);
	return fs_bytes(bytes, size);
}

static Fs__AwaitReply *ask_for_jobs(const Fs__AwaitRequest *agent)
{
	Fs__AwaitReply *reply = NULL;
	assert_ok(call(agents, "Await", &agent->base, &reply));
	require(reply);
	return reply;
}

static Fs__AwaitRequest *make_agent(const char *name, const char *machine_id)
{
	Fs__AwaitRequest *agent;
	require(FS_MESSAGE_NEW(&arena, agent, await_request) && FS_MESSAGE_NEW(&arena, agent->host, host));
	agent->host->name = name;
	agent->host->machine_id = machine_id;
	agent->key = noise(FS_SECRET_SIZE);
	return agent;
}

static Fs__AwaitRequest *connect_agent(const char *name, const char *machine_id)
{
	Fs__AwaitRequest *agent = make_agent(name, machine_id);
	ask_for_jobs(agent);
	return agent;
}

static ProtobufCBinaryData take_ticket(const Fs__AwaitRequest *agent)
{
	const Fs__AwaitReply *reply = ask_for_jobs(agent);
	require(reply->n_begin == 1);
	return reply->begin[0]->ticket;
}

static struct fs_error *start_listing(const char *host, const char *service, Fs__StartReply **ret)
{
	Fs__Order order = FS__ORDER__INIT;
	Fs__StartRequest request = FS__START_REQUEST__INIT;
	order.service = service;
	request.order = &order;
	request.host = host;
	return fs_relayed_start(&arena, &operators, &request, ret);
}

static struct fs_error *post(ProtobufCBinaryData ticket, uint64_t offset, ProtobufCBinaryData data, bool last,
			     bool *ret_full)
{
	Fs__InspectEnd end = FS__INSPECT_END__INIT;
	Fs__PostRequest request = FS__POST_REQUEST__INIT;
	Fs__PostReply *reply = NULL;
	request.ticket = ticket;
	request.offset = offset;
	request.data = data;
	request.end = last ? &end : NULL;
	FS_TRY(call(agents, "Post", &request.base, &reply));
	require(reply);
	*ret_full = reply->full;
	return NULL;
}

/* A stream of one listing, with `ballast` bytes that do not compress in a field of a later version. */
static ProtobufCBinaryData make_stream(size_t ballast)
{
	Fs__RelayEvent event = FS__RELAY_EVENT__INIT;
	Fs__ProcessList list = FS__PROCESS_LIST__INIT;
	ProtobufCBinaryData bytes = noise(ballast);

	FS_AUTO(buffer) struct fs_buffer value = { 0 };
	fs_buffer_put_varint(&value, bytes.len);
	fs_buffer_append(&value, bytes.data, bytes.len);
	ProtobufCMessageUnknownField field = { 99, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, value.size,
					       value.data };
	list.base.n_unknown_fields = 1;
	list.base.unknown_fields = &field;
	event.list = &list;
	FS_AUTO(buffer) struct fs_buffer stream = { 0 };
	assert_ok(fs_stream_append(&event.base, &stream));
	return fs_bytes(fs_arena_copy(&arena, stream.data, stream.size), stream.size);
}

struct heard {
	size_t events, bytes;
	char ends[FS_ERROR_TEXT_MAX]; /* "HOST: MESSAGE;" for each */
};

static struct fs_error *count_event(void *state, const struct fs_peer *peer FS_UNUSED,
				    const Fs__RelayEvent *event)
{
	struct heard *heard = state;
	heard->events++;
	heard->bytes += protobuf_c_message_get_packed_size(&event->base);
	return NULL;
}

static struct fs_error *note_end(void *state, const struct fs_peer *peer, const Fs__InspectEnd *end)
{
	char *ends = ((struct heard *)state)->ends;
	snprintf(ends + strlen(ends), FS_ERROR_TEXT_MAX - strlen(ends), "%s: %s;", peer->joined->host->name,
		 end->message);
	return NULL;
}

static struct fs_error *follow(const Fs__StartReply *started, struct heard *heard)
{
	FS_AUTO(arena) struct fs_arena own = { 0 };
	return fs_relayed_follow(&own, &operators, started,
				 &(struct fs_relay_listener){ count_event, note_end, .state = heard });
}

TEST(only_the_agent_that_was_asked_can_see_or_answer_an_order)
{
	Fs__AwaitRequest *asked = connect_agent("web-1", "1"), *other = connect_agent("web-2", "2");
	Fs__StartReply *started = NULL;
	assert_ok(start_listing("web-1", "", &started));
	require(started);
	other->host = asked->host;
	assert_int_equal(ask_for_jobs(other)->n_begin, 0);
	bool full = false;
	assert_fails(post(noise(FS_SECRET_SIZE), 0, make_stream(0), true, &full), FS_GONE, "no inspection");
	assert_fails(post(other->key, 0, make_stream(0), true, &full), FS_GONE, "no inspection");
	assert_fails(post(noise(1), 0, make_stream(0), true, &full), FS_MALFORMED, "has 1 bytes");
	Fs__FollowRequest request = FS__FOLLOW_REQUEST__INIT;
	Fs__FollowReply *reply = NULL;
	request.session = started->session;
	assert_fails(call(agents, "Follow", &request.base, &reply), FS_DENIED, "needs the role operator");
	request.session = take_ticket(asked);
	assert_fails(call(operators.client, "Follow", &request.base, &reply), FS_GONE,
		     "given the inspection up");
}

TEST(a_post_that_is_repeated_counts_once_and_one_out_of_turn_is_refused)
{
	Fs__AwaitRequest *agent = connect_agent("web", "1");
	Fs__StartReply *started = NULL;
	assert_ok(start_listing("web", "", &started));
	ProtobufCBinaryData ticket = take_ticket(agent), stream = make_stream(0);
	bool full = false;
	assert_ok(post(ticket, 0, stream, false, &full));
	assert_fails(post(ticket, stream.len + 1, stream, false, &full), FS_MALFORMED, "not the next");
	assert_fails(post(ticket, stream.len, noise(FS_PIECE_MAX + 1), false, &full), FS_MALFORMED,
		     "too large");
	assert_ok(post(ticket, 0, stream, true, &full));
	struct heard heard = { 0 };
	assert_ok(follow(started, &heard));
	assert_int_equal(heard.events, 1);
}

struct follower {
	const Fs__StartReply *started;
	struct heard heard;
};

static void *follow_on_a_thread(void *context)
{
	struct follower *follower = context;
	return follow(follower->started, &follower->heard);
}

TEST(a_result_over_the_request_limit_arrives_though_the_relay_holds_only_part_of_it)
{
	Fs__AwaitRequest *agent = connect_agent("web", "1");
	Fs__StartReply *started = NULL;
	assert_ok(start_listing("web", "", &started));
	ProtobufCBinaryData ticket = take_ticket(agent), stream = make_stream(FS_REQUEST_MAX + 2 * FS_MIB);
	struct follower follower = { .started = started };
	pthread_t thread = 0;
	for (size_t done = 0; done < stream.len;) {
		size_t size = FS_MIN(stream.len - done, FS_PIECE_MAX);
		bool full = false;
		assert_ok(post(ticket, done, fs_bytes(stream.data + done, size), done + size == stream.len,
			       &full));
		if (full && !thread)
			pthread_create(&thread, NULL, follow_on_a_thread, &follower);
		done += full ? 0 : size;
	}
	require(thread);
	struct fs_error *error = NULL;
	pthread_join(thread, (void **)&error);
	assert_ok(error);
	assert_true(follower.heard.events == 1 && follower.heard.bytes > FS_REQUEST_MAX);
}

TEST(a_damaged_or_missing_answer_costs_only_that_hosts)
{
	Fs__AwaitRequest *good = connect_agent("good", "1"), *bad = connect_agent("bad", "2");
	connect_agent("deaf", "3");
	Fs__StartReply *started = NULL;
	assert_ok(start_listing("", "*", &started));
	bool full = false;
	assert_ok(post(take_ticket(bad), 0, fs_bytes("\1\0\0\0x", 5), true, &full));
	assert_ok(post(take_ticket(good), 0, make_stream(0), true, &full));
	pass_time(2 * AGENT_PATIENCE);
	struct heard heard = { 0 };
	assert_ok(follow(started, &heard));
	assert_int_equal(heard.events, 1);
	assert_non_null(strstr(heard.ends, "bad: the agent's answer is damaged"));
	assert_non_null(strstr(heard.ends, "good: ;deaf: the agent does not answer"));
	assert_fails(start_listing("deaf", "", &started), FS_UNAVAILABLE, "host deaf is offline");
}

TEST(the_agent_is_told_when_the_operator_has_fallen_silent)
{
	Fs__AwaitRequest *agent = connect_agent("web", "1");
	Fs__StartReply *started = NULL;
	assert_ok(start_listing("web", "", &started));
	Fs__JobState job = FS__JOB_STATE__INIT, *jobs[] = { &job };
	job.ticket = take_ticket(agent);
	agent->jobs = jobs;
	agent->n_jobs = 1;
	assert_int_equal(ask_for_jobs(agent)->n_abandon, 0);
	pthread_mutex_lock(&relay->mutex);
	fs_sessions_keep_time(relay, fs_clock_boot() + FS_MINUTE);
	pthread_mutex_unlock(&relay->mutex);
	assert_int_equal(ask_for_jobs(agent)->n_abandon, 1);
	FS_AUTO(buffer) struct fs_buffer log = { 0 };
	assert_ok(fs_file_read(dir, FS_AUDIT_FILE, FS_MIB, &log));
	assert_non_null(strstr(fs_buffer_text(&log),
			       "\"outcome\":\"abandoned\",\"reason\":\"the caller fell silent\""));
}

TEST(two_machines_of_one_name_are_told_apart_by_their_ids)
{
	Fs__AwaitRequest *first = connect_agent("web", "aa"), *second = connect_agent("web", "bb");
	Fs__StartReply *started = NULL;
	assert_fails(start_listing("web", "", &started), FS_GONE, "--host web@aa or --host web@bb");
	assert_ok(start_listing("web@bb", "", &started));
	assert_int_equal(ask_for_jobs(first)->n_begin, 0);
	take_ticket(second);
}

static nng_aio *send_poll(nng_socket socket, nng_ctx *context, const char *name)
{
	Fs__AwaitRequest *agent = make_agent(name, "1");
	agent->wait_ms = 60000;
	FS_AUTO(buffer) struct fs_buffer body = { 0 };
	assert_ok(fs_message_compress(&agent->base, &body));
	Fs__Clocks clocks = fs_clocks_read();
	Fs__Request request = FS__REQUEST__INIT;
	request.protocol_version = FS_PROTOCOL_VERSION;
	request.method = "fleetstack.v1.Relay/Await";
	request.clocks = &clocks;
	request.body = fs_bytes(body.data, body.size);
	nng_msg *message = NULL;
	nng_aio *aio = NULL;
	assert_ok(fs_wire_pack(&request.base, &message));
	require(nng_ctx_open(context, socket) == 0 && nng_aio_alloc(&aio, NULL, NULL) == 0);
	nng_aio_set_msg(aio, message);
	nng_ctx_send(*context, aio);
	nng_aio_wait(aio);
	require(nng_aio_result(aio) == 0);
	nng_ctx_recv(*context, aio);
	return aio;
}

static size_t count_agents(void)
{
	FS_LOCK(&relay->mutex);
	return fs_map_count(&relay->agents);
}

TEST(thousands_of_polls_wait_without_threads_and_each_can_be_woken)
{
	enum {
		POLLS = 2000,
		AT_ONCE = 100,
		ON_A_CONNECTION = 10, /* within the limit on its calls */
	};
	static nng_aio *polls[POLLS];
	static nng_ctx contexts[POLLS];
	static nng_socket sockets[POLLS / ON_A_CONNECTION];
	for (size_t i = 0; i < FS_COUNT(sockets); i++)
		require(nng_req0_open(&sockets[i]) == 0 && nng_dial(sockets[i], url, NULL, 0) == 0);
	for (size_t i = 0; i < POLLS; i++) {
		polls[i] = send_poll(sockets[i / ON_A_CONNECTION], &contexts[i],
				     fs_arena_printf(&arena, "web-%zu", i));
		for (int64_t deadline = fs_clock_boot() + FS_MINUTE;
		     (i + 1) % AT_ONCE == 0 && count_agents() <= i; usleep(1000))
			require(fs_clock_boot() < deadline);
	}
	struct fs_proc_stat stat;
	assert_ok(fs_proc_stat(getpid(), &stat));
	assert_in_range(stat.threads, 1, 50);
	Fs__StartReply *started = NULL;
	assert_ok(start_listing("", "*", &started));
	for (size_t i = 0; i < POLLS; i++) {
		nng_aio_wait(polls[i]);
		require(nng_aio_result(polls[i]) == 0);
		nng_msg *message = nng_aio_get_msg(polls[i]);
		Fs__Response *response = NULL;
		Fs__AwaitReply *reply = NULL;
		assert_ok(fs_message_unpack(&arena, &fs__response__descriptor, nng_msg_body(message),
					    nng_msg_len(message), &response));
		assert_ok(fs_message_decompress(&arena, &fs__await_reply__descriptor, response->body.data,
						response->body.len, &reply));
		assert_int_equal(reply->n_begin, 1);
		nng_msg_free(message);
		nng_aio_free(polls[i]);
	}
	for (size_t i = 0; i < FS_COUNT(sockets); i++)
		nng_close(sockets[i]);
}

TEST(the_relay_knows_200000_agents_and_no_more)
{
	const Fs__AwaitRequest *last = make_agent("last", "1"), *extra = make_agent("extra", "1");
	Fs__AwaitReply *reply = NULL;
	for (uint32_t key = 1; key < 200000; key++)
		require(fs_map_put(&relay->agents, &key, sizeof key, sizeof(struct agent), NULL));
	ask_for_jobs(last);
	assert_fails(call(agents, "Await", &extra->base, &reply), FS_UNAVAILABLE, "limit of 200000 agents");
	ask_for_jobs(last);
}

#undef CASE
#define CASE(name) cmocka_unit_test_setup_teardown(name, serve, stop)

RUN_CASES(CASE(the_relay_knows_200000_agents_and_no_more),
	  CASE(only_the_agent_that_was_asked_can_see_or_answer_an_order),
	  CASE(a_post_that_is_repeated_counts_once_and_one_out_of_turn_is_refused),
	  CASE(a_result_over_the_request_limit_arrives_though_the_relay_holds_only_part_of_it),
	  CASE(a_damaged_or_missing_answer_costs_only_that_hosts),
	  CASE(the_agent_is_told_when_the_operator_has_fallen_silent),
	  CASE(two_machines_of_one_name_are_told_apart_by_their_ids),
	  CASE(thousands_of_polls_wait_without_threads_and_each_can_be_woken))
