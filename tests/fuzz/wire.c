/* What arrives over the network: from the envelope to the store, and back out as the CLI shows it. */
#include "agent/uplink/numbering.h"
#include "aggregator/alert/payload.h"
#include "aggregator/alert/text.h"
#include "aggregator/ingest/delivery.h"
#include "aggregator/ingest/lexicon.h"
#include "aggregator/ingest/throws.h"
#include "aggregator/query/service.h"
#include "cli/render/render.h"
#include "proto/clocks.h"
#include "proto/orders.h"
#include "proto/rpc/dispatch.h"
#include "proto/stream.h"
#include "tests/fuzz/batches.h"

/* Soon after the batches of the earlier releases. */
#define NOW (1798212000 * FS_SECOND)

static const struct fs_skip_rules rules;
static const struct fs_route route = { .channel = "first" };
static const struct fs_alerting alerting = { .routes = &route,
					     .route_count = 1,
					     .rules = { .spike_count = 2,
							.spike_factor = 2,
							.spike_window = 10 * FS_MINUTE,
							.stack_percent = 50,
							.cool_down = FS_HOUR,
							.burst = 5,
							.digest_delay = FS_MINUTE,
							.new_exceptions = true } };
static struct fs_queries queries = { .rules = &rules };

static bool prepare(const Fs__PushRequest *request, int64_t now, struct fs_delivery *ret)
{
	FS_AUTO(namer) struct fs_namer namer = { .arena = &fuzz_arena, .marks_machinery = true };
	Fs__Clocks sender = FS__CLOCKS__INIT;
	if (request->batch && fs_clocks_are_valid(request->batch->sealed))
		sender = *request->batch->sealed;
	if (fs_failed(fs_delivery_prepare(&fuzz_arena, &rules, &namer, request, &sender, now, ret)))
		return false;
	ret->alerting = &alerting;
	ret->limits = (struct fs_room_limits){ .thread_names = 4 };
	return !fs_failed(fs_throws_identify(&fuzz_arena, &rules, &namer, ret));
}

static void store(const Fs__PushRequest *request, int64_t now)
{
	struct fs_delivery delivery;
	FS_AUTO(receipt) struct fs_receipt receipt = { 0 };
	if (prepare(request, now, &delivery))
		fs_failed(queries.store->ops->put(queries.store, &delivery, &receipt));
}

static void run_batch(const uint8_t *data, size_t size)
{
	const Fs__PushRequest *request = fuzz_message(&fs__push_request__descriptor, data, size);
	if (request)
		prepare(request, NOW, &(struct fs_delivery){ 0 });
}

static void sow_request(Fs__Batch *batch)
{
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	Fs__AgentStatus status = FS__AGENT_STATUS__INIT;
	status.host = batch->host;
	status.instance = "one";
	status.flush_ms = 10000;
	request.batch = batch;
	request.status = &status;
	fuzz_seed_message(0, &request.base);
}

static void sow_batch(void)
{
	fuzz_each_batch(FUZZ_SPOOL_FILES, sow_request);
}

static struct fs_lexicon lexicon = { .edition = 1 };
static struct fs_numbering numbering;
static bool is_sowing;

/* The seeds are how it is spelled before and after that. */
static void number_batch(Fs__Batch *batch)
{
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	for (unsigned i = 0; i < 2; i++) {
		struct fs_spelling spelling;
		struct fs_delivery delivery;
		Fs__Numbers numbers = FS__NUMBERS__INIT;
		fuzz_ok(fs_numbering_spell(&numbering, &fuzz_arena, batch, &spelling));
		request.batch = spelling.batch;
		if (spelling.short_batch && is_sowing)
			fuzz_seed_message(0, &spelling.short_batch->base);
		if (spelling.short_batch)
			fuzz_ok(fs_lexicon_expand(&lexicon, &fuzz_arena, spelling.short_batch,
						  &request.batch));
		fuzz_require(request.batch && prepare(&request, NOW, &delivery));
		fuzz_ok(fs_lexicon_number(&lexicon, &fuzz_arena, &delivery, spelling.stack_count,
					  spelling.frame_count, &numbers));
		fs_numbering_learn(&numbering, &spelling, &numbers);
	}
}

