#include "proto/rpc/client.h"

#include <stdatomic.h>

#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/clocks.h"
#include "proto/packed.h"
#include "proto/rpc/address.h"
#include "proto/rpc/failover.h"
#include "proto/rpc/line.h"
#include "proto/rpc/precedent.h"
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
	struct fs_hash identity; /* of the URL and the credentials */
	struct fs_caller *caller;
	struct fs_precedent *precedent; /* may be NULL */
	uint64_t precedent_connection;
};

/* A call's request. */
struct sending {
	struct fs_rpc_call *call;
	char *method;
	struct fs_buffer packed, body;
	struct fs_precedent *follows, *keeps; /* may be NULL */
};

static void fs_cleanup_sending(struct sending *sending)
{
	fs_buffer_fini(&sending->packed);
	fs_buffer_fini(&sending->body);
	free(sending->follows);
	free(sending->keeps);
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
	struct fs_destination destination = { client->url,
					      client->tls ? fs_tls_client_config(client->tls) : NULL,
					      client->identity };
	int result = fs_caller_connect(client->caller, &destination, deadline);
	return result ? explain(client, result, "cannot reach") : NULL;
}

static struct fs_error *exchange(struct fs_rpc_client *client, nng_msg **message, int64_t deadline)
{
	int result = fs_caller_exchange(client->caller, message, deadline);
	return result ? explain(client, result == NNG_ECRYPTO ? NNG_ECONNRESET : result, "no answer from")
		      : NULL;
}

static struct fs_error *compress(struct sending *sending)
{
	struct fs_buffer *body = &sending->body;
	fs_buffer_fini(body);
	FS_TRY(fs_packed_compress(sending->call->request->descriptor, &sending->packed,
				  sending->follows ? sending->follows->prefix : fs_bytes(NULL, 0), body));
	if (body->size > FS_REQUEST_MAX - FS_STRING_MAX)
		return fs_error_new(FS_LIMIT, "a request of %zu bytes is over the limit of %zu", body->size,
				    FS_REQUEST_MAX);
	return NULL;
}

static struct fs_error *prepare(struct fs_rpc_client *client, struct sending *sending)
{
	const struct fs_rpc_call *call = sending->call;
	FS_NEED(sending->method = fs_arena_printf(call->arena, "%s/%s", call->service->name, call->method));
	if (call->recurs && client->precedent && fs_equal(client->precedent->method, sending->method))
		sending->follows = fs_take(client->precedent);
	return fs_message_pack(call->request, &sending->packed) ?: compress(sending);
}

static struct fs_error *pack_request(const struct fs_rpc_client *client, struct sending *sending,
				     nng_msg **ret)
{
	static atomic_uint_fast64_t last_kept; /* of all clients, as they may share a connection */
	const struct fs_rpc_call *call = sending->call;
	if (sending->follows && client->precedent_connection != fs_caller_connection(client->caller)) {
		free(fs_take(sending->follows));
		FS_TRY(compress(sending));
	}
	Fs__Clocks clocks = fs_clocks_read();
	Fs__Request request = FS__REQUEST__INIT;
	request.protocol_version = FS_PROTOCOL_VERSION;
	request.method = sending->method;
	request.token = client->credentials.token;
	request.timeout_ms = (uint32_t)FS_MIN(call->timeout / FS_MILLISECOND, UINT32_MAX);
	request.clocks = &clocks;
	request.body = fs_bytes(sending->body.data, sending->body.size);
	request.priority = call->priority;
	if (call->recurs) {
		request.keep_as = ++last_kept;
		sending->keeps = fs_precedent_new(&request, &sending->packed);
	}
	if (sending->follows) {
		request.follows = sending->follows->number;
		request.method = request.token = clocks.boot_id = "";
	}
	return fs_wire_pack(&request.base, ret);
}

static struct fs_error *read_response(struct fs_rpc_client *client, struct sending *sending, nng_msg *message)
{
	struct fs_rpc_call *call = sending->call;
	const Fs__Response *response = NULL;
	struct fs_error *error = fs_message_unpack(call->arena, &fs__response__descriptor,
						   nng_msg_body(message), nng_msg_len(message), &response);
	if (!error) {
		call->retry_after = response->retry_after_ms * FS_MILLISECOND;
		if (response->kept) {
			free(client->precedent);
			client->precedent = fs_take(sending->keeps);
			client->precedent_connection = fs_caller_connection(client->caller);
		}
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
	FS_AUTO(buffer) struct fs_buffer all = { 0 };
	const char *const parts[] = { client->url, copy.token, copy.authority, copy.server_name };
	for (size_t i = 0; i < FS_COUNT(parts); i++)
		fs_hash_put_text(&all, parts[i] ?: "");
	FS_TRY(fs_buffer_check(&all));
	client->identity = fs_hash_bytes(all.data, all.size);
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

static struct fs_error *call_one(void *context, struct fs_rpc_call *call, struct fs_call_attempt *attempt)
{
	struct fs_rpc_client *client = context;
	FS_TRY(turn_to(client, attempt->url));
	call->retry_after = 0;
	FS_AUTO(sending) struct sending sending = { .call = call };
	FS_TRY(prepare(client, &sending));
	follow_files(client);
	/* Connect first: the request carries the clocks, which must be read as it leaves. */
	nng_msg *message = NULL;
	struct fs_error *error = connect_by(client, attempt->connect_by);
	attempt->fate = FS_CALL_UNSENT;
	if (!error) {
		error = pack_request(client, &sending, &message);
		attempt->fate = error ? FS_CALL_UNSENT : FS_CALL_UNANSWERED;
		error = error ?: exchange(client, &message, attempt->deadline);
		fs_caller_release(client->caller);
	}
	attempt->fate = !error					 ? FS_CALL_ANSWERED
			: fs_caller_is_cancelled(client->caller) ? FS_CALL_CANCELLED
								 : attempt->fate;
	error = error ?: read_response(client, &sending, message);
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
	return fs_rpc_client_open_shared(servers, credentials, &(struct fs_sharing){ 0 }, ret);
}

struct fs_error *fs_rpc_client_open_shared(const char *servers, const struct fs_credentials *credentials,
					   const struct fs_sharing *sharing, struct fs_rpc_client **ret)
{
	FS_TRY(fs_credentials_check(credentials, servers));
	FS_AUTO(rpc_client) struct fs_rpc_client *client = calloc(1, sizeof *client);
	FS_NEED(client);
	FS_NEED(client->servers = strdup(servers));
	FS_TRY(fs_failover_init(&client->failover, servers));
	client->url = client->failover.urls.items[0];
	FS_TRY(fs_caller_new(sharing, &client->caller));
	FS_TRY(adopt(client, credentials));
	*ret = fs_take(client);
	return NULL;
}

void fs_rpc_client_cancel(struct fs_rpc_client *client)
{
	fs_caller_cancel(client->caller);
}

void fs_rpc_client_close(struct fs_rpc_client *client)
{
	if (!client)
		return;
	fs_caller_free(client->caller);
	free(client->precedent);
	fs_tls_client_free(client->tls);
	free(client->servers);
	fs_failover_fini(&client->failover);
	fs_arena_fini(&client->strings);
	free(client);
}
