#include "aggregator/query/scan.h"
#include "proto/stacks.h"

struct function {
	const struct fs_frame *frame;
	struct fs_weight self, total;
	uint64_t rank;				   /* the time that it is ranked by */
	const struct fs_sampled_stack *last_stack; /* so that a recursion counts once */
	struct fs_host_set hosts;
	double *trend;
};

typedef FS_ARRAY(struct function) function_list;

static struct fs_error *add_stack(struct fs_scan *scan, size_t position, function_list *functions)
{
	const struct fs_sampled_stack *sampled = &scan->profile.stacks.items[position];
	const struct fs_scanned_stack *scanned = &scan->stacks.items[position];
	for (size_t i = 0; i < sampled->stack.frame_count; i++) {
		uint32_t number = 0;
		FS_TRY(fs_functions_number(&scan->functions, sampled->stack.frames[i], &number));
		while (functions->count <= number)
			FS_NEED(fs_array_push(functions, (struct function){ 0 }));
		struct function *function = &functions->items[number];
		if (function->last_stack == sampled)
			continue;
		function->last_stack = sampled;
		fs_weight_add(&function->total, scanned->weight);
		if (number == scanned->self)
			fs_weight_add(&function->self, scanned->weight);
		if (number == scanned->self || scan->query->filter.terms->by_total) {
			function->rank += scanned->weight.ns;
			FS_TRY(fs_scan_add_trend(scan, position, &function->trend));
		}
		FS_TRY(fs_host_set_add(&function->hosts, scan->query->arena, &scan->profile, sampled));
	}
	return NULL;
}

static int compare_functions(const void *a, const void *b)
{
	const struct function *left = a, *right = b;
	int order = FS_COMPARE(right->rank, left->rank);
	order = order ?: FS_COMPARE(right->total.ns, left->total.ns);
	order = order ?: FS_COMPARE(right->self.ns, left->self.ns);
	order = order ?: strcmp(left->frame->function, right->frame->function);
	return order ?: memcmp(&left->frame->hash, &right->frame->hash, sizeof(struct fs_hash));
}

static struct fs_error *encode(const struct fs_scan *scan, const struct function *function,
			       Fs__Function **ret)
{
	struct fs_arena *arena = scan->query->arena;
	Fs__Function *message;
	FS_NEED(FS_MESSAGE_NEW(arena, message, function) &&
		(message->frame = fs_frame_encode(arena, function->frame)));
	message->self_samples = function->self.samples;
	message->self_ns = function->self.ns;
	message->total_samples = function->total.samples;
	message->total_ns = function->total.ns;
	message->hosts = function->hosts.count;
	*ret = message;
	return fs_scan_encode_trend(scan, function->trend, &message->trend, &message->n_trend);
}

struct fs_error *fs_query_top(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__TopReply *reply = reply_message;
	struct fs_query query;
	FS_TRY(fs_query_start(context, request, &query));
	FS_AUTO(scan) struct fs_scan scan = { .query = &query, .steps_max = query.filter.terms->steps };
	FS_TRY(fs_scan_run(&scan));

	FS_AUTO(array) function_list functions = { 0 };
	for (size_t i = 0; i < scan.stacks.count; i++)
		if (fs_scan_passes(&scan, i))
			FS_TRY(add_stack(&scan, i, &functions));
	size_t count = 0;
	for (size_t i = 0; i < functions.count; i++) {
		functions.items[i].frame = &scan.functions.frames.items[i];
		if (functions.items[i].last_stack)
			functions.items[count++] = functions.items[i];
	}
	functions.count = count;
	fs_array_sort(&functions, compare_functions);

	reply->scope = query.scope;
	reply->coverage = scan.coverage;
	reply->by_total = query.filter.terms->by_total;
	functions.count = fs_query_limit(&query, functions.count);
	FS_NEED(FS_ARENA_NEW(query.arena, reply->functions, functions.count));
	FS_ARRAY_EACH(function, &functions)
		FS_TRY(encode(&scan, function, &reply->functions[reply->n_functions++]));
	return NULL;
}
