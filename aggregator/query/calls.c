#include "aggregator/query/choice.h"
#include "aggregator/query/scan.h"
#include "common/stack/pattern.h"
#include "proto/stacks.h"

/* The neighbours that are no other function. Functions follow them, by number. */
enum {
	SELF,
	ROOT,
	CUT,
	RECURSION,
	FIRST_FUNCTION
};

struct neighbour {
	size_t number;
	struct fs_weight weight;
	const void *last_stack; /* so that a recursion counts once */
};

struct search {
	struct fs_scan scan;
	bool callees;
	bool *chosen;
	struct neighbour *neighbours;
	FS_ARRAY(uint32_t) path; /* the functions of the stack at hand */
	struct fs_weight self, total;
	struct fs_host_set hosts;
};

static void fs_cleanup_search(struct search *search)
{
	fs_scan_fini(&search->scan);
	fs_array_fini(&search->path);
}

static struct fs_error *load_path(struct search *search, const struct fs_stack *stack)
{
	search->path.count = 0;
	for (size_t i = 0; i < stack->frame_count; i++) {
		uint32_t number = 0;
		FS_TRY(fs_functions_number(&search->scan.functions, stack->frames[i], &number));
		FS_NEED(fs_array_push(&search->path, number));
	}
	return NULL;
}

static void credit(struct search *search, size_t number, const struct fs_scanned_stack *scanned)
{
	struct neighbour *neighbour = &search->neighbours[number];
	if (neighbour->last_stack != scanned)
		fs_weight_add(&neighbour->weight, scanned->weight);
	neighbour->last_stack = scanned;
}

static void add_call(struct search *search, size_t caller_at, size_t callee_at,
		     const struct fs_scanned_stack *scanned)
{
	uint32_t caller = search->path.items[caller_at], callee = search->path.items[callee_at];
	uint32_t own = search->callees ? caller : callee, other = search->callees ? callee : caller;
	if (search->chosen[own])
		credit(search, search->chosen[other] ? RECURSION : FIRST_FUNCTION + other, scanned);
}

static struct fs_error *add_stack(struct search *search, size_t position)
{
	const struct fs_sampled_stack *sampled = &search->scan.profile.stacks.items[position];
	const struct fs_scanned_stack *scanned = &search->scan.stacks.items[position];
	const struct fs_stack *stack = &sampled->stack;
	FS_TRY(load_path(search, stack));
	bool has_it = false;
	FS_ARRAY_EACH(number, &search->path)
		has_it |= search->chosen[*number];
	if (!has_it)
		return NULL;
	fs_weight_add(&search->total, scanned->weight);
	if (search->chosen[scanned->self])
		fs_weight_add(&search->self, scanned->weight);

	/* Where the kernel's work counts as a function's own, its way into the kernel is no call. */
	size_t self = fs_query_find_self(search->scan.query, stack), last = stack->frame_count - 1;
	for (size_t i = 0; i < last; i++)
		if (!search->callees || i + 1 != self)
			add_call(search, i + 1, i, scanned);
	/* A cycle stands once, so the call that closes it is in no pair of neighbours. */
	for (const struct fs_fold *fold = stack->folds; fold && fold < stack->folds + stack->fold_count;
	     fold++)
		add_call(search, fold->start, fold->start + fold->length - 1, scanned);
	if (search->callees && (search->chosen[scanned->self] || search->chosen[search->path.items[0]]))
		credit(search, SELF, scanned);
	if (!search->callees && search->chosen[search->path.items[last]])
		credit(search, stack->end == FS_END_ROOT ? ROOT : CUT, scanned);
	return fs_host_set_add(&search->hosts, search->scan.query->arena, &search->scan.profile, sampled);
}

static int compare_neighbours(const void *a, const void *b, void *functions)
{
	const struct neighbour *left = a, *right = b;
	int order = FS_COMPARE(right->weight.ns, left->weight.ns);
	if (left->number < FIRST_FUNCTION || right->number < FIRST_FUNCTION)
		return order ?: FS_COMPARE(right->number, left->number);
	return order
		       ?: fs_functions_compare(functions, left->number - FIRST_FUNCTION,
					       right->number - FIRST_FUNCTION);
}

