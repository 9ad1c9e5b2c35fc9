#include "aggregator/signature/blame.h"

#include "aggregator/signature/dotnet_rules.h"
#include "aggregator/signature/wrapper.h"
#include "common/base/text.h"

enum {
	BLAMED_MAX = 3,
	/*
	 * In a stripped static program the first several are the C library's, and nothing tells which.
	 * Likewise with the wrappers that pass a stripped program's bad pointer on to that library.
	 */
	BLAMED_BLINDLY_MAX = 16,
	/* Nor does anything tell where a stripped program's chain of wrappers ends. */
	WRAPPED_BLINDLY_MAX = 64,
	/* Functions with names that tell nothing, between one part of a failure's report and the next. */
	REPORT_GAP_MAX = 8,
};

struct search {
	struct fs_draft *draft;
	bool gave_up;	   /* the program chose to die */
	size_t first;	   /* where the death happened */
	size_t end;	   /* the frames from here on have no say */
	size_t report_end; /* the frames before this only report it */
	size_t explained;  /* the skips before this have been */
	size_t named;	   /* blamed functions with a name */
	bool in_wrappers;  /* every frame so far was skipped or a wrapper */
};

static struct fs_wrapper judge(struct fs_draft *draft, size_t position)
{
	const struct fs_frame *frame = fs_draft_frame(draft, position);
	if (fs_frame_is_dotnet(frame))
		return (struct fs_wrapper){ .role = fs_dotnet_wrapper_role(frame->function) };
	return fs_frame_is_named(frame) ? fs_wrapper_judge(fs_draft_name(draft, position))
					: (struct fs_wrapper){ 0 };
}

static size_t find_report_end(const struct search *search)
{
	struct fs_draft *draft = search->draft;
	size_t end = 0, gap = 0;
	for (size_t i = search->first; search->gave_up && i < search->end && gap <= REPORT_GAP_MAX; i++) {
		const struct fs_frame *frame = fs_draft_frame(draft, i);
		if (frame->flags & FS_FRAME_SIGNAL)
			break;
		bool is_skipped = fs_draft_skip(draft, i).reason;
		if (is_skipped ? fs_frame_starts_report(frame) : judge(draft, i).only_fails) {
			end = i + 1;
			gap = 0;
		} else {
			gap += !is_skipped;
		}
	}
	return end;
}

static size_t count_blamed(const struct fs_draft *draft)
{
	return draft->tokens.count - draft->first_blamed;
}

static bool guilty_has_name(const struct fs_draft *draft)
{
	return count_blamed(draft) &&
	       fs_frame_is_named(fs_draft_frame(draft, draft->tokens.items[draft->first_blamed].position));
}

static bool has_enough(const struct search *search)
{
	const struct fs_draft *draft = search->draft;
	size_t wanted = BLAMED_MAX;
	if (search->gave_up && !search->named)
		wanted = WRAPPED_BLINDLY_MAX;
	else if (draft->is_static
			 ? !guilty_has_name(draft)
			 : !search->named && fs_frame_is_c_library(fs_draft_frame(draft, search->first)))
		wanted = BLAMED_BLINDLY_MAX;
	return count_blamed(draft) >= wanted;
}

/* Skips matter only if something is blamed after them, or if the operator asked for them. */
static struct fs_error *explain_skips(struct search *search, size_t end, bool all)
{
	for (; search->explained < end; search->explained++) {
		struct fs_skip skip = fs_draft_skip(search->draft, search->explained);
		if (skip.glob || (all && skip.reason))
			FS_TRY(fs_draft_explain_skip(search->draft, search->explained, skip));
	}
	return NULL;
}

/* A name can mislead. So what is only likely a wrapper still enters the fingerprint, and merges nothing. */
static struct fs_error *pass_over(struct fs_draft *draft, size_t position, const char *role, bool is_certain)
{
	FS_TRY(fs_draft_explain_skip(draft, position, (struct fs_skip){ .reason = role }));
	if (is_certain)
		return NULL;
	bool none_blamed = !count_blamed(draft);
	FS_TRY(fs_draft_add(draft, position, true));
	draft->first_blamed = none_blamed ? draft->tokens.count : draft->first_blamed;
	return NULL;
}