static void fill_lexicon(void)
{
	if (!lexicon.stacks.count)
		fuzz_each_batch("{released/*,released/*/state}/spool/*", number_batch);
}

static void sow_short_batch(void)
{
	is_sowing = true;
	fill_lexicon();
}

static void run_short_batch(const uint8_t *data, size_t size)
{
	fill_lexicon();
	const Fs__ShortBatch *short_batch = fuzz_message(&fs__short_batch__descriptor, data, size);
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	if (short_batch && !fs_failed(fs_lexicon_expand(&lexicon, &fuzz_arena, short_batch, &request.batch)))
		prepare(&request, NOW, &(struct fs_delivery){ 0 });
}

static void show(const char *method, const void *reply)
{
	static const struct {
		const char *method;
		const struct fs_renderer *renderer;
	} views[] = {
		{ "Hosts", &fs_hosts_renderer },
		{ "Top", &fs_top_renderer },
		{ "Stacks", &fs_stacks_renderer },
		{ "Deepest", &fs_stacks_renderer },
		{ "Crashes", &fs_crashes_renderer },
		{ "Crash", &fs_crash_renderer },
		{ "Crash", &fs_crash_markdown_renderer },
		{ "Exceptions", &fs_exceptions_renderer },
		{ "Alerts", &fs_alerts_renderer },
		{ "Memory", &fs_memory_renderer },
		{ "Groups", &fs_groups_renderer },
		{ "Calls", &fs_calls_renderer },
		{ "Diff", &fs_diff_renderer },
		{ "Releases", &fs_releases_renderer },
		{ "Outliers", &fs_outliers_renderer },
	};
	for (size_t i = 0; i < FS_COUNT(views); i++) {
		if (!fs_equal(views[i].method, method))
			continue;
		struct fs_page page = { .arena = &fuzz_arena };
		json_t *json = NULL;
		fs_failed(views[i].renderer->text(&page, reply));
		if (views[i].renderer->json)
			fs_failed(views[i].renderer->json(&page, reply, &json));
		json_decref(json);
		fs_buffer_fini(&page.text);
	}
}

static const ProtobufCMethodDescriptor *method_of(uint8_t number)
{
	return &fs__query__descriptor.methods[number % fs__query__descriptor.n_methods];
}

static void ask(const ProtobufCMethodDescriptor *method, const void *request)
{
	const struct fs_rpc_service service = fs_query_service(&queries);
	struct fs_rpc_context context = {
		.state = &queries, .arena = &fuzz_arena, .received = NOW, .deadline = FS_NEVER
	};
	void *reply = fs_message_new(&fuzz_arena, method->output), *sent = NULL;
	for (size_t i = 0; i < service.method_count; i++)
		if (fs_equal(service.methods[i].name, method->name) &&
		    !fs_failed(service.methods[i].handle(&context, request, reply)) &&
		    !fs_failed(fs_message_dup(&fuzz_arena, reply, &sent)))
			show(method->name, sent);
}

static struct fs_store *open_store(const char *name)
{
	const char *path = fs_arena_printf(&fuzz_arena, "%s/%s", fuzz_directory(), name);
	static struct fs_library *library;
	struct fs_store *opened = NULL;
	fuzz_remove(path);
	fuzz_require(mkdir(path, 0700) == 0);
	fuzz_ok(fs_store_table[0]->open(&(struct fs_store_settings){ .data_dir = path }, &opened));
	if (!library)
		fuzz_ok(fs_library_open(fuzz_directory(), &library));
	queries.library = library;
	return opened;
}

