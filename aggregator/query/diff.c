#include <math.h>

#include "aggregator/query/noise.h"
#include "aggregator/query/scan.h"
#include "aggregator/query/sides.h"
#include "common/base/text.h"
#include "proto/stacks.h"

enum side {
	BASE,
	LATEST,
	SIDES
};

enum measure {
	SELF,
	TOTAL,
	MEASURES
};

struct function {
	struct fs_weight weights[MEASURES][SIDES];
	const void *last_stack; /* so that a recursion counts once */
	const struct fs_frame *frame;
	double rise; /* both of the measure that it is ranked by */
	bool significant;
};

struct comparer {
	const struct fs_query *query;
	struct fs_query queries[SIDES];
	struct fs_scan scans[SIDES];
	struct fs_weight wholes[SIDES];
	struct fs_alignment alignment;
	FS_ARRAY(struct function) functions;
	size_t tests[MEASURES];
};

static void fs_cleanup_comparer(struct comparer *comparer)
{
	for (enum side side = 0; side < SIDES; side++)
		fs_scan_fini(&comparer->scans[side]);
	fs_alignment_fini(&comparer->alignment);
	fs_array_fini(&comparer->functions);
}

static struct fs_error *note_side(struct comparer *comparer, enum side side)
{
	struct fs_scan *scan = &comparer->scans[side];
	FS_ARRAY_EACH(sampled, &scan->profile.stacks)
		for (size_t i = 0; i < sampled->stack.frame_count; i++)
			FS_TRY(fs_functions_number(&scan->functions, sampled->stack.frames[i],
						   &(uint32_t){ 0 }));
	return fs_alignment_note(&comparer->alignment, &scan->functions,
				 side == BASE ? FS_SIDE_BASE : FS_SIDE_LATEST);
}

static struct fs_error *add_side(struct comparer *comparer, enum side side)
{
	struct fs_scan *scan = &comparer->scans[side];
	uint32_t *aligned = NULL;
	FS_TRY(fs_alignment_map(&comparer->alignment, &scan->functions, scan->query->arena, &aligned));
	while (comparer->functions.count < comparer->alignment.functions.frames.count)
		FS_NEED(fs_array_push(&comparer->functions, (struct function){ 0 }));
	for (size_t at = 0; at < scan->stacks.count; at++) {
		const struct fs_scanned_stack *scanned = &scan->stacks.items[at];
		const struct fs_stack *stack = &scan->profile.stacks.items[at].stack;
		fs_weight_add(&comparer->wholes[side], scanned->weight);
		if (!fs_scan_passes(scan, at))
			continue;
		fs_weight_add(&comparer->functions.items[aligned[scanned->self]].weights[SELF][side],
			      scanned->weight);
		for (size_t i = 0; i < stack->frame_count; i++) {
			uint32_t number = 0;
			FS_TRY(fs_functions_number(&scan->functions, stack->frames[i], &number));
			struct function *function = &comparer->functions.items[aligned[number]];
			if (function->last_stack != scanned)
				fs_weight_add(&function->weights[TOTAL][side], scanned->weight);
			function->last_stack = scanned;
		}
	}
	return NULL;
}

static bool has_samples(const struct function *function, enum measure measure)
{
	return function->weights[measure][BASE].samples || function->weights[measure][LATEST].samples;
}

static Fs__Shift judge(const struct comparer *comparer, const struct function *function, enum measure measure)
{
	struct fs_fraction base = { function->weights[measure][BASE], comparer->wholes[BASE] };
	struct fs_fraction latest = { function->weights[measure][LATEST], comparer->wholes[LATEST] };
	Fs__Shift shift = FS__SHIFT__INIT;
	shift.base_share = fs_fraction_share(base);
	shift.latest_share = fs_fraction_share(latest);
	shift.significant = fs_beyond_noise(base, latest, comparer->tests[measure]);
	return shift;
}

static int compare_rises(const void *a, const void *b)
{
	const struct function *left = a, *right = b;
	int order = FS_COMPARE(right->rise, left->rise);
	/* Of those that rose together in total time, the innermost is the cause. */
	order = order ?: FS_COMPARE(left->weights[TOTAL][LATEST].ns, right->weights[TOTAL][LATEST].ns);
	order = order ?: FS_COMPARE(right->weights[SELF][LATEST].ns, left->weights[SELF][LATEST].ns);
	return order ?: memcmp(&left->frame->hash, &right->frame->hash, sizeof(struct fs_hash));
}

/* Real rises, real falls, and then the noise. */
static int compare_interest(const void *a, const void *b)
{
	const struct function *left = a, *right = b;
	int order = FS_COMPARE(right->significant, left->significant);
	order = order
			?: FS_COMPARE(right->significant && right->rise > 0,
				      left->significant && left->rise > 0);
	order = order ?: FS_COMPARE(fabs(right->rise), fabs(left->rise));
	return order ?: compare_rises(a, b);
}

static void rank(struct comparer *comparer, Fs__Comparison *comparison)
{
	const Fs__Filter *terms = comparer->query->filter.terms;
	enum measure ranked_by = terms->by_total ? TOTAL : SELF;
	FS_ARRAY_EACH(function, &comparer->functions)
		for (enum measure measure = 0; measure < MEASURES; measure++)
			comparer->tests[measure] += has_samples(function, measure);
	size_t count = 0;
	for (size_t i = 0; i < comparer->functions.count; i++) {
		struct function function = comparer->functions.items[i];
		if (!has_samples(&function, ranked_by))
			continue;
		Fs__Shift shift = judge(comparer, &function, ranked_by);
		function.frame = &comparer->alignment.functions.frames.items[i];
		function.rise = shift.latest_share - shift.base_share;
		function.significant = shift.significant;
		comparison->significant += shift.significant;
		comparer->functions.items[count++] = function;
	}
	comparison->functions = comparer->functions.count = count;
	fs_array_sort(&comparer->functions, compare_interest);
	comparer->functions.count = terms->limit ? FS_MIN(count, terms->limit) : count;
	fs_array_sort(&comparer->functions, compare_rises);
}

