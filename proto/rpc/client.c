#include "proto/rpc/client.h"

#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>
#include <stdio.h>

#include "common/base/log.h"
#include "proto/clocks.h"
#include "proto/rpc/address.h"
#include "proto/rpc/dial.h"
#include "proto/rpc/failover.h"
#include "proto/rpc/nng_shims.h"
#include "proto/rpc/tls_client.h"
#include "proto/rpc/wire.h"

#define REACH_REMEDY                                                                                         \
	"check that fleetstack-aggregator is running and that --server is an address it listens on"
#define TLS_REMEDY "give --server a port on which the aggregator listens with tls+tcp://"

struct fs_rpc_client {
	char *servers;
	struct fs_failover failover;
	const char *url;	 /* of the last attempt */
	struct fs_arena strings; /* of the credentials */
	struct fs_credentials credentials;
	struct fs_tls_client *tls;
	nng_aio *aio;
	nng_socket socket; /* one for each connection, so that nothing of a failed one lingers */
	bool connected;

	pthread_mutex_t mutex;
	pthread_cond_t changed;
	bool finished; /* the dial, send or receive under way */

	bool pipe_lost, cancelled;
};

static void raise_flag(struct fs_rpc_client *client, bool *flag)
{
	FS_LOCK(&client->mutex);
	*flag = true;
	pthread_cond_broadcast(&client->changed);
}

static void on_finished(void *context)
{
	struct fs_rpc_client *client = context;
	raise_flag(client, &client->finished);
}

static void on_pipe_removed(nng_pipe pipe FS_UNUSED, nng_pipe_ev event FS_UNUSED, void *context)
{
	struct fs_rpc_client *client = context;
	raise_flag(client, &client->pipe_lost);
}

/* 0 if the operation finished; else why waiting for it is useless, as an nng error. */
static int await(struct fs_rpc_client *client, int64_t deadline)
{
	FS_LOCK(&client->mutex);
	while (!client->finished && !client->pipe_lost && !client->cancelled)
		if (!fs_wait_until(&client->changed, &client->mutex, deadline))
			return NNG_ETIMEDOUT;
	if (client->finished)
		return 0;
	return client->cancelled ? NNG_ECANCELED : NNG_ECONNRESET;
}

static void disconnect(struct fs_rpc_client *client)
{
	if (client->connected)
		nng_close(client->socket);
	client->connected = false;
}

static int prepare_socket(const struct fs_rpc_client *client, nng_dialer *dialer)
{
	nng_socket socket = client->socket;
	int result = nng_socket_set_size(socket, NNG_OPT_RECVMAXSZ, FS_RESPONSE_MAX);
	result = result ?: nng_socket_set_ms(socket, NNG_OPT_REQ_RESENDTIME, NNG_DURATION_INFINITE);
	result = result ?: nng_socket_set_ms(socket, NNG_OPT_RECONNMINT, INT32_MAX);

	result = result ?: nng_dialer_create(dialer, socket, client->url);
	if (client->tls)
		result = result
				 ?: nng_dialer_set_ptr(*dialer, NNG_OPT_TLS_CONFIG,
						       fs_tls_client_config(client->tls));
	return result;
}

static bool still_connected(struct fs_rpc_client *client)
{
	FS_LOCK(&client->mutex);
	return client->connected && !client->pipe_lost;
}

static struct fs_error *explain(const struct fs_rpc_client *client, int result, const char *doing)
{
	struct fs_error *refusal = client->tls ? fs_tls_client_take_fault(client->tls) : NULL;
	if (refusal)
		return fs_error_wrap(refusal, "%s %s", doing, client->url);
	bool tls_fault = result == NNG_ECRYPTO || result == NNG_EPEERAUTH;
	const char *cause = tls_fault ? "the TLS handshake failed" : nng_strerror(result);
	if (result == NNG_EADDRINVAL)
		cause = "no such host";
	struct fs_error *error = fs_error_new(result == NNG_ETIMEDOUT ? FS_TIMEOUT : FS_UNAVAILABLE,
					      "%s %s: %s", doing, client->url, cause);
	if ((result == NNG_ECONNSHUT || result == NNG_EPROTO) && !client->tls)
		return fs_error_remedy(
			error, "if the aggregator listens with TLS there, start --server with tls+tcp://");
	return fs_error_remedy(error, tls_fault ? TLS_REMEDY : REACH_REMEDY);
}