static void word_alerts(void)
{
	struct fs_pending_alert pending = { 0 };
	int64_t due = 0;
	if (fs_failed(queries.store->ops->next_alert(queries.store, route.channel, NOW + FS_HOUR, &fuzz_arena,
						     &pending, &due)) ||
	    !pending.alert)
		return;
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_alert_put_summary(&text, pending.alert);
	fs_alert_put_details(&text, pending.alert);
	json_decref(fs_alert_payload(pending.alert));
}

/* Into an empty store, twice so that there are sums; and then every question. */
static void run_push(const uint8_t *data, size_t size)
{
	Fs__PushRequest *request = fuzz_message(&fs__push_request__descriptor, data, size);
	if (!request || !prepare(request, NOW, &(struct fs_delivery){ 0 }))
		return;
	FS_AUTO(store) struct fs_store *empty = queries.store = open_store("empty");
	store(request, NOW - 20 * FS_MINUTE);
	if (request->batch)
		request->batch->sequence++;
	store(request, NOW - FS_MINUTE);
	fs_failed(empty->ops->maintain(empty, NOW, &(bool){ false }));
	for (unsigned i = 0; i < fs__query__descriptor.n_methods; i++)
		ask(method_of(i), fs_message_new(&fuzz_arena, method_of(i)->input));
	word_alerts();
}

/* On several hosts, in two releases. */
static void store_often(Fs__Batch *batch)
{
	static uint64_t sequence;
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	request.batch = batch;
	for (unsigned i = 0; i < 8; i++) {
		batch->sequence = ++sequence;
		batch->host->name = fs_arena_printf(&fuzz_arena, "web%u", i % 4);
		for (size_t j = 0; j < batch->n_profiles; j++)
			batch->profiles[j]->workload->release = i < 4 ? "1" : "2";
		store(&request, NOW - (8 - i) * 7 * FS_MINUTE);
	}
}

static void use_filled_store(void)
{
	static struct fs_store *filled;
	queries.store = filled;
	if (filled)
		return;
	queries.store = filled = open_store("filled");
	fuzz_each_batch("{released/*,released/*/state}/spool/*", store_often);
	fuzz_each_batch("live/state/spool/*-2.profile", store_often);
}

static void run_query(const uint8_t *data, size_t size)
{
	const void *request = size ? fuzz_message(method_of(data[0])->input, data, size) : NULL;
	use_filled_store();
	if (request)
		ask(method_of(data[0]), request);
}

/* A message in which every field is there, down to that depth. */
static void put_example(const ProtobufCMessageDescriptor *type, unsigned depth, // NOLINT(misc-no-recursion)
			struct fs_buffer *out)
{
	for (unsigned i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[i];
		FS_AUTO(buffer) struct fs_buffer content = { 0 };
		bool is_delimited = field->type >= PROTOBUF_C_TYPE_STRING;
		if (field->type == PROTOBUF_C_TYPE_MESSAGE && depth)
			put_example(field->descriptor, depth - 1, &content);
		else if (field->type == PROTOBUF_C_TYPE_STRING)
			fs_buffer_puts(&content, fs_equal(field->name, "by") ? "host" : "*");
		else if (!is_delimited && field->type != PROTOBUF_C_TYPE_BOOL)
			continue;
		fs_buffer_put_varint(out, field->id * 8 + (is_delimited ? 2 : 0));
		fs_buffer_put_varint(out, is_delimited ? content.size : 1);
		fs_buffer_append(out, fs_buffer_text(&content), content.size);
	}
}

/* The empty message, the full one, and each of the full one's prefixes and suffixes that are messages. */
static void sow_examples(uint8_t first, const ProtobufCMessageDescriptor *type)
{
	FS_AUTO(buffer) struct fs_buffer full = { 0 };
	put_example(type, 2, &full);
	for (size_t cut = 0; cut <= full.size; cut++) {
		void *message;
		if (fs_failed(fs_message_unpack(&fuzz_arena, type, fs_buffer_text(&full), cut, &message)))
			continue;
		fuzz_seed_after(first, fs_buffer_text(&full), cut);
		fuzz_seed_after(first, fs_buffer_text(&full) + cut, full.size - cut);
	}
}

