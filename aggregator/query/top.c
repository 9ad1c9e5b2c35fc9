#include "aggregator/query/top.h"

#include "proto/stacks.h"

static int compare_functions(const void *a, const void *b, void *by_total)
{
	const struct fs_top_function *left = a, *right = b;
	int self = FS_COMPARE(right->self.ns, left->self.ns),
	    total = FS_COMPARE(right->total.ns, left->total.ns);
	int order = *(const bool *)by_total ? total ?: self : self ?: total;
	order = order ?: strcmp(left->frame->function, right->frame->function);
	return order ?: memcmp(&left->frame->hash, &right->frame->hash, sizeof(struct fs_hash));
}

static struct fs_error *encode(const struct fs_scan *scan, const struct fs_top_function *function,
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
	message->hosts = function->hosts;
	*ret = message;
	return fs_scan_encode_trend(scan, function->trend, &message->trend, &message->n_trend);
}

struct fs_error *fs_top_rank(const struct fs_scan *scan, fs_top_functions *functions, Fs__TopReply *reply)
{
	const struct fs_query *query = scan->query;
	bool by_total = query->filter.terms->by_total;
	size_t count = 0;
	FS_ARRAY_EACH(function, functions)
		if (function->total.samples)
			functions->items[count++] = *function;
	if (count)
		qsort_r(functions->items, count, sizeof *functions->items, compare_functions, &by_total);
	reply->scope = query->scope;
	reply->coverage = scan->coverage;
	reply->by_total = by_total;
	functions->count = fs_query_limit(query, count);
	FS_NEED(FS_ARENA_NEW(query->arena, reply->functions, functions->count));
	FS_ARRAY_EACH(function, functions)
		FS_TRY(encode(scan, function, &reply->functions[reply->n_functions++]));
	return NULL;
}

struct presence {
	const struct fs_sampled_stack *last_stack; /* so that a recursion counts once */
	struct fs_host_set hosts;
};

typedef FS_ARRAY(struct presence) presence_list;

static struct fs_error *add_stack(struct fs_scan *scan, size_t position, fs_top_functions *functions,
				  presence_list *presences)
{
	const struct fs_sampled_stack *sampled = &scan->profile.stacks.items[position];
	const struct fs_scanned_stack *scanned = &scan->stacks.items[position];
	for (size_t i = 0; i < sampled->stack.frame_count; i++) {
		uint32_t number = 0;
		FS_TRY(fs_functions_number(&scan->functions, sampled->stack.frames[i], &number));
		while (functions->count <= number)
			FS_NEED(fs_array_push(functions, (struct fs_top_function){ 0 }) &&
				fs_array_push(presences, (struct presence){ 0 }));
		struct fs_top_function *function = &functions->items[number];
		struct presence *presence = &presences->items[number];
		if (presence->last_stack == sampled)
			continue;
		presence->last_stack = sampled;
		fs_weight_add(&function->total, scanned->weight);
		if (number == scanned->self)
			fs_weight_add(&function->self, scanned->weight);
		if (number == scanned->self || scan->query->filter.terms->by_total)
			FS_TRY(fs_scan_add_trend(scan, position, &function->trend));
		FS_TRY(fs_host_set_add(&presence->hosts, scan->query->arena, &scan->profile, sampled));
		function->hosts = presence->hosts.count;
	}
	return NULL;
}

static struct fs_error *top_from_slices(struct fs_scan *scan, Fs__TopReply *reply)
{
	FS_AUTO(array) fs_top_functions functions = { 0 };
	FS_AUTO(array) presence_list presences = { 0 };
	FS_TRY(fs_scan_run(scan));
	for (size_t i = 0; i < scan->stacks.count; i++)
		if (fs_scan_passes(scan, i))
			FS_TRY(add_stack(scan, i, &functions, &presences));
	for (size_t i = 0; i < functions.count; i++)
		functions.items[i].frame = &scan->functions.frames.items[i];
	return fs_top_rank(scan, &functions, reply);
}

struct fs_error *fs_query_top(struct fs_rpc_context *context, const void *request, void *reply)
{
	struct fs_query query;
	FS_TRY(fs_query_start(context, request, &query));
	FS_AUTO(scan) struct fs_scan scan = { .query = &query, .steps_max = query.filter.terms->steps };
	return (query.store->ops->sum_profiles ? fs_top_from_sums : top_from_slices)(&scan, reply);
}
