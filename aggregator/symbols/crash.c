#include "aggregator/symbols/crash.h"

#include "proto/stacks.h"

struct rewriter {
	struct fs_namer *namer;
	const Fs__Crash *crash;
	struct fs_frame *frames; /* the crash's, decoded */
	struct fs_frame_table table;
};

static void fs_cleanup_rewriter(struct rewriter *rewriter)
{
	fs_frame_table_fini(&rewriter->table);
}

/* `stack` is `message`, decoded. */
static struct fs_error *rewrite_stack(struct rewriter *rewriter, struct fs_stack stack, Fs__Stack **message,
				      const uint32_t **ret_moved)
{
	const Fs__Stack *before = *message;
	FS_TRY(fs_namer_stack(rewriter->namer, rewriter->table.arena, &stack, ret_moved));
	FS_TRY(fs_stack_encode(&rewriter->table, &stack, message));
	for (size_t i = 0; i < stack.fold_count; i++)
		(*message)->folds[i]->stack_bytes = before->folds[i]->stack_bytes;
	return NULL;
}

/* An inlined function has no start to count from. */
static struct fs_error *rewrite_place(struct rewriter *rewriter, const struct fs_frame *frame,
				      Fs__Place *before, Fs__Place **out, size_t count)
{
	struct fs_naming naming;
	FS_TRY(fs_namer_find(rewriter->namer, frame, &naming));
	for (size_t i = 0; i < count; i++) {
		FS_NEED(out[i] = naming.count ? fs_arena_copy(rewriter->table.arena, before, sizeof *before)
					      : before);
		if (!naming.count)
			continue;
		bool has_start = i + 1 == count && before->file_address >= naming.function_start;
		out[i]->offset = has_start ? before->file_address - naming.function_start : 0;
		out[i]->variant = has_start ? naming.variant : "";
	}
	return NULL;
}

static struct fs_error *rewrite_thread(struct rewriter *rewriter, Fs__Thread **entry)
{
	struct fs_arena *arena = rewriter->table.arena;
	const Fs__Thread *before = *entry;
	Fs__Thread *thread = *entry = fs_arena_copy(arena, before, sizeof *before);
	struct fs_stack stack;
	const uint32_t *moved = NULL;
	FS_NEED(thread);
	FS_TRY(fs_thread_decode(arena, before, rewriter->frames, rewriter->crash->n_frames, &stack));
	FS_TRY(rewrite_stack(rewriter, stack, &thread->stack, &moved));
	if (!moved)
		return NULL;
	thread->omitted_at = moved[FS_MIN(before->omitted_at, stack.frame_count)];
	thread->n_places = thread->stack->n_frames;
	FS_NEED(FS_ARENA_NEW(arena, thread->places, thread->n_places));
	for (size_t i = 0; i < stack.frame_count; i++)
		FS_TRY(rewrite_place(rewriter, stack.frames[i], before->places[i], &thread->places[moved[i]],
				     moved[i + 1] - moved[i]));
	return NULL;
}

static struct fs_error *rewrite_exception(struct rewriter *rewriter, Fs__Exception **entry)
{
	struct fs_arena *arena = rewriter->table.arena;
	struct fs_stack stack;
	if (!*entry || !(*entry)->stack)
		return NULL;
	FS_TRY(fs_stack_decode(arena, (*entry)->stack, rewriter->frames, rewriter->crash->n_frames, &stack));
	FS_NEED(*entry = fs_arena_copy(arena, *entry, sizeof **entry));
	return rewrite_stack(rewriter, stack, &(*entry)->stack, NULL);
}

struct fs_error *fs_crash_name(struct fs_namer *namer, struct fs_arena *arena, const Fs__Crash *crash,
			       const Fs__Crash **ret)
{
	FS_AUTO(rewriter) struct rewriter rewriter = { namer, crash, .table.arena = arena };
	struct fs_naming naming = { 0 };
	*ret = crash;
	if (namer->library)
		FS_TRY(fs_frames_decode(arena, crash->frames, crash->n_frames, &rewriter.frames));
	for (size_t i = 0; rewriter.frames && i < crash->n_frames && !naming.count; i++)
		FS_TRY(fs_namer_find(namer, &rewriter.frames[i], &naming));
	if (!naming.count)
		return NULL;

	Fs__Crash *named = fs_arena_copy(arena, crash, sizeof *crash);
	FS_NEED(named &&
		(named->threads = fs_arena_copy(arena, crash->threads, crash->n_threads * sizeof(void *))) &&
		(named->inner_exceptions = fs_arena_copy(arena, crash->inner_exceptions,
							 crash->n_inner_exceptions * sizeof(void *))));
	for (size_t i = 0; i < named->n_threads; i++)
		FS_TRY(rewrite_thread(&rewriter, &named->threads[i]));
	FS_TRY(rewrite_exception(&rewriter, &named->exception));
	for (size_t i = 0; i < named->n_inner_exceptions; i++)
		FS_TRY(rewrite_exception(&rewriter, &named->inner_exceptions[i]));
	*ret = named;
	return fs_frame_table_export(&rewriter.table, &named->frames, &named->n_frames);
}

struct fs_error *fs_crash_fingerprint_named(struct fs_namer *namer, struct fs_arena *arena,
					    const struct fs_skip_rules *rules, const Fs__Crash *crash,
					    struct fs_fingerprint *ret)
{
	const Fs__Crash *named = NULL;
	FS_TRY(fs_crash_fingerprint(arena, rules, crash, ret));
	FS_TRY(fs_crash_name(namer, arena, crash, &named));
	if (named == crash)
		return NULL;
	struct fs_hash stripped = ret->hash;
	return fs_crash_fingerprint(arena, rules, named, ret)
		       ?: fs_fingerprint_add_plain(ret, arena, &stripped);
}