static struct fs_error *encode_calls(const struct search *search, const Fs__Frame *own, Fs__CallsReply *reply)
{
	static const char *const kinds[] = { [SELF] = "self",
					     [ROOT] = "root",
					     [CUT] = "cut",
					     [RECURSION] = "recursion",
					     [FIRST_FUNCTION] = "call" };
	const struct fs_query *query = search->scan.query;
	const struct fs_functions *functions = &search->scan.functions;
	size_t count = 0;
	for (size_t i = 0; i < FIRST_FUNCTION + functions->frames.count; i++)
		if (search->neighbours[i].weight.samples)
			search->neighbours[count++] =
				(struct neighbour){ i, search->neighbours[i].weight, NULL };
	qsort_r(search->neighbours, count, sizeof *search->neighbours, compare_neighbours, (void *)functions);
	count = fs_query_limit(query, count);
	FS_NEED(FS_ARENA_NEW(query->arena, reply->calls, count));
	for (const struct neighbour *neighbour = search->neighbours; reply->n_calls < count; neighbour++) {
		Fs__Call *call;
		FS_NEED(FS_MESSAGE_NEW(query->arena, call, call));
		call->kind = kinds[FS_MIN(neighbour->number, FIRST_FUNCTION)];
		call->frame = neighbour->number == RECURSION ? (Fs__Frame *)own : NULL;
		if (neighbour->number >= FIRST_FUNCTION)
			FS_NEED(call->frame = fs_frame_encode(
					query->arena,
					&functions->frames.items[neighbour->number - FIRST_FUNCTION]));
		call->samples = neighbour->weight.samples;
		call->cpu_ns = neighbour->weight.ns;
		reply->calls[reply->n_calls++] = call;
	}
	return NULL;
}

static struct fs_error *encode(const struct search *search, Fs__CallsReply *reply)
{
	struct fs_arena *arena = search->scan.query->arena;
	const struct fs_functions *functions = &search->scan.functions;
	struct fs_frame shown = { 0 };
	for (size_t i = 0; i < functions->frames.count; i++) {
		if (search->chosen[i] && shown.function)
			shown.module = shown.file = "";
		else if (search->chosen[i])
			shown = functions->frames.items[i];
	}
	Fs__Function *function;
	FS_NEED(FS_MESSAGE_NEW(arena, function, function) &&
		(function->frame = fs_frame_encode(arena, &shown)));
	function->self_samples = search->self.samples;
	function->self_ns = search->self.ns;
	function->total_samples = search->total.samples;
	function->total_ns = search->total.ns;
	function->hosts = search->hosts.count;
	reply->function = function;
	return encode_calls(search, function->frame, reply);
}

struct fs_error *fs_query_calls(struct fs_rpc_context *context, const void *request_message,
				void *reply_message)
{
	const Fs__CallsRequest *request = request_message;
	Fs__CallsReply *reply = reply_message;
	struct fs_query query;
	FS_TRY(fs_pattern_check(request->function) ?: fs_query_start(context, request->filter, &query));
	FS_AUTO(search) struct search search = { .scan.query = &query, .callees = request->callees };
	struct fs_scan *scan = &search.scan;
	FS_TRY(fs_scan_run(scan));
	reply->scope = query.scope;
	reply->coverage = scan->coverage;
	reply->callees = request->callees;
	if (*query.scope->empty_reason)
		return NULL;

	FS_ARRAY_EACH(sampled, &scan->profile.stacks)
		FS_TRY(load_path(&search, &sampled->stack));
	size_t count = scan->functions.frames.count;
	FS_NEED(FS_ARENA_NEW(query.arena, search.chosen, count) &&
		FS_ARENA_NEW(query.arena, search.neighbours, FIRST_FUNCTION + count));
	FS_TRY(fs_functions_choose(&scan->functions, request->function, search.chosen));
	for (size_t i = 0; i < scan->stacks.count; i++)
		if (fs_scan_passes(scan, i))
			FS_TRY(add_stack(&search, i));
	if (!search.total.samples)
		query.scope->empty_reason = "--focus and --ignore leave no stack with that function.";
	return encode(&search, reply);
}
