#include "proto/rpc/dispatch.h"

#include "common/base/text.h"
#include "proto/clocks.h"
#include "proto/packed.h"
#include "proto/quota.h"
#include "proto/rpc/wire.h"

/* For a caller that states none, and the most that any gets. */
#define TIMEOUT_MAX (10 * FS_MINUTE)

static const struct fs_rpc_method *find_method(const struct fs_rpc_service *service, const char *name)
{
	for (size_t i = 0; i < service->method_count; i++)
		if (fs_equal(service->methods[i].name, name))
			return &service->methods[i];
	return NULL;
}

struct fs_error *fs_rpc_routes_check(const struct fs_rpc_routes *routes)
{
	for (size_t i = 0; i < routes->service_count; i++) {
		const struct fs_rpc_service *service = &routes->services[i];
		bool matches = service->method_count == service->descriptor->n_methods;
		for (size_t j = 0; matches && j < service->method_count; j++)
			matches = find_method(service, service->descriptor->methods[j].name);
		if (!matches)
			return fs_error_new(FS_UNSUPPORTED, "the handlers of %s differ from its schema",
					    service->descriptor->name);
	}
	return NULL;
}

static struct fs_error *find_route(const struct fs_rpc_routes *routes, struct fs_rpc_exchange *exchange)
{
	const char *name = exchange->request->method;
	for (size_t i = 0; i < routes->service_count; i++) {
		const char *prefix = routes->services[i].descriptor->name;
		if (!fs_starts_with(name, prefix) || name[strlen(prefix)] != '/')
			continue;
		exchange->service = &routes->services[i];
		exchange->method = find_method(exchange->service, name + strlen(prefix) + 1);
		if (exchange->method)
			return NULL;
	}
	return fs_error_remedy(
		fs_error_new(FS_UNSUPPORTED, "aggregator " FS_VERSION " has no method '%.100s'", name),
		"upgrade the aggregator");
}

struct fs_error *fs_rpc_read_envelope(const void *data, size_t size, struct fs_rpc_exchange *exchange)
{
	/* Nobody is authenticated yet, and an honest envelope takes little more than its own size. */
	exchange->arena.limit = size + 64 * FS_KIB;
	struct fs_error *error =
		fs_message_unpack(&exchange->arena, &fs__request__descriptor, data, size, &exchange->request);
	exchange->arena.limit = 0;
	return error;
}

struct fs_error *fs_rpc_resolve(const struct fs_rpc_routes *routes, struct fs_rpc_exchange *exchange)
{
	Fs__Request *request = exchange->request;
	if (request->protocol_version > FS_PROTOCOL_VERSION)
		return fs_error_remedy(fs_error_new(FS_UNSUPPORTED,
						    "the caller speaks protocol %u, and the aggregator %d",
						    request->protocol_version, FS_PROTOCOL_VERSION),
				       "upgrade the aggregator");
	if (!request->protocol_version || !fs_clocks_are_valid(request->clocks))
		return fs_error_new(FS_MALFORMED, "the request lacks its protocol version or its clocks");
	if (request->follows)
		FS_TRY(fs_precedent_complete(exchange->precedent, request));
	FS_TRY(find_route(routes, exchange));
	int64_t timeout = request->timeout_ms ? request->timeout_ms * FS_MILLISECOND : TIMEOUT_MAX;
	exchange->context = (struct fs_rpc_context){
		.state = exchange->service->state,
		.arena = &exchange->arena,
		.token = request->token,
		.token_name = "",
		.deadline = fs_clock_boot() + FS_MIN(timeout, TIMEOUT_MAX),
		.received = fs_clock_wall(),
		.received_boot = fs_clock_boot(),
		.sender = request->clocks,
	};
	return NULL;
}

struct fs_error *fs_rpc_route(const struct fs_rpc_routes *routes, const void *data, size_t size,
			      struct fs_rpc_exchange *exchange)
{
	return fs_rpc_read_envelope(data, size, exchange) ?: fs_rpc_resolve(routes, exchange);
}

static struct fs_error *authorise(const struct fs_rpc_routes *routes, struct fs_rpc_exchange *exchange)
{
	enum fs_role *role = &exchange->context.role, needed = exchange->method->role;
	FS_TRY(routes->authenticate(routes->authenticate_state, &exchange->context));
	if (fs_role_allows(*role, needed))
		return NULL;
	return fs_error_new(FS_DENIED,
			    "the token has the role %s, and this needs the role %s; fix: use %s.token from "
			    "the aggregator's data directory as --token-file",
			    fs_role_name(*role), fs_role_name(needed), fs_role_name(needed));
}