static struct fs_error *connect_by(struct fs_rpc_client *client, int64_t deadline)
{
	disconnect(client);
	FS_TRY(fs_nng_check(nng_req0_open(&client->socket), "open a socket"));
	client->connected = true;
	client->finished = client->pipe_lost = false;
	nng_dialer dialer = NNG_DIALER_INITIALIZER;
	int result = prepare_socket(client, &dialer);
	struct fs_dial *dial = result ? NULL : fs_dial_start(client->socket, dialer, on_finished, client);
	if (!dial)
		return explain(client, result ?: NNG_ENOMEM, "cannot reach");
	int reason = await(client, deadline);
	result = fs_dial_end(dial);
	client->connected = result == 0;
	/* Only now, as a socket that was left behind must not call us. */
	result = result ?: nng_pipe_notify(client->socket, NNG_PIPE_EV_REM_POST, on_pipe_removed, client);
	result = result && reason ? reason : result;
	return result ? explain(client, result, "cannot reach") : NULL;
}

/* Runs a send or a receive to its end, and returns its nng result. */
static int run(struct fs_rpc_client *client, void (*start)(nng_socket, nng_aio *), int64_t deadline)
{
	client->finished = false;
	start(client->socket, client->aio);
	int reason = await(client, deadline);
	if (reason)
		nng_aio_cancel(client->aio);
	nng_aio_wait(client->aio);
	int result = nng_aio_result(client->aio);
	return result && reason ? reason : result;
}

/* Sends *message and puts the answer in its place. Whatever is there afterwards is the caller's. */
static struct fs_error *exchange(struct fs_rpc_client *client, nng_msg **message, int64_t deadline)
{
	nng_aio_set_msg(client->aio, *message);
	int result = run(client, nng_send_aio, deadline);
	if (!result) {
		*message = NULL;
		result = run(client, nng_recv_aio, deadline);
	}
	if (result)
		return explain(client, result == NNG_ECRYPTO ? NNG_ECONNRESET : result, "no answer from");
	*message = nng_aio_get_msg(client->aio);
	return NULL;
}

static struct fs_error *pack_request(const struct fs_rpc_client *client, const struct fs_rpc_call *call,
				     const struct fs_buffer *body, nng_msg **ret)
{
	Fs__Clocks clocks = fs_clocks_read();
	Fs__Request request = FS__REQUEST__INIT;
	request.protocol_version = FS_PROTOCOL_VERSION;
	FS_NEED(request.method = fs_arena_printf(call->arena, "%s/%s", call->service->name, call->method));
	request.token = client->credentials.token;
	request.timeout_ms = (uint32_t)FS_MIN(call->timeout / FS_MILLISECOND, UINT32_MAX);
	request.clocks = &clocks;
	request.body = fs_bytes(body->data, body->size);
	return fs_wire_pack(&request.base, ret);
}

static struct fs_error *read_response(const struct fs_rpc_client *client, struct fs_rpc_call *call,
				      nng_msg *message)
{
	const Fs__Response *response = NULL;
	struct fs_error *error = fs_message_unpack(call->arena, &fs__response__descriptor,
						   nng_msg_body(message), nng_msg_len(message), &response);
	if (!error) {
		call->retry_after = response->retry_after_ms * FS_MILLISECOND;
		if (response->status != FS__STATUS__OK)
			return fs_error_new(fs_code_of_status(response->status), "%s", response->message);
		const ProtobufCMessageDescriptor *type =
			protobuf_c_service_descriptor_get_method_by_name(call->service, call->method)->output;
		error = fs_message_decompress(call->arena, type, response->body.data, response->body.len,
					      &call->reply);
	}
	if (!error || error->code == FS_NOMEM)
		return error;
	error->code = FS_UNAVAILABLE; /* the request was not at fault */
	return fs_error_remedy(fs_error_wrap(error, "bad answer from %s", client->url), REACH_REMEDY);
}

static struct fs_error *adopt(struct fs_rpc_client *client, const struct fs_credentials *credentials)
{
	FS_AUTO(arena) struct fs_arena strings = { 0 };
	FS_AUTO(tls_client) struct fs_tls_client *tls = NULL;
	struct fs_credentials copy;
	FS_TRY(fs_credentials_copy(&strings, credentials, &copy));
	struct fs_credentials aimed = copy;
	FS_TRY(fs_credentials_aim(&strings, client->url, &aimed));
	if (fs_address_is_tls(client->url))
		FS_TRY(fs_tls_client_new(&aimed, &tls));
	disconnect(client);
	fs_tls_client_free(client->tls);
	fs_arena_fini(&client->strings);
	client->tls = fs_take(tls);
	client->credentials = copy;
	client->strings = strings;
	strings = (struct fs_arena){ 0 };
	return NULL;
}