static void sow_query(void)
{
	for (unsigned i = 0; i < fs__query__descriptor.n_methods; i++)
		sow_examples(i, method_of(i)->input);
}

static void run_order(const uint8_t *data, size_t size)
{
	const Fs__Order *order = fuzz_message(&fs__order__descriptor, data, size);
	if (!order)
		return;
	fs_order_what(&fuzz_arena, order);
	fs_order_target(&fuzz_arena, order);
	if (!fs_failed(fs_order_check(order)))
		fs_order_is_standing(order);
}

static void sow_order(void)
{
	sow_examples(0, &fs__order__descriptor);
}

static struct fs_error *admit(void *state FS_UNUSED, struct fs_rpc_context *context)
{
	context->role = *context->token == 'a' ? FS_ROLE_AGENT : FS_ROLE_READER;
	context->token_name = "fuzz";
	return *context->token ? NULL : fs_error_new(FS_UNAUTHENTICATED, "no token");
}

static void run_envelope(const uint8_t *data, size_t size)
{
	use_filled_store();
	const struct fs_rpc_service service = fs_query_service(&queries);
	const struct fs_rpc_routes routes = { .services = &service,
					      .service_count = 1,
					      .authenticate = admit };
	struct fs_rpc_exchange exchange = { 0 };
	FS_AUTO(error)
	struct fs_error *error = fs_rpc_route(&routes, data + !!size, size - !!size, &exchange);
	exchange.context.received = NOW;
	exchange.context.deadline = FS_NEVER;
	error = error ?: fs_rpc_invoke(&routes, &exchange);
	Fs__Response response = fs_rpc_response(&exchange, error), *sent;
	fuzz_ok(fs_message_dup(&fuzz_arena, &response.base, &sent));
	fs_rpc_exchange_fini(&exchange);
}

static void sow_envelope(void)
{
	FS_AUTO(buffer) struct fs_buffer body = { 0 };
	Fs__Filter filter = FS__FILTER__INIT;
	Fs__Request request = FS__REQUEST__INIT;
	filter.limit = 3;
	fuzz_ok(fs_message_compress(&filter.base, &body));
	request.protocol_version = 1;
	request.method = "fleetstack.v1.Query/Top";
	request.token = "reader";
	request.clocks = &(Fs__Clocks)FS__CLOCKS__INIT;
	request.body = fs_bytes(body.data, body.size);
	fuzz_seed_message(0, &request.base);
}

static void run_stream(const uint8_t *data, size_t size)
{
	FS_AUTO(fd) int fd = fuzz_descriptor(data, size);
	for (Fs__Batch *batch;
	     !fs_failed(fs_stream_receive(fd, &fuzz_arena, &fs__batch__descriptor, &batch));)
		fs_arena_fini(&fuzz_arena);
}

static void sow_framed(Fs__Batch *batch)
{
	FS_AUTO(buffer) struct fs_buffer stream = { 0 };
	fuzz_ok(fs_stream_append(&batch->base, &stream));
	fuzz_seed(stream.data, stream.size);
}

static void sow_stream(void)
{
	fuzz_each_batch("released/*/spool/*", sow_framed);
}

const struct fuzz_parser fuzz_parsers[] = {
	{ 'e', "envelope", run_envelope, sow_envelope, FUZZ_MESSAGE },
	{ 'z', "stream", run_stream, sow_stream, FUZZ_BYTES },
	{ 'b', "batch", run_batch, sow_batch, FUZZ_MESSAGE },
	{ 'n', "short-batch", run_short_batch, sow_short_batch, FUZZ_MESSAGE },
	{ 'p', "push", run_push, sow_batch, FUZZ_MESSAGE },
	{ 'q', "query", run_query, sow_query, FUZZ_MESSAGE },
	{ 'o', "order", run_order, sow_order, FUZZ_MESSAGE },
	{ 0 },
};