struct fs_error *fs_rpc_check_host(const struct fs_rpc_context *context, const char *name)
{
	if (!context->only_host || fs_equal(context->only_host, name))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_DENIED,
					    "the token is bound to the host %s, and cannot speak for %.255s",
					    context->only_host, name),
			       "use this host's own token, or correct --host-name");
}

static struct fs_error *decode(struct fs_rpc_exchange *exchange, const ProtobufCMethodDescriptor *types)
{
	const Fs__Request *request = exchange->request;
	if (exchange->body)
		return NULL;
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	ProtobufCBinaryData prefix = request->follows ? exchange->precedent->prefix : fs_bytes(NULL, 0);
	struct fs_error *error = fs_packed_decompress(types->input, request->body, prefix, &packed)
					 ?: fs_message_unpack(&exchange->arena, types->input, packed.data,
							      packed.size, &exchange->body);
	if (!error && request->keep_as)
		exchange->kept = fs_precedent_new(request, &packed);
	return error && error->code == FS_LIMIT ? fs_quota_refuse(FS_QUOTA_MESSAGE_SIZE, error) : error;
}

/* Returns `error`. */
static struct fs_error *report_refusal(struct fs_rpc_exchange *exchange,
				       const ProtobufCMethodDescriptor *types, struct fs_error *error)
{
	if (!exchange->service->on_refusal)
		return error;
	if (error->code == FS_DENIED)
		fs_error_free(decode(exchange, types));
	exchange->service->on_refusal(&exchange->context, exchange->method->name, exchange->body, error);
	return error;
}

static const ProtobufCMethodDescriptor *types_of(const struct fs_rpc_exchange *exchange)
{
	return protobuf_c_service_descriptor_get_method_by_name(exchange->service->descriptor,
								exchange->method->name);
}

struct fs_error *fs_rpc_authorise(const struct fs_rpc_routes *routes, struct fs_rpc_exchange *exchange)
{
	struct fs_error *error = authorise(routes, exchange);
	return error ? report_refusal(exchange, types_of(exchange), error) : NULL;
}

struct fs_error *fs_rpc_invoke(const struct fs_rpc_routes *routes, struct fs_rpc_exchange *exchange)
{
	if (fs_clock_boot() >= exchange->context.deadline)
		return fs_error_new(FS_TIMEOUT, "the deadline passed while the call waited for its turn");

	const ProtobufCMethodDescriptor *types = types_of(exchange);
	FS_TRY(fs_rpc_authorise(routes, exchange));
	FS_TRY(decode(exchange, types));
	ProtobufCMessage *reply = fs_message_new(&exchange->arena, types->output);
	FS_NEED(reply);
	FS_TRY(exchange->method->handle(&exchange->context, exchange->body, reply));
	if (exchange->context.parked)
		return NULL;
	struct fs_error *error = fs_message_compress(reply, &exchange->reply);
	return error && error->code == FS_LIMIT
		       ? fs_error_remedy(fs_quota_refuse(FS_QUOTA_MESSAGE_SIZE, error),
					 "ask for less, with --limit or a filter")
		       : error;
}

Fs__Response fs_rpc_response(struct fs_rpc_exchange *exchange, const struct fs_error *error)
{
	Fs__Response response = FS__RESPONSE__INIT;
	response.protocol_version = FS_PROTOCOL_VERSION;
	if (!error) {
		response.body = fs_bytes(exchange->reply.data, exchange->reply.size);
		return response;
	}
	char text[FS_ERROR_TEXT_MAX];
	response.status = fs_status_of_code(error->code);
	response.message = fs_text_clean(&exchange->arena, fs_error_format(error, text), FS_STRING_MAX)
				   ?: "out of memory";
	return response;
}

void fs_rpc_exchange_fini(struct fs_rpc_exchange *exchange)
{
	fs_arena_fini(&exchange->arena);
	fs_buffer_fini(&exchange->reply);
	free(exchange->precedent);
	free(exchange->kept);
	*exchange = (struct fs_rpc_exchange){ 0 };
}
