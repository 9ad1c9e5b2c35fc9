#include "aggregator/query/places.h"

#include "common/base/text.h"

void fs_likeness_fini(struct fs_likeness *likeness)
{
	fs_map_fini(&likeness->placeless);
	fs_array_fini(&likeness->frames);
	fs_buffer_fini(&likeness->scratch);
}

static struct fs_error *drop_line(const struct fs_frame *frame, const char *file, struct fs_frame *out)
{
	*out = *frame;
	out->file = file;
	out->line = 0;
	return fs_frame_seal(out);
}

/* An interpreter's functions of one name may lie in different files, so its frames stay as they are. */
static struct fs_error *drop_place(struct fs_likeness *likeness, const struct fs_frame **frame)
{
	if (likeness->by_line || !*(*frame)->file || !fs_equal((*frame)->runtime, "native"))
		return NULL;
	bool added = false;
	struct fs_frame *known = fs_map_put(&likeness->placeless, &(*frame)->hash, sizeof(struct fs_hash),
					    sizeof *known, &added);
	FS_NEED(known);
	if (added)
		FS_TRY(drop_line(*frame, "", known));
	*frame = known;
	return NULL;
}

struct fs_error *fs_likeness_hash(struct fs_likeness *likeness, const struct fs_stack *stack,
				  struct fs_hash *ret)
{
	FS_NEED(fs_array_reserve(&likeness->frames, stack->frame_count));
	struct fs_stack view = *stack;
	view.frames = likeness->frames.items;
	for (size_t i = 0; i < stack->frame_count; i++) {
		view.frames[i] = stack->frames[i];
		FS_TRY(drop_place(likeness, &view.frames[i]));
	}
	return fs_stack_hash(&view, &likeness->scratch, ret);
}

struct fs_error *fs_places_merge(struct fs_places *places, struct fs_arena *arena,
				 const struct fs_stack *stack)
{
	FS_NEED(places->frames || (FS_ARENA_NEW(arena, places->frames, stack->frame_count) &&
				   FS_ARENA_NEW(arena, places->differ, stack->frame_count)));
	for (size_t i = 0; i < stack->frame_count; i++) {
		const struct fs_frame *ours = places->frames[i], *theirs = stack->frames[i];
		if (!ours || (!*ours->file && !places->differ[i])) {
			places->frames[i] = theirs;
			continue;
		}
		if (ours == theirs || !*ours->file || !*theirs->file)
			continue;
		bool same_file = fs_equal(ours->file, theirs->file);
		if (same_file && (ours->line == theirs->line || places->differ[i]))
			continue;
		struct fs_frame *merged;
		FS_NEED(FS_ARENA_NEW(arena, merged, 1));
		FS_TRY(drop_line(ours, same_file ? ours->file : "", merged));
		places->frames[i] = merged;
		places->differ[i] = true;
	}
	return NULL;
}