static struct fs_error *weigh_frame(struct search *search, size_t position)
{
	struct fs_draft *draft = search->draft;
	const struct fs_frame *frame = fs_draft_frame(draft, position);
	struct fs_wrapper wrapper = search->in_wrappers ? judge(draft, position) : (struct fs_wrapper){ 0 };
	bool wraps = wrapper.role && (search->gave_up || wrapper.also_on_faults);
	/* One that faults in its own code may well be at fault, unless that is how it gives up. */
	if (wraps && (search->gave_up || position > search->first || wrapper.only_fails))
		return pass_over(draft, position, wrapper.role, wrapper.is_certain);
	if (position < search->report_end) {
		/* Another library's insides have names on some hosts and not on others. */
		size_t beyond = FS_MIN(search->report_end, draft->facts->stack.frame_count - 1);
		return pass_over(draft, position, "a step in reporting the failure",
				 !fs_equal(frame->module, fs_draft_frame(draft, beyond)->module));
	}
	search->in_wrappers &= wraps;
	search->named += fs_frame_is_named(frame);
	/* Once a name identifies the guilty function, a stripped caller must not tie it to one build. */
	return fs_draft_add(draft, position, guilty_has_name(draft));
}

static struct fs_error *blame_the_skipped(struct fs_draft *draft, size_t first)
{
	const struct fs_stack *stack = &draft->facts->stack;
	for (size_t i = first; i < stack->frame_count && draft->tokens.count < BLAMED_MAX; i++)
		if (!(stack->frames[i]->flags & (FS_FRAME_INLINED | FS_FRAME_TAIL_CALL)))
			FS_TRY(fs_draft_add(draft, i, false));
	return fs_draft_explain(
		draft, stack->frame_count
			       ? "No frame is the program's own, so the skipped ones count after all."
			       : "The offending thread's stack is unknown.");
}

struct fs_error *fs_blame_range(struct fs_draft *draft, size_t first, size_t end)
{
	static const char *const chosen_deaths[] = { "abort", "unhandled-exception", "panic", "fatal-error",
						     "trap",  "illegal-instruction", NULL };
	struct search search = { draft,
				 fs_matches_any(chosen_deaths, draft->facts->kind),
				 first,
				 end,
				 .explained = first,
				 .in_wrappers = true };
	search.report_end = find_report_end(&search);
	size_t at = first;
	for (; at < end && !has_enough(&search); at++) {
		if (fs_draft_skip(draft, at).reason)
			continue;
		FS_TRY(explain_skips(&search, at, true));
		FS_TRY(weigh_frame(&search, at));
	}
	return explain_skips(&search, at, !draft->tokens.count);
}

struct fs_error *fs_blame_functions(struct fs_draft *draft, size_t first)
{
	FS_TRY(fs_blame_range(draft, first, draft->facts->stack.frame_count));
	if (!draft->tokens.count)
		return blame_the_skipped(draft, first);
	/* Where nothing lies beyond a likely wrapper but main, it is more likely the bug. */
	if (draft->first_blamed &&
	    (!count_blamed(draft) || fs_equal(draft->tokens.items[draft->first_blamed].text, "main")))
		draft->first_blamed--;
	return NULL;
}

struct fs_error *fs_blame_throw(struct fs_draft *draft)
{
	size_t count = draft->facts->stack.frame_count, fallback = 0;
	for (size_t i = 0; i < count; i++) {
		struct fs_skip skip = fs_draft_skip(draft, i);
		if (!skip.reason) {
			fallback = i;
			skip.reason = judge(draft, i).role;
		}
		if (!skip.reason)
			return fs_draft_add(draft, i, false);
		FS_TRY(fs_draft_explain_skip(draft, i, skip));
	}
	return count ? fs_draft_add(draft, fallback, false) : NULL;
}
