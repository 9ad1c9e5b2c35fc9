#include "aggregator/signature/managed.h"

#include "aggregator/signature/blame.h"
#include "common/base/text.h"

static size_t find_managed(const struct fs_stack *stack, size_t first)
{
	while (first < stack->frame_count && !fs_frame_is_managed(stack->frames[first]))
		first++;
	return first;
}

static bool has_managed(const struct fs_stack *stack)
{
	return find_managed(stack, 0) < stack->frame_count;
}

bool fs_facts_are_managed(const struct fs_crash_facts *facts)
{
	for (size_t i = 0; i < facts->exceptions.count; i++)
		if (has_managed(&facts->exceptions.items[i].trace))
			return true;
	return has_managed(&facts->stack);
}

/* The stack's frame count if there is none. */
static size_t find_own(struct fs_draft *draft, const struct fs_stack *stack, size_t first)
{
	size_t at = find_managed(stack, first);
	while (at < stack->frame_count &&
	       fs_skip_find(draft->facts->rules, stack->frames[at], false, &draft->scratch).reason)
		at = find_managed(stack, at + 1);
	return at;
}

static bool has_own(struct fs_draft *draft, const struct fs_stack *stack)
{
	return find_own(draft, stack, 0) < stack->frame_count;
}

/* A runtime that is written in its own language handles a death in native code with frames of its own. */
static size_t count_handling_frames(struct fs_draft *draft, const struct fs_stack *stack)
{
	size_t count = 0;
	for (size_t i = 0; i < stack->frame_count && fs_frame_is_managed(stack->frames[0]); i++) {
		bool is_managed = fs_frame_is_managed(stack->frames[i]);
		if (!fs_skip_find(draft->facts->rules, stack->frames[i], false, &draft->scratch).reason)
			return is_managed ? 0 : count;
		count = is_managed ? i + 1 : count;
	}
	return 0;
}

/* A runtime may wrap the program's exception in one of its own. NULL if the thread's stack is better. */
static const struct fs_exception *choose_trace(struct fs_draft *draft)
{
	const struct fs_exceptions *exceptions = &draft->facts->exceptions;
	for (size_t i = 0; i < exceptions->count && exceptions->items[i].depth == i; i++)
		if (has_own(draft, &exceptions->items[i].trace))
			return &exceptions->items[i];
	return exceptions->count && exceptions->items->trace.frame_count &&
			       !has_own(draft, &draft->facts->stack)
		       ? exceptions->items
		       : NULL;
}

struct fs_error *fs_managed_choose_evidence(struct fs_draft *draft, struct fs_crash_facts *facts)
{
	const struct fs_exception *traced = choose_trace(draft);
	/* The kind says it all, and whether an exception was made depends on where the limit was met. */
	bool is_limit = fs_equal(facts->kind, "stack-overflow") || fs_equal(facts->kind, "out-of-memory");
	facts->exception = is_limit ? NULL : traced ? traced->type : facts->exception;
	facts->stack = traced ? traced->trace : facts->stack;
	draft->first_managed = find_managed(&facts->stack, count_handling_frames(draft, &facts->stack));
	if (!traced)
		return NULL;
	facts->in_fault_handler = false;
	facts->lacks_middle = traced->trace.end != FS_END_ROOT;
	return fs_draft_explain(draft, "The trace of the %s counts, and not the thread's stack.",
				traced->type);
}

struct fs_error *fs_managed_blame(struct fs_draft *draft, size_t first)
{
	const struct fs_stack *stack = &draft->facts->stack;
	first = FS_MAX(first, count_handling_frames(draft, stack));
	size_t native_end = find_managed(stack, first), own = find_own(draft, stack, native_end);
	FS_TRY(fs_blame_range(draft, first, native_end));
	if (draft->tokens.count) {
		draft->first_blamed = FS_MIN(draft->first_blamed, draft->tokens.count - 1);
		return own < stack->frame_count ? fs_draft_add(draft, own, false) : NULL;
	}
	return fs_blame_functions(draft, native_end < stack->frame_count ? native_end : first);
}
