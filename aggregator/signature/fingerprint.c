#include "aggregator/signature/fingerprint.h"

#include "aggregator/signature/assertion.h"
#include "aggregator/signature/blame.h"
#include "aggregator/signature/dotnet.h"
#include "aggregator/signature/dotnet_rules.h"
#include "aggregator/signature/managed.h"
#include "aggregator/signature/optimised.h"
#include "aggregator/signature/recursion.h"
#include "common/base/text.h"

enum {
	TITLE_MAX = 300,
	TYPE_SHOWN_MAX = 160, /* which leaves a title room for the function */
	NAMES_SHOWN_MAX = 4 * FS_KIB,
};

/* A draft, and how it is put into words. */
struct verdict {
	struct fs_draft draft;
	bool recurses;
	size_t guilty;
	struct fs_buffer title;
};

static void fs_cleanup_verdict(struct verdict *verdict)
{
	fs_draft_fini(&verdict->draft);
	fs_buffer_fini(&verdict->title);
}

static void put_names(struct fs_draft *draft, struct fs_buffer *out, size_t from, size_t to,
		      const char *separator)
{
	for (size_t i = from; i < to && out->size < NAMES_SHOWN_MAX; i++)
		fs_buffer_printf(out, "%s%s", i > from ? separator : "",
				 fs_draft_name(draft, draft->tokens.items[i].position));
}

static struct fs_error *put_type(struct verdict *verdict, const char *type)
{
	const char *shown = fs_text_clean(verdict->draft.arena, type, TYPE_SHOWN_MAX);
	FS_NEED(shown);
	fs_buffer_puts(&verdict->title, shown);
	return NULL;
}

/* Where a process happened to be when it was shot says nothing, so all such deaths of a program are one. */
static struct fs_error *judge_killing(struct verdict *verdict, bool for_memory)
{
	struct fs_draft *draft = &verdict->draft;
	const struct fs_crash_facts *facts = draft->facts;
	draft->names_program = true;
	if (for_memory)
		fs_buffer_printf(&verdict->title, "%s of %s", facts->kind, facts->program);
	else
		fs_buffer_printf(&verdict->title, "%s sent to %s by another process", facts->signal,
				 facts->program);
	for (size_t i = 0; i < facts->stack.frame_count && !for_memory; i++) {
		if (!fs_draft_skip(draft, i).reason) {
			fs_buffer_printf(&verdict->title, ", first seen in %s", fs_draft_name(draft, i));
			break;
		}
	}
	return fs_draft_explain(
		draft,
		"%s, so the stack is not to blame. Grouped by the kind of death (%s) and the program (%s).",
		for_memory ? "The kernel chose the process when memory ran out"
			   : "Another process sent the signal",
		facts->kind, facts->program);
}

static size_t count_handler_frames(const struct fs_crash_facts *facts)
{
	for (size_t i = 0; facts->in_fault_handler && i < facts->stack.frame_count; i++)
		if (facts->stack.frames[i]->flags & FS_FRAME_SIGNAL)
			return i + 1;
	return 0;
}

static struct fs_error *explain_namelessness(struct verdict *verdict)
{
	struct fs_draft *draft = &verdict->draft;
	if (!draft->tokens.count || fs_frame_is_named(fs_draft_frame(draft, verdict->guilty)))
		return NULL;
	return fs_draft_explain(
		draft,
		"The guilty code has no name, so another build of %s will get another signature. "
		"Give its symbols to 'fleetstack symbols upload', or install them on the host.",
		fs_draft_frame(draft, verdict->guilty)->module);
}

static struct fs_error *explain_grouping(struct verdict *verdict)
{
	struct fs_draft *draft = &verdict->draft;
	const struct fs_crash_facts *facts = draft->facts;
	FS_AUTO(buffer) struct fs_buffer words = { 0 };
	if (draft->detail.size)
		fs_buffer_printf(&words, ", the %s `%.*s`",
				 facts->exception		  ? "exception's type"
				 : fs_equal(facts->kind, "panic") ? "place"
								  : "assertion",
				 TITLE_MAX, fs_buffer_text(&draft->detail));
	fs_buffer_puts(&words, verdict->recurses ? " and the functions that recur: " : " and ");
	put_names(draft, &words, draft->first_blamed, draft->tokens.count,
		  verdict->recurses ? ", " : ", called by ");
	if (draft->names_program)
		fs_buffer_printf(&words, "%sthe program %s", draft->tokens.count ? ", in " : "",
				 facts->program);
	fs_buffer_puts(&words, draft->first_blamed ? "; and, lest names mislead, by the way there: " : "");
	put_names(draft, &words, 0, draft->first_blamed, ", ");
	FS_TRY(fs_buffer_check(&words));
	FS_TRY(fs_draft_explain(draft, "Grouped by the kind of death (%s)%s.", facts->kind,
				fs_buffer_text(&words)));
	return explain_namelessness(verdict);
}

