#include "aggregator/signature/recursion.h"

#include "aggregator/signature/dotnet_rules.h"
#include "common/base/map.h"

enum {
	RECURRING_MIN = 8,
	/* Large frames fill a stack in a few rounds, and so does the outer of two nested cycles. */
	ROUNDS_MIN = 3,
	/* The frames of .NET's own code are small, and a few of them stand round every async call. */
	FRAMEWORK_ROUNDS_MIN = 64,
	/* Of the recursion's length, this part at each end may be its way in or its last gasp. */
	FRINGE = 8,
};

/* Depths in the unfolded stack, less what was omitted. */
struct extent {
	uint64_t start, end;
};

struct function {
	struct fs_token token; /* where it first stands */
	struct fs_skip skip;
	struct extent extent;
	uint64_t count;
	size_t last_position;
	bool is_member, is_listed;
	struct function *caller;
};

struct sighting {
	struct function *function;
	struct extent extent; /* of the outermost run that it is in */
};

struct survey {
	struct fs_draft *draft;
	size_t first;
	struct fs_map by_token;	    /* functions, innermost first */
	struct fs_map by_frame;	    /* pointers to them */
	struct fs_map calls;	    /* the pairs of callee and caller that were seen once */
	struct sighting *sightings; /* by position */
	struct extent core;
	bool branches; /* some member has several callers */
};

static void fs_cleanup_survey(struct survey *survey)
{
	fs_map_fini(&survey->by_token);
	fs_map_fini(&survey->by_frame);
	fs_map_fini(&survey->calls);
	free(survey->sightings);
}

static uint64_t length_of(struct extent extent)
{
	return extent.end - extent.start;
}

static uint64_t times_at(const struct fs_stack *stack, size_t position)
{
	uint64_t times = fs_folds_multiplicity(stack->folds, stack->fold_count, position);
	return FS_MIN(times, UINT32_MAX);
}

/* Frames that differ only in their lines or template arguments are one function. */
static struct fs_error *identify(struct survey *survey, size_t position, struct function **ret)
{
	const struct fs_hash *hash = &fs_draft_frame(survey->draft, position)->hash;
	struct function **known = fs_map_put(&survey->by_frame, hash, sizeof *hash, sizeof(void *), NULL);
	FS_NEED(known);
	if (!*known) {
		struct fs_token token;
		bool added = false;
		FS_TRY(fs_draft_token(survey->draft, position, false, &token));
		FS_NEED(*known = fs_map_put(&survey->by_token, token.text, strlen(token.text) + 1,
					    sizeof **known, &added));
		if (added)
			**known = (struct function){ token, fs_draft_skip(survey->draft, position),
						     .extent.start = UINT64_MAX };
	}
	*ret = *known;
	return NULL;
}

static struct fs_error *take_survey(struct survey *survey)
{
	const struct fs_stack *stack = &survey->draft->facts->stack;
	FS_NEED(survey->sightings = calloc(stack->frame_count + 1, sizeof *survey->sightings));
	struct extent run = { 0 };
	for (size_t at = survey->first, fold = 0; at < stack->frame_count;) {
		size_t end = at + 1;
		for (; fold < stack->fold_count && stack->folds[fold].start < end; fold++)
			end = FS_MAX(end, stack->folds[fold].start + stack->folds[fold].length);
		run.start = run.end;
		for (size_t i = at; i < end; i++)
			run.end += times_at(stack, i);
		for (; at < end; at++) {
			struct function *function = NULL;
			FS_TRY(identify(survey, at, &function));
			survey->sightings[at] = (struct sighting){ function, run };
			function->count += times_at(stack, at);
			function->extent =
				(struct extent){ FS_MIN(function->extent.start, run.start), run.end };
			function->last_position = at;
		}
	}
	return NULL;
}

/* In .NET one call can be several frames of one name: overloads, or an async method and its state machine. */
static bool recurs(const struct survey *survey, const struct function *function, uint64_t rounds)
{
	struct fs_draft *draft = survey->draft;
	if (!draft->facts->lacks_middle && fs_frame_is_dotnet(fs_draft_frame(draft, function->last_position)))
		rounds = function->skip.reason ? FRAMEWORK_ROUNDS_MIN : RECURRING_MIN;
	return function->count >= rounds;
}

/*
 * A function of the runaway recursion: the innermost that recurs over a good part of the stack. A short
 * recursion at the tip is not it, and nor is one on the way to it that had come to its end.
 */
