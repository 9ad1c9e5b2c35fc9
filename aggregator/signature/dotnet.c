#include "aggregator/signature/dotnet.h"

#include "aggregator/signature/blame.h"
#include "aggregator/signature/dotnet_rules.h"
#include "common/base/text.h"

#define NOWHERE SIZE_MAX

static bool has_dotnet_frame(const struct fs_stack *stack)
{
	for (size_t i = 0; i < stack->frame_count; i++)
		if (fs_frame_is_dotnet(stack->frames[i]))
			return true;
	return false;
}

bool fs_facts_are_dotnet(const struct fs_crash_facts *facts)
{
	for (size_t i = 0; i < facts->exceptions.count; i++)
		if (has_dotnet_frame(&facts->exceptions.items[i].trace))
			return true;
	return has_dotnet_frame(&facts->stack);
}

static bool has_own_frame(struct fs_draft *draft, const struct fs_stack *stack)
{
	for (size_t i = 0; i < stack->frame_count; i++)
		if (fs_frame_is_dotnet(stack->frames[i]) &&
		    !fs_skip_find(draft->facts->rules, stack->frames[i], false, &draft->scratch).reason)
			return true;
	return false;
}

/* The position in the list of the first exception that is more than a wrapper. */
static size_t unwrap(const struct fs_exceptions *exceptions)
{
	size_t at = 0;
	while (at + 1 < exceptions->count && exceptions->items[at + 1].depth == at + 1 &&
	       fs_dotnet_type_only_wraps(exceptions->items[at].type))
		at++;
	return at;
}

/* The innermost trace that has a method of the program's. Without one, NULL if the thread's stack is better.
 */
static const struct fs_exception *choose_trace(struct fs_draft *draft, size_t guilty)
{
	const struct fs_exception *items = draft->facts->exceptions.items;
	for (size_t i = guilty + 1; i--;)
		if (has_own_frame(draft, &items[i].trace))
			return &items[i];
	return items[guilty].trace.frame_count && !has_own_frame(draft, &draft->facts->stack) ? &items[guilty]
											      : NULL;
}

struct fs_error *fs_dotnet_choose_evidence(struct fs_draft *draft, struct fs_crash_facts *facts)
{
	/* Whether the runtime makes an exception for a fatal fault depends on its version. */
	if (!fs_equal(facts->kind, "unhandled-exception") && !fs_equal(facts->kind, "abort"))
		facts->exception = NULL;
	if (!facts->exception || !facts->exceptions.count)
		return NULL;
	const struct fs_exception *items = facts->exceptions.items;
	size_t guilty = unwrap(&facts->exceptions);
	facts->exception = items[guilty].type;
	for (size_t i = 0; i < guilty; i++)
		FS_TRY(fs_draft_explain(draft, "%s is skipped as a wrapper of its inner exception.",
					items[i].type));
	const struct fs_exception *traced = choose_trace(draft, guilty);
	if (!traced)
		return NULL;
	facts->stack = traced->trace;
	facts->in_fault_handler = facts->lacks_middle = false;
	return fs_draft_explain(draft, "The trace of the %s counts, and not the thread's stack.",
				traced->type);
}

/* The program's first method; the last of its wrappers if it has only those. */
static size_t find_own_method(struct fs_draft *draft, size_t first)
{
	size_t found = NOWHERE;
	for (size_t i = first; i < draft->facts->stack.frame_count; i++) {
		const struct fs_frame *frame = fs_draft_frame(draft, i);
		if (!fs_frame_is_dotnet(frame) || fs_draft_skip(draft, i).reason)
			continue;
		found = i;
		if (!fs_dotnet_wrapper_role(frame->function))
			break;
	}
	return found;
}

static size_t find_any_method(const struct fs_draft *draft, size_t first)
{
	for (size_t i = first; i < draft->facts->stack.frame_count; i++)
		if (fs_frame_is_dotnet(fs_draft_frame(draft, i)) &&
		    !fs_dotnet_is_plumbing(fs_draft_frame(draft, i)))
			return i;
	return NOWHERE;
}

/* The native frames at the root are the host's, whatever the program is called. */
static size_t find_native_end(const struct fs_draft *draft, size_t first)
{
	size_t end = first;
	while (end < draft->facts->stack.frame_count && !fs_frame_is_dotnet(fs_draft_frame(draft, end)))
		end++;
	return end;
}

static struct fs_error *explain_passed(struct fs_draft *draft, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++) {
		struct fs_skip skip = fs_draft_skip(draft, i);
		skip.reason = skip.reason ?: fs_dotnet_wrapper_role(fs_draft_frame(draft, i)->function);
		if (skip.reason)
			FS_TRY(fs_draft_explain_skip(draft, i, skip));
	}
	return NULL;
}

struct fs_error *fs_dotnet_blame(struct fs_draft *draft, size_t first)
{
	size_t native_end = find_native_end(draft, first), method = find_own_method(draft, native_end);
	FS_TRY(fs_blame_range(draft, first, native_end));
	if (method == NOWHERE && draft->tokens.count) {
		draft->first_blamed = FS_MIN(draft->first_blamed, draft->tokens.count - 1);
		return NULL;
	}
	if (method == NOWHERE) {
		method = find_any_method(draft, native_end);
		FS_TRY(fs_draft_explain(draft, "No method is the program's own."));
	}
	return method == NOWHERE ? NULL
				 : explain_passed(draft, native_end, method) ?: fs_draft_add(draft, method, false);
}
