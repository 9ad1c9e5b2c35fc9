#include "aggregator/signature/fingerprint.h"

#include <stdarg.h>

#include "aggregator/signature/name.h"
#include "aggregator/signature/rules.h"
#include "common/base/map.h"
#include "common/base/text.h"

enum {
	BLAMED_MAX = 3,
	/* In a stripped static program the first several are the C library's, and nothing tells which. */
	BLAMED_BLINDLY_MAX = 16,
	SKIPS_EXPLAINED_MAX = 12,
	TITLE_MAX = 300,
	SENTENCE_MAX = 1024,
	/* A function that stands this often in an overflowed stack is part of the recursion. */
	RECURRING_MIN = 8,
};

/* One function as it enters a fingerprint. */
struct token {
	const char *text;
	const struct fs_frame *frame;
};

struct draft {
	struct fs_arena *arena;
	const struct fs_crash_facts *facts;
	FS_ARRAY(struct token) tokens;
	bool is_static, names_program;
	struct fs_buffer title, scratch;
	struct fs_fingerprint *result;
};

static void fs_cleanup_draft(struct draft *draft)
{
	fs_array_fini(&draft->tokens);
	fs_buffer_fini(&draft->title);
	fs_buffer_fini(&draft->scratch);
}

FS_PRINTF(2, 3) static struct fs_error *explain(struct draft *draft, const char *format, ...)
{
	char sentence[2 * SENTENCE_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(sentence, sizeof sentence, format, args);
	va_end(args);
	const char *clean = fs_text_clean(draft->arena, sentence, SENTENCE_MAX);
	FS_NEED(clean);
	return fs_strings_add(&draft->result->explanation, draft->arena, clean);
}

/* Lasts until the next use of the scratch buffer. */
static const char *short_name(struct draft *draft, const struct fs_frame *frame)
{
	fs_buffer_truncate(&draft->scratch, 0);
	if (fs_frame_is_named(frame))
		fs_name_normalise(&draft->scratch, frame->function, false);
	else
		fs_frame_put_label(&draft->scratch, frame);
	return fs_buffer_text(&draft->scratch);
}

/* Code without a name is known only within its build; `loosely`, by its module alone. */
static struct fs_error *make_token(struct draft *draft, const struct fs_frame *frame, bool loosely,
				   struct token *ret)
{
	struct fs_buffer *text = &draft->scratch;
	char build_id[2 * FS_BUILD_ID_MAX + 1];
	fs_buffer_truncate(text, 0);
	if (fs_frame_is_named(frame))
		fs_name_normalise(text, frame->function, true);
	else if (loosely)
		fs_buffer_printf(text, "? %s", frame->module);
	else
		fs_buffer_printf(text, "? %s %llx",
				 frame->build_id_size
					 ? fs_text_hex(build_id, frame->build_id, frame->build_id_size)
					 : frame->module,
				 (unsigned long long)frame->function_start);
	ret->frame = frame;
	FS_NEED(!text->failed && (ret->text = fs_arena_copy(draft->arena, text->data, text->size)));
	return NULL;
}

/* Each function counts once, so the depth of a recursion does not matter. */
static struct fs_error *add_token(struct draft *draft, const struct fs_frame *frame, bool loosely)
{
	struct token token;
	FS_TRY(make_token(draft, frame, loosely, &token));
	FS_ARRAY_EACH(earlier, &draft->tokens)
		if (fs_equal(earlier->text, token.text))
			return NULL;
	FS_NEED(fs_array_push(&draft->tokens, token));
	return NULL;
}

static size_t count_handler_frames(const struct fs_crash_facts *facts)
{
	for (size_t i = 0; facts->in_fault_handler && i < facts->stack.frame_count; i++)
		if (facts->stack.frames[i]->flags & FS_FRAME_SIGNAL)
			return i + 1;
	return 0;
}

static bool has_enough_tokens(const struct draft *draft)
{
	bool is_blind =
		draft->is_static && draft->tokens.count && !fs_frame_is_named(draft->tokens.items[0].frame);
	return draft->tokens.count >= (is_blind ? BLAMED_BLINDLY_MAX : BLAMED_MAX);
}

static struct fs_error *blame_functions(struct draft *draft)
{
	const struct fs_stack *stack = &draft->facts->stack;
	size_t first = count_handler_frames(draft->facts), skips = 0;
	if (first)
		FS_TRY(explain(
			draft,
			"The first %zu frames are skipped: they are a handler that passed the fault on.",
			first));
	for (size_t i = first; i < stack->frame_count && !has_enough_tokens(draft); i++) {
		const struct fs_frame *frame = stack->frames[i];
		const char *reason = fs_skip_reason(frame, draft->is_static);
		/* Once a name identifies the guilty function, a stripped caller must not tie it to one build.
		 */
		if (!reason)
			FS_TRY(add_token(draft, frame,
					 draft->tokens.count &&
						 fs_frame_is_named(draft->tokens.items[0].frame)));
		else if (!draft->tokens.count && skips++ < SKIPS_EXPLAINED_MAX)
			FS_TRY(explain(draft, "%s is skipped as %s.", short_name(draft, frame), reason));
	}
	/* One name alone, such as main or worker, could be any program's. */
	draft->names_program = draft->tokens.count <= 1;
	if (draft->tokens.count)
		return NULL;
	for (size_t i = first; i < stack->frame_count && draft->tokens.count < BLAMED_MAX; i++)
		FS_TRY(add_token(draft, stack->frames[i], false));
	return explain(draft, stack->frame_count
				      ? "No frame is the program's own, so the skipped ones count after all."
				      : "The offending thread's stack is unknown.");
}

static int compare_tokens(const void *a, const void *b)
{
	return strcmp(((const struct token *)a)->text, ((const struct token *)b)->text);
}

/* Whichever frame of the cycle hit the guard page, the least name comes first, and each calls the next. */
static void rotate_cycle(struct draft *draft)
{
	struct token cycle[FS_CYCLE_MAX];
	size_t count = draft->tokens.count, least = 0;
	for (size_t i = 0; i < count; i++) {
		cycle[i] = draft->tokens.items[i];
		least = compare_tokens(&cycle[i], &cycle[least]) < 0 ? i : least;
	}
	for (size_t i = 0; i < count; i++)
		draft->tokens.items[i] = cycle[(least + count - i) % count];
}

/* The one long fold, if the recursion is regular enough to have just one; else NULL. */
static const struct fs_fold *find_only_cycle(const struct fs_stack *stack, uint64_t repeats)
{
	const struct fs_fold *found = NULL;
	for (const struct fs_fold *fold = stack->folds; fold < stack->folds + stack->fold_count; fold++) {
		if (fold->repeat >= repeats && found)
			return NULL;
		found = fold->repeat >= repeats ? fold : found;
	}
	return found;
}

/* Puts the functions in their order of calling if the cycle has each exactly once, and else sorts them. */
static struct fs_error *order_recursion(struct draft *draft, const struct fs_fold *cycle)
{
	const struct fs_frame *const *frames = cycle ? draft->facts->stack.frames + cycle->start : NULL;
	size_t recurring = draft->tokens.count, blamable = 0;
	for (size_t i = 0; cycle && i < cycle->length; i++)
		blamable += !fs_skip_reason(frames[i], draft->is_static);
	if (!cycle || blamable != recurring) {
		fs_array_sort(&draft->tokens, compare_tokens);
		return NULL;
	}
	draft->tokens.count = 0;
	for (size_t i = 0; i < cycle->length; i++)
		if (!fs_skip_reason(frames[i], draft->is_static))
			FS_TRY(add_token(draft, frames[i], false));
	rotate_cycle(draft);
	return NULL;
}

/* Leaves no token if the stack shows no recursion, as when one frame was too large. */
static struct fs_error *blame_recursion(struct draft *draft)
{
	const struct fs_stack *stack = &draft->facts->stack;
	FS_AUTO(map) struct fs_map times = { 0 };
	uint64_t most = 0;
	for (size_t i = 0; i < stack->frame_count; i++) {
		uint64_t *count = fs_map_put(&times, &stack->frames[i]->hash, sizeof(struct fs_hash),
					     sizeof *count, NULL);
		FS_NEED(count);
		*count += FS_MIN(fs_folds_multiplicity(stack->folds, stack->fold_count, i), UINT32_MAX);
		most = fs_skip_reason(stack->frames[i], draft->is_static) ? most : FS_MAX(most, *count);
	}
	/* A shallow recursion on the way to the runaway one, or at its tip, is not part of it. */
	uint64_t enough = FS_MAX(RECURRING_MIN, most / FS_CYCLE_MAX);
	for (size_t i = 0; i < stack->frame_count && draft->tokens.count < FS_CYCLE_MAX; i++) {
		const uint64_t *count = fs_map_get(&times, &stack->frames[i]->hash, sizeof(struct fs_hash));
		if (count && *count >= enough && !fs_skip_reason(stack->frames[i], draft->is_static))
			FS_TRY(add_token(draft, stack->frames[i], false));
	}
	return order_recursion(draft, find_only_cycle(stack, enough));
}

static void put_names(struct draft *draft, struct fs_buffer *out, size_t count, const char *separator)
{
	for (size_t i = 0; i < count; i++)
		fs_buffer_printf(out, "%s%s", i ? separator : "",
				 short_name(draft, draft->tokens.items[i].frame));
}

/* Where a process happened to be when it was shot says nothing, so all such deaths of a program are one. */
static struct fs_error *draft_sent_signal(struct draft *draft)
{
	const struct fs_crash_facts *facts = draft->facts;
	draft->names_program = true;
	fs_buffer_printf(&draft->title, "%s sent to %s by another process", facts->signal, facts->program);
	for (size_t i = 0; i < facts->stack.frame_count; i++) {
		if (!fs_skip_reason(facts->stack.frames[i], draft->is_static)) {
			fs_buffer_printf(&draft->title, ", first seen in %s",
					 short_name(draft, facts->stack.frames[i]));
			break;
		}
	}
	return explain(
		draft,
		"Another process sent the signal, so the stack is not to blame. Grouped by the kind of death "
		"(%s) and the program (%s).",
		facts->kind, facts->program);
}

static struct fs_error *draft_own_death(struct draft *draft)
{
	const struct fs_crash_facts *facts = draft->facts;
	if (fs_equal(facts->kind, "stack-overflow"))
		FS_TRY(blame_recursion(draft));
	bool recurses = draft->tokens.count;
	if (!recurses)
		FS_TRY(blame_functions(draft));

	fs_buffer_printf(&draft->title, "%s in ", facts->kind);
	put_names(draft, &draft->title, recurses ? draft->tokens.count : FS_MIN(draft->tokens.count, 1),
		  ", ");
	if (!draft->tokens.count || fs_equal(draft->tokens.items[0].text, "main"))
		fs_buffer_printf(&draft->title, draft->tokens.count ? " (%s)" : "%s", facts->program);

	FS_AUTO(buffer) struct fs_buffer names = { 0 };
	put_names(draft, &names, draft->tokens.count, recurses ? ", " : ", called by ");
	if (draft->names_program)
		fs_buffer_printf(&names, "%sthe program %s", names.size ? ", in " : "", facts->program);
	FS_TRY(fs_buffer_check(&names));
	FS_TRY(explain(draft, "Grouped by the kind of death (%s) and %s%s.", facts->kind,
		       recurses ? "the functions that recur: " : "", fs_buffer_text(&names)));
	if (draft->tokens.count && !fs_frame_is_named(draft->tokens.items[0].frame))
		return explain(draft,
			       "The guilty code has no name, so another build of %s will get another "
			       "signature. Install "
			       "its debug symbols on the host.",
			       draft->tokens.items[0].frame->module);
	return NULL;
}

struct fs_error *fs_fingerprint(struct fs_arena *arena, const struct fs_crash_facts *facts,
				struct fs_fingerprint *ret)
{
	*ret = (struct fs_fingerprint){ 0 };
	FS_AUTO(draft)
	struct draft draft = {
		.arena = arena, .facts = facts, .is_static = fs_stack_is_static(&facts->stack), .result = ret
	};
	FS_TRY(facts->sent_from_outside ? draft_sent_signal(&draft) : draft_own_death(&draft));

	FS_AUTO(buffer) struct fs_buffer preimage = { 0 };
	fs_hash_put_text(&preimage, facts->kind);
	fs_buffer_put_varint(&preimage, facts->sent_from_outside);
	fs_hash_put_text(&preimage, draft.names_program ? facts->program : "");
	FS_ARRAY_EACH(token, &draft.tokens)
		fs_hash_put_text(&preimage, token->text);
	FS_NEED(!preimage.failed && !draft.title.failed && !draft.scratch.failed);
	ret->hash = fs_hash_bytes(preimage.data, preimage.size);
	ret->plain_hash = ret->hash;
	FS_NEED(ret->title = fs_text_clean(arena, fs_buffer_text(&draft.title), TITLE_MAX));
	return NULL;
}

struct fs_error *fs_throw_fingerprint(struct fs_arena *arena, const struct fs_skip_rules *rules,
				      const char *type, const struct fs_stack *stack,
				      struct fs_fingerprint *ret)
{
	struct fs_crash_facts facts = { .kind = type, .signal = "", .program = "", .rules = rules };
	size_t site = 0;
	while (site + 1 < stack->frame_count && fs_skip_reason(stack->frames[site], false))
		site++;
	facts.stack =
		(struct fs_stack){ .frames = stack->frames + site, .frame_count = stack->frame_count > 0 };
	FS_TRY(fs_fingerprint(arena, &facts, ret));
	ret->guilty = site;
	return NULL;
}