static const struct function *find_anchor(const struct survey *survey)
{
	uint64_t widest = 0;
	FS_MAP_EACH(struct function, function, &survey->by_token)
		if (recurs(survey, function, RECURRING_MIN))
			widest = FS_MAX(widest, length_of(function->extent));
	size_t passed = 0;
	FS_MAP_EACH(struct function, function, &survey->by_token) {
		if (widest ? recurs(survey, function, RECURRING_MIN) &&
				     length_of(function->extent) >= widest / 3
			   : recurs(survey, function, ROUNDS_MIN) &&
				     (passed < 2 || survey->draft->facts->lacks_middle))
			return function;
		passed += !function->skip.reason;
	}
	return NULL;
}

static bool is_in_core(const struct survey *survey, size_t position)
{
	const struct extent *extent = &survey->sightings[position].extent;
	return extent->start < survey->core.end && extent->end > survey->core.start;
}

static void choose_members(struct survey *survey, const struct function *anchor)
{
	uint64_t length = length_of(anchor->extent);
	survey->core = (struct extent){ anchor->extent.start + length / FRINGE,
					anchor->extent.end - length / FRINGE };
	for (size_t i = survey->first; i < survey->draft->facts->stack.frame_count; i++) {
		struct function *function = survey->sightings[i].function;
		function->is_member |= is_in_core(survey, i) &&
				       function->count >= FS_MIN(ROUNDS_MIN, anchor->count - 1) &&
				       length_of(function->extent) >= length / 2;
	}
}

/* NULL unless the frame is part of the recursion, and may be blamed. */
static struct function *member_at(const struct survey *survey, size_t position)
{
	struct function *function = survey->sightings[position].function;
	return function && function->is_member && !function->skip.reason && is_in_core(survey, position)
		       ? function
		       : NULL;
}

/* A call that happened once only, as where a handler entered the recursion anew, is not part of its shape. */
static struct fs_error *link_call(struct survey *survey, struct function *callee, struct function *caller,
				  bool in_run)
{
	const struct function *pair[] = { callee, caller };
	bool is_new = false;
	if (!callee || !caller || callee == caller)
		return NULL;
	FS_NEED(fs_map_put(&survey->calls, pair, sizeof pair, 0, &is_new));
	if (in_run || !is_new) {
		survey->branches |= callee->caller && callee->caller != caller;
		callee->caller = caller;
	}
	return NULL;
}

/* A round's last is called by the next round's first. */
static struct fs_error *link_rounds(struct survey *survey, const struct fs_fold *fold)
{
	struct function *first = NULL, *last = NULL;
	for (size_t i = fold->start; i < fold->start + fold->length; i++) {
		first = first ?: member_at(survey, i);
		last = member_at(survey, i) ?: last;
	}
	return link_call(survey, last, first, true);
}

static struct fs_error *link_calls(struct survey *survey)
{
	const struct fs_stack *stack = &survey->draft->facts->stack;
	const struct sighting *callee = NULL;
	for (size_t i = survey->first; i < stack->frame_count; i++) {
		const struct sighting *caller = &survey->sightings[i];
		if (!member_at(survey, i))
			continue;
		if (callee)
			FS_TRY(link_call(survey, callee->function, caller->function,
					 callee->extent.start == caller->extent.start));
		callee = caller;
	}
	for (size_t i = 0; i < stack->fold_count; i++)
		FS_TRY(link_rounds(survey, &stack->folds[i]));
	return NULL;
}

/* The tokens are sorted. If they form one ring, the least stays first, and each comes to call the next. */
static struct fs_error *order_by_calls(struct survey *survey)
{
	struct fs_draft *draft = survey->draft;
	size_t count = draft->tokens.count;
	struct fs_token *ring;
	FS_NEED(FS_ARENA_NEW(draft->arena, ring, count));
	struct function *function = survey->sightings[draft->tokens.items[0].position].function;
	for (size_t i = 0; i < count; i++, function = function->caller) {
		if (survey->branches || !function || function->is_listed)
			return NULL;
		function->is_listed = true;
		ring[(count - i) % count] = function->token;
	}
	memcpy(draft->tokens.items, ring, count * sizeof *ring);
	return NULL;
}

struct fs_error *fs_blame_recursion(struct fs_draft *draft, size_t *first)
{
	FS_AUTO(survey) struct survey survey = { .draft = draft, .first = *first };
	FS_TRY(take_survey(&survey));
	const struct function *anchor = find_anchor(&survey);
	if (!anchor)
		return NULL;
	choose_members(&survey, anchor);
	FS_MAP_EACH(struct function, function, &survey.by_token) {
		if (function->is_member && function->skip.reason)
			FS_TRY(fs_draft_explain_skip(draft, function->token.position, function->skip));
		else if (function->is_member)
			FS_NEED(fs_array_push(&draft->tokens, function->token));
	}
	if (!draft->tokens.count) {
		*first = anchor->skip.reason ? anchor->last_position : *first;
		return NULL;
	}
	fs_draft_sort(draft);
	FS_TRY(link_calls(&survey));
	return order_by_calls(&survey);
}