static struct fs_error *encode_changes(const struct comparer *comparer, Fs__Comparison *comparison)
{
	struct fs_arena *arena = comparer->query->arena;
	FS_NEED(FS_ARENA_NEW(arena, comparison->changes, comparer->functions.count));
	FS_ARRAY_EACH(function, &comparer->functions) {
		Fs__Change *change;
		FS_NEED(FS_MESSAGE_NEW(arena, change, change) && FS_ARENA_NEW(arena, change->self, 1) &&
			FS_ARENA_NEW(arena, change->total, 1) &&
			(change->frame = fs_frame_encode(arena, function->frame)));
		*change->self = judge(comparer, function, SELF);
		*change->total = judge(comparer, function, TOTAL);
		comparison->changes[comparison->n_changes++] = change;
	}
	return NULL;
}

/* Leaves the comparison without changes, and says why in the scope, if a side has no samples. */
static struct fs_error *compare(const struct fs_rpc_context *context, const struct fs_query *query,
				const struct fs_paces *paces, Fs__Comparison *comparison)
{
	/* So that many services take no more memory than the largest. */
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	FS_AUTO(comparer) struct comparer comparer = { .query = query };
	Fs__Side *messages[SIDES] = { comparison->base_side, comparison->latest_side };
	for (enum side side = 0; side < SIDES; side++) {
		struct fs_query *own = &comparer.queries[side];
		struct fs_scan *scan = &comparer.scans[side];
		FS_TRY(fs_query_start(context, messages[side]->filter, own));
		own->arena = &scratch;
		own->is_one_of_many = query->scope->total > 1;
		*scan = (struct fs_scan){ .query = own, .paces = paces, .steps_max = 16 };
		FS_TRY(fs_scan_run(scan) ?: note_side(&comparer, side));
		FS_TRY(fs_message_dup(query->arena, &scan->coverage->base, &messages[side]->coverage));
		FS_TRY(fs_query_add_note(query, own->scope->note));
		query->scope->resolution_ns = FS_MAX(query->scope->resolution_ns, own->scope->resolution_ns);
		messages[side]->host_ns = scan->host_ns;
		if (!scan->coverage->samples && !own->is_one_of_many && !*query->scope->empty_reason)
			FS_NEED(query->scope->empty_reason = fs_arena_printf(
					query->arena, "The %s side is empty. %s",
					side == BASE ? "base" : "new", own->scope->empty_reason));
	}
	if (!messages[BASE]->coverage->samples || !messages[LATEST]->coverage->samples)
		return NULL;
	FS_TRY(add_side(&comparer, BASE) ?: add_side(&comparer, LATEST));
	rank(&comparer, comparison);
	return encode_changes(&comparer, comparison);
}

static struct fs_error *begin_comparison(struct fs_arena *arena, const struct fs_pair *pair,
					 Fs__Comparison **ret)
{
	Fs__Comparison *comparison;
	FS_NEED(FS_MESSAGE_NEW(arena, comparison, comparison) &&
		FS_MESSAGE_NEW(arena, comparison->base_side, side) &&
		FS_MESSAGE_NEW(arena, comparison->latest_side, side));
	comparison->service = pair->service;
	comparison->base_side->filter = pair->base;
	comparison->latest_side->filter = pair->latest;
	*ret = comparison;
	return NULL;
}

static double largest_rise(const Fs__Comparison *comparison, bool by_total)
{
	for (size_t i = 0; i < comparison->n_changes; i++) {
		const Fs__Shift *shift =
			by_total ? comparison->changes[i]->total : comparison->changes[i]->self;
		if (shift->significant)
			return FS_MAX(shift->latest_share - shift->base_share, 0);
	}
	return 0;
}

static int compare_comparisons(const void *a, const void *b, void *by_total)
{
	const Fs__Comparison *left = *(Fs__Comparison *const *)a, *right = *(Fs__Comparison *const *)b;
	int order = FS_COMPARE(largest_rise(right, *(bool *)by_total), largest_rise(left, *(bool *)by_total));
	return order ?: strcmp(left->service, right->service);
}

struct fs_error *fs_query_diff(struct fs_rpc_context *context, const void *request_message,
			       void *reply_message)
{
	const Fs__DiffRequest *request = request_message;
	Fs__DiffReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(array) fs_pairs pairs = { 0 };
	FS_AUTO(paces) struct fs_paces paces = { 0 };
	FS_TRY(fs_query_start(context, request->filter, &query));
	FS_TRY(fs_query_pairs(&query, request, &pairs) ?: fs_paces_load(&query, &paces));
	reply->scope = query.scope;
	reply->scope->total = pairs.count;
	bool by_total = query.filter.terms->by_total;
	reply->by_total = by_total;
	FS_NEED(FS_ARENA_NEW(query.arena, reply->comparisons, pairs.count));
	FS_ARRAY_EACH(pair, &pairs) {
		Fs__Comparison **comparison = &reply->comparisons[reply->n_comparisons++];
		FS_TRY(begin_comparison(query.arena, pair, comparison));
		if (!request->only_sides)
			FS_TRY(compare(context, &query, &paces, *comparison));
	}
	qsort_r(reply->comparisons, reply->n_comparisons, sizeof(void *), compare_comparisons, &by_total);
	FS_NEED(query.scope->empty_reason =
			fs_text_clean(query.arena, query.scope->empty_reason, FS_STRING_MAX));
	return NULL;
}
