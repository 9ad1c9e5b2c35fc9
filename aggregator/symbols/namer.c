#include "aggregator/symbols/namer.h"

#include "common/base/text.h"
#include "common/elf/functions.h"
#include "common/elf/inlines.h"
#include "common/elf/lines.h"
#include "common/stack/rust_machinery.h"

enum {
	FILE_BYTES_MAX = 1024,
};

static void close_tables(struct fs_namer *namer)
{
	FS_MAP_EACH(struct fs_tables, tables, &namer->tables)
		fs_cleanup_tables(tables);
	fs_map_fini(&namer->tables);
}

void fs_namer_fini(struct fs_namer *namer)
{
	close_tables(namer);
	fs_map_fini(&namer->namings);
}

/* NULL when memory runs out. Lent until the next call. */
static const struct fs_tables *get_tables(struct fs_namer *namer, const struct fs_frame *frame)
{
	struct fs_build build = fs_build_of(frame->build_id, frame->build_id_size);
	struct fs_tables *tables = fs_map_get(&namer->tables, &build, sizeof build);
	if (tables)
		return tables;
	if (fs_map_count(&namer->tables) == FS_NAMER_OPEN_MAX)
		close_tables(namer);
	bool is_staged = namer->staged && memcmp(namer->staged, &build, sizeof build) == 0;
	tables = fs_map_put(&namer->tables, &build, sizeof build, sizeof *tables, NULL);
	if (tables)
		*tables = fs_tables_open(namer->library, &build, is_staged ? FS_STAGED : FS_IN_USE);
	return tables;
}

struct chain {
	struct fs_source_place places[FS_INLINING_MAX + 1];
	size_t count;
};

static struct fs_error *read_chain(const struct fs_tables *tables, const struct fs_frame *frame,
				   struct fs_arena *arena, struct chain *out)
{
	out->count = 0;
	/* A frame with a line comes from a host that has the DWARF, and has its inlined calls beside it. */
	if (tables->header.inlines && !*frame->file)
		FS_TRY(fs_inlines_find_places(tables->fd, tables->header.inlines, frame->address, arena,
					      out->places, &out->count));
	if (!out->count) {
		out->places[out->count++] = (struct fs_source_place){ "", frame->file, frame->line };
		return NULL;
	}
	return fs_lines_find(tables->fd, tables->header.lines, frame->address, arena, out->places);
}

/* The frames are those that a host with the same file would have sent. */
static struct fs_error *look_up(struct fs_namer *namer, const struct fs_tables *tables,
				const struct fs_frame *frame, struct fs_naming *out)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	struct fs_function function;
	FS_TRY(fs_functions_find(tables->fd, tables->header.functions, frame->address, frame->function_start,
				 &scratch, &function));
	if (!*function.name)
		return NULL;
	struct chain chain;
	FS_TRY(read_chain(tables, frame, &scratch, &chain));
	chain.places[chain.count - 1].function = function.name;

	struct fs_arena *arena = namer->arena;
	struct fs_frame *frames;
	const char *module = fs_arena_strdup(arena, frame->module),
		   *runtime = fs_arena_strdup(arena, frame->runtime),
		   *variant = fs_text_clean(arena, function.variant, FS_MODULE_MAX);
	FS_NEED(module && runtime && variant && FS_ARENA_NEW(arena, frames, chain.count));
	for (size_t i = 0; i < chain.count; i++) {
		const struct fs_source_place *place = &chain.places[i];
		frames[i] = (struct fs_frame){
			.function = fs_text_clean(arena, place->function, FS_FUNCTION_MAX),
			.module = module,
			.runtime = runtime,
			.file = fs_text_clean(arena, place->file, FILE_BYTES_MAX),
			.line = place->line,
			.flags = frame->flags | (i + 1 < chain.count ? FS_FRAME_INLINED : 0),
		};
		FS_NEED(frames[i].function && frames[i].file);
		if (namer->marks_machinery && function.is_rust && fs_rust_is_machinery(&frames[i]))
			frames[i].flags |= FS_FRAME_MACHINERY;
		FS_TRY(fs_frame_seal(&frames[i]));
	}
	*out = (struct fs_naming){ frames, chain.count, function.start, variant };
	return NULL;
}

struct fs_error *fs_namer_find(struct fs_namer *namer, const struct fs_frame *frame, struct fs_naming *ret)
{
	*ret = (struct fs_naming){ 0 };
	if (!namer->library || !fs_frame_is_stripped(frame))
		return NULL;
	struct fs_naming *known = fs_map_get(&namer->namings, &frame->hash, sizeof frame->hash);
	if (!known) {
		const struct fs_tables *tables = get_tables(namer, frame);
		FS_NEED(tables);
		if (tables->fd < 0 || !tables->header.functions)
			return NULL;
		FS_NEED(known = fs_map_put(&namer->namings, &frame->hash, sizeof frame->hash, sizeof *known,
					   NULL));
		FS_TRY(look_up(namer, tables, frame, known));
	}
	*ret = *known;
	return NULL;
}

static struct fs_error *count_added(struct fs_namer *namer, const struct fs_stack *stack, bool *ret_any,
				    size_t *ret_inlined)
{
	for (size_t i = 0; i < stack->frame_count; i++) {
		struct fs_naming naming;
		FS_TRY(fs_namer_find(namer, stack->frames[i], &naming));
		*ret_any |= naming.count > 0;
		*ret_inlined += naming.count ? naming.count - 1 : 0;
	}
	return NULL;
}

struct fs_error *fs_namer_stack(struct fs_namer *namer, struct fs_arena *arena, struct fs_stack *stack,
				const uint32_t **ret_moved)
{
	bool any = false;
	size_t room = 0;
	if (ret_moved)
		*ret_moved = NULL;
	FS_TRY(count_added(namer, stack, &any, &room));
	if (!any)
		return NULL;
	/* Like a host, it does without the inlined frames of a stack that they would make too long. */
	room = stack->frame_count + room <= FS_STACK_FRAMES_MAX ? room : 0;
	struct fs_stack named = { .fold_count = stack->fold_count, .end = stack->end };
	uint32_t *moved;
	FS_NEED(FS_ARENA_NEW(arena, moved, stack->frame_count + 1) &&
		FS_ARENA_NEW(arena, named.folds, named.fold_count) &&
		FS_ARENA_NEW(arena, named.frames, stack->frame_count + room));
	for (size_t i = 0; i < stack->frame_count; i++) {
		struct fs_naming naming;
		FS_TRY(fs_namer_find(namer, stack->frames[i], &naming));
		size_t inlined = naming.count && naming.count - 1 <= room ? naming.count - 1 : 0;
		room -= inlined;
		for (size_t j = 0; j < inlined; j++)
			named.frames[named.frame_count++] = &naming.frames[j];
		named.frames[named.frame_count++] =
			naming.count ? &naming.frames[naming.count - 1] : stack->frames[i];
		moved[i + 1] = (uint32_t)named.frame_count;
	}
	for (size_t i = 0; i < stack->fold_count; i++) {
		const struct fs_fold *fold = &stack->folds[i];
		named.folds[i] = (struct fs_fold){ moved[fold->start],
						   moved[fold->start + fold->length] - moved[fold->start],
						   fold->repeat };
	}
	*stack = named;
	if (ret_moved)
		*ret_moved = moved;
	return NULL;
}