/* Whether the last token is a method of the program's. */
static bool ends_in_method(struct fs_draft *draft)
{
	if (!draft->tokens.count)
		return false;
	size_t position = draft->tokens.items[draft->tokens.count - 1].position;
	return fs_frame_is_dotnet(fs_draft_frame(draft, position)) && !fs_draft_skip(draft, position).reason;
}

/* Whether native code is blamed, and the last token is the function of a runtime's that called it. */
static bool ends_in_caller(struct fs_draft *draft)
{
	if (!draft->is_managed)
		return ends_in_method(draft);
	return draft->tokens.items[draft->first_blamed].position < draft->first_managed &&
	       draft->tokens.items[draft->tokens.count - 1].position >= draft->first_managed;
}

static struct fs_error *start_title(struct verdict *verdict)
{
	const struct fs_crash_facts *facts = verdict->draft.facts;
	fs_buffer_puts(&verdict->title, facts->kind);
	if (facts->exception && *facts->exception) {
		fs_buffer_puts(&verdict->title, " ");
		FS_TRY(put_type(verdict, facts->exception));
	}
	fs_buffer_puts(&verdict->title, " in ");
	return NULL;
}

static struct fs_error *put_title(struct verdict *verdict)
{
	struct fs_draft *draft = &verdict->draft;
	const struct fs_crash_facts *facts = draft->facts;
	size_t first = draft->first_blamed, count = draft->tokens.count;
	FS_TRY(start_title(verdict));
	put_names(draft, &verdict->title, first, verdict->recurses ? count : FS_MIN(count, first + 1), ", ");
	if (!count || fs_equal(draft->tokens.items[first].text, "main"))
		fs_buffer_printf(&verdict->title, count ? " (%s)" : "%s", facts->program);
	if (!verdict->recurses && first + 1 < count && ends_in_caller(draft))
		fs_buffer_printf(&verdict->title, ", called by %s",
				 fs_draft_name(draft, draft->tokens.items[count - 1].position));
	return NULL;
}

/* As with an OOM kill, a full heap fails whichever method allocates next. */
static struct fs_error *judge_full_heap(struct verdict *verdict)
{
	struct fs_draft *draft = &verdict->draft;
	const struct fs_crash_facts *facts = draft->facts;
	draft->names_program = true;
	FS_TRY(start_title(verdict));
	fs_buffer_puts(&verdict->title, facts->program);
	if (draft->tokens.count)
		fs_buffer_printf(&verdict->title, ", first seen in %s",
				 fs_draft_name(draft, verdict->guilty));
	draft->tokens.count = 0;
	return fs_draft_explain(
		draft,
		"Any allocation can be the one that finds the heap full, so the stack is not to blame. "
		"Grouped by the kind of death (%s)%s and the program (%s).",
		facts->kind, facts->exception ? ", the exception's type" : "", facts->program);
}

static bool is_all_skipped(struct fs_draft *draft)
{
	FS_ARRAY_EACH(token, &draft->tokens)
		if (!fs_draft_skip(draft, token->position).reason)
			return false;
	return true;
}

/* A line does not outlast an edit. But without it, all panics whose stacks end early would be one. */
static void put_panic_place(struct fs_buffer *out, const char *message)
{
	static const char start[] = "panicked at ";
	if (fs_starts_with(message, start))
		fs_buffer_append(out, message + strlen(start), strcspn(message + strlen(start), " "));
}

static struct fs_error *judge_own_death(struct verdict *verdict)
{
	struct fs_draft *draft = &verdict->draft;
	const struct fs_crash_facts *facts = draft->facts;
	size_t first = count_handler_frames(facts);
	if (first)
		FS_TRY(fs_draft_explain(
			draft,
			"The first %zu frames are skipped: they are a handler that passed the fault on.",
			first));
	if (fs_equal(facts->kind, "stack-overflow"))
		FS_TRY(fs_blame_recursion(draft, &first));
	verdict->recurses = draft->tokens.count;
	if (!verdict->recurses)
		FS_TRY(draft->is_dotnet	   ? fs_dotnet_blame(draft, first)
		       : draft->is_managed ? fs_managed_blame(draft, first)
					   : fs_blame_functions(draft, first));
	/* One name alone, such as main or worker, could be any program's. */
	draft->names_program = !verdict->recurses && draft->tokens.count <= 1 && !ends_in_method(draft);
	for (size_t i = draft->first_blamed; i < draft->tokens.count; i++)
		if (i == draft->first_blamed || draft->tokens.items[i].position < verdict->guilty)
			verdict->guilty = draft->tokens.items[i].position;