static void follow_files(struct fs_rpc_client *client)
{
	struct fs_credentials *old = &client->credentials, fresh = { 0 };
	uint64_t stamp = fs_credentials_stamp(old);
	if (stamp == old->stamp)
		return;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_error *error =
		fs_credentials_gather(&arena, old->token_file, &old->tls, client->servers, &fresh);
	bool differs = !error && !fs_credentials_equal(old, &fresh);
	error = differs ? adopt(client, &fresh) : error;
	/* A want of memory or descriptors may pass. */
	if (!error || (error->code != FS_NOMEM && error->code != FS_OS))
		old->stamp = stamp;
	if (error)
		fs_log_failure(FS_LOG_WARNING, "credentials_kept",
			       fs_error_wrap(error, "the old credentials stay"));
	else if (differs)
		fs_log(FS_LOG_INFO, "credentials_replaced", "%s or its authority has changed",
		       old->token_file);
}

static struct fs_error *turn_to(struct fs_rpc_client *client, const char *url)
{
	const char *former = client->url;
	client->url = url;
	struct fs_error *error = url == former ? NULL : adopt(client, &client->credentials);
	client->url = error ? former : url;
	return error;
}

static bool is_cancelled(struct fs_rpc_client *client)
{
	FS_LOCK(&client->mutex);
	return client->cancelled;
}

static struct fs_error *call_one(void *context, struct fs_rpc_call *call, struct fs_call_attempt *attempt)
{
	struct fs_rpc_client *client = context;
	FS_TRY(turn_to(client, attempt->url));
	call->retry_after = 0;
	FS_AUTO(buffer) struct fs_buffer body = { 0 };
	FS_TRY(fs_message_compress(call->request, &body));
	if (body.size > FS_REQUEST_MAX - FS_STRING_MAX)
		return fs_error_new(FS_LIMIT, "a request of %zu bytes is over the limit of %zu", body.size,
				    FS_REQUEST_MAX);

	follow_files(client);
	/* Connect first: the request carries the clocks, which must be read as it leaves. */
	struct fs_error *error = NULL;
	if (!still_connected(client))
		error = connect_by(client, attempt->connect_by);
	nng_msg *message = NULL;
	error = error ?: pack_request(client, call, &body, &message);
	attempt->fate = error ? FS_CALL_UNSENT : FS_CALL_UNANSWERED;
	error = error ?: exchange(client, &message, attempt->deadline);
	attempt->fate = !error ? FS_CALL_ANSWERED : is_cancelled(client) ? FS_CALL_CANCELLED : attempt->fate;
	if (error)
		disconnect(client);
	error = error ?: read_response(client, call, message);
	nng_msg_free(message);
	return error;
}

struct fs_error *fs_rpc_call(struct fs_rpc_client *client, struct fs_rpc_call *call)
{
	return fs_failover_call(&client->failover, call, call_one, client);
}

const char *fs_rpc_client_url(const struct fs_rpc_client *client)
{
	return client->url;
}

struct fs_error *fs_rpc_client_open(const char *servers, const struct fs_credentials *credentials,
				    struct fs_rpc_client **ret)
{
	FS_TRY(fs_credentials_check(credentials, servers));
	FS_AUTO(rpc_client) struct fs_rpc_client *client = calloc(1, sizeof *client);
	FS_NEED(client);
	pthread_mutex_init(&client->mutex, NULL);
	pthread_cond_init(&client->changed, NULL);
	FS_NEED(client->servers = strdup(servers));
	FS_TRY(fs_failover_init(&client->failover, servers));
	client->url = client->failover.urls.items[0];
	FS_TRY(fs_nng_start());
	FS_NEED(nng_aio_alloc(&client->aio, on_finished, client) == 0);
	FS_TRY(adopt(client, credentials));
	*ret = fs_take(client);
	return NULL;
}

void fs_rpc_client_cancel(struct fs_rpc_client *client)
{
	raise_flag(client, &client->cancelled);
}

void fs_rpc_client_close(struct fs_rpc_client *client)
{
	if (!client)
		return;
	disconnect(client);
	if (client->aio)
		nng_aio_free(client->aio);
	fs_tls_client_free(client->tls);
	free(client->servers);
	fs_failover_fini(&client->failover);
	fs_arena_fini(&client->strings);
	free(client);
}