	if (facts->exception)
		fs_buffer_puts(&draft->detail, facts->exception);
	else if (facts->message && fs_equal(facts->kind, "abort"))
		fs_assertion_put(&draft->detail, facts->message, &facts->stack);
	else if (facts->message && facts->stack.end != FS_END_ROOT && is_all_skipped(draft))
		put_panic_place(&draft->detail, facts->message);
	if (fs_equal(facts->kind, "out-of-memory") ||
	    (draft->is_dotnet && fs_equal(facts->exception ?: "", "System.OutOfMemoryException")))
		return judge_full_heap(verdict);
	FS_TRY(put_title(verdict));
	return explain_grouping(verdict);
}

static struct fs_error *conclude(struct verdict *verdict, struct fs_fingerprint *ret)
{
	struct fs_draft *draft = &verdict->draft;
	FS_NEED(!verdict->title.failed && !draft->detail.failed && !draft->scratch.failed);
	*ret = (struct fs_fingerprint){ .stack = draft->facts->stack,
					.guilty = verdict->guilty,
					.explanation = draft->explanation };
	FS_ARRAY_EACH(token, &draft->tokens)
		if (!ret->stripped && fs_frame_is_stripped(fs_draft_frame(draft, token->position)))
			ret->stripped = fs_draft_frame(draft, token->position);
	FS_TRY(fs_draft_hash(draft, 0, &ret->hash));
	FS_NEED(ret->title = fs_text_clean(draft->arena, fs_buffer_text(&verdict->title), TITLE_MAX));
	return NULL;
}

static bool is_all_dotnet(const struct fs_draft *draft)
{
	FS_ARRAY_EACH(token, &draft->tokens)
		if (!fs_frame_is_dotnet(fs_draft_frame(draft, token->position)))
			return false;
	return true;
}

static struct fs_error *judge(struct fs_arena *arena, struct fs_crash_facts facts, struct fs_fingerprint *ret)
{
	bool is_dotnet = fs_facts_are_dotnet(&facts), is_managed = !is_dotnet && fs_facts_are_managed(&facts),
	     is_static = !is_dotnet && fs_stack_is_static(&facts.stack);
	FS_AUTO(verdict)
	struct verdict verdict = { .draft = { arena, &facts, is_static, is_dotnet,
					      .is_managed = is_managed } };
	if (is_dotnet)
		FS_TRY(fs_dotnet_choose_evidence(&verdict.draft, &facts));
	if (is_managed)
		FS_TRY(fs_managed_choose_evidence(&verdict.draft, &facts));
	bool for_memory = fs_equal(facts.kind, "oom-kill");
	/* Earlier releases knew no application, and their signatures of killings must stay. */
	if (facts.application && *facts.application && !for_memory && !facts.sent_from_outside &&
	    (is_managed || fs_equal(facts.kind, "out-of-memory")))
		facts.program = facts.application;
	verdict.draft.sent_from_outside = facts.sent_from_outside && !for_memory;
	FS_TRY(verdict.draft.sent_from_outside || for_memory ? judge_killing(&verdict, for_memory)
							     : judge_own_death(&verdict));
	FS_TRY(conclude(&verdict, ret));
	if (verdict.recurses)
		return is_all_dotnet(&verdict.draft) ? fs_optimised_cycle(&verdict.draft, ret) : NULL;
	return ends_in_method(&verdict.draft) ? fs_optimised_method(&verdict.draft, ret) : NULL;
}

/* `facts` without the native frames that have any of these flags. */
static struct fs_error *leave_out(struct fs_arena *arena, const struct fs_crash_facts *facts, uint32_t flags,
				  struct fs_crash_facts *ret)
{
	const struct fs_stack *stack = &facts->stack;
	struct fs_stack plain = { .end = stack->end };
	uint32_t *moved; /* each position's new one */
	FS_NEED(FS_ARENA_NEW(arena, moved, stack->frame_count + 1) &&
		FS_ARENA_NEW(arena, plain.frames, stack->frame_count) &&
		FS_ARENA_NEW(arena, plain.folds, stack->fold_count));
	for (size_t i = 0; i < stack->frame_count; i++) {
		if (fs_frame_is_managed(stack->frames[i]) || !(stack->frames[i]->flags & flags))
			plain.frames[plain.frame_count++] = stack->frames[i];
		moved[i + 1] = (uint32_t)plain.frame_count;
	}
	for (size_t i = 0; i < stack->fold_count; i++) {
		const struct fs_fold *fold = &stack->folds[i];
		uint32_t start = moved[fold->start], end = moved[fold->start + fold->length];
		if (start < end)
			plain.folds[plain.fold_count++] =
				(struct fs_fold){ start, end - start, fold->repeat };
	}
	*ret = *facts;
	ret->stack = plain;
	return NULL;
}

/* `facts` as an agent would have them that reads no DWARF, and knows no more of a program than its symbols.
 */
static struct fs_error *make_plain(struct fs_arena *arena, const struct fs_crash_facts *facts,
				   struct fs_crash_facts *ret)
{
	FS_TRY(leave_out(arena, facts, FS_FRAME_INLINED | FS_FRAME_TAIL_CALL, ret));
	if (fs_facts_are_managed(facts))
		return NULL;
	bool is_abort = fs_equal(facts->kind, "unhandled-exception") ||
			(fs_equal(facts->kind, "panic") && *facts->signal);
	ret->kind = is_abort ? "abort" : facts->kind;
	ret->message = ret->exception = NULL;
	for (size_t i = 0; i < ret->stack.frame_count; i++) {
		if (!(ret->stack.frames[i]->flags & FS_FRAME_MACHINERY))
			continue;
		struct fs_frame *unmarked = fs_arena_copy(arena, ret->stack.frames[i], sizeof *unmarked);
		FS_NEED(ret->stack.frames[i] = unmarked);
		unmarked->flags &= ~(uint32_t)FS_FRAME_MACHINERY;
	}
	return NULL;
}

struct fs_error *fs_fingerprint_add_plain(struct fs_fingerprint *fingerprint, struct fs_arena *arena,
					  const struct fs_hash *hash)
{
	struct fs_hash *forms;
	FS_NEED(FS_ARENA_NEW(arena, forms, fingerprint->plain_count + 1));
	bool is_new = !fs_hash_equal(&fingerprint->hash, hash);
	for (size_t i = 0; i < fingerprint->plain_count; i++) {
		forms[i] = fingerprint->plain_hashes[i];
		is_new &= !fs_hash_equal(&forms[i], hash);
	}
	forms[fingerprint->plain_count] = *hash;
	fingerprint->plain_count += is_new;
	fingerprint->plain_hashes = forms;
	return NULL;
}

struct fs_error *fs_fingerprint(struct fs_arena *arena, const struct fs_crash_facts *facts,
				struct fs_fingerprint *ret)
{
	FS_TRY(judge(arena, *facts, ret));
	if (fs_facts_are_dotnet(facts))
		return NULL;
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	struct fs_crash_facts plain;
	struct fs_fingerprint other;
	/* Only a host can prove a tail call, so a report that the aggregator has named has none. */
	FS_TRY(leave_out(&scratch, facts, FS_FRAME_TAIL_CALL, &plain));
	if (plain.stack.frame_count < facts->stack.frame_count)
		FS_TRY(judge(&scratch, plain, &other) ?: fs_fingerprint_add_plain(ret, arena, &other.hash));
	FS_TRY(make_plain(&scratch, facts, &plain));
	if (plain.stack.frame_count == facts->stack.frame_count && plain.kind == facts->kind &&
	    !facts->exception && !(facts->message && *facts->message))
		return NULL;
	return judge(&scratch, plain, &other) ?: fs_fingerprint_add_plain(ret, arena, &other.hash);
}

struct fs_error *fs_throw_fingerprint(struct fs_arena *arena, const struct fs_skip_rules *rules,
				      const char *type, const struct fs_stack *stack,
				      struct fs_fingerprint *ret)
{
	/* Whether the program is static shows only at the root, which a cut stack lacks. */
	struct fs_crash_facts facts = {
		.kind = type, .signal = "", .program = "", .stack = *stack, .rules = rules
	};
	FS_AUTO(verdict) struct verdict verdict = { .draft = { arena, &facts, .is_static = false } };
	struct fs_draft *draft = &verdict.draft;
	draft->is_dotnet = fs_facts_are_dotnet(&facts);
	FS_TRY(fs_blame_throw(draft));
	FS_TRY(put_type(&verdict, type));
	if (!draft->tokens.count)
		return conclude(&verdict, ret);

	verdict.guilty = draft->tokens.items[0].position;
	const struct fs_frame *site = stack->frames[verdict.guilty];
	/* A stripped function may hold the throws of many that were inlined, and is of one build anyway. */
	if (!fs_frame_is_named(site))
		fs_buffer_put_varint(&draft->detail, site->address);
	const char *name = fs_draft_name(draft, verdict.guilty);
	fs_buffer_printf(&verdict.title, " in %s", name);
	FS_TRY(fs_draft_explain(draft, "Grouped by the type and %s.", name));
	FS_TRY(explain_namelessness(&verdict));
	return conclude(&verdict, ret);
}
