#include "aggregator/query/atlas.h"

#include <sys/stat.h>

#include "aggregator/store/settings.h"
#include "common/base/meter.h"

enum {
	BYTES_OF_A_STACK = 256,
	NODES_MAX = 1 << 28,
	SLOTS_MIN = 1024,
	MAP_ENTRY_SIZE = 128,
};

/* Zeroed for a build that has no file. */
struct build {
	struct fs_build build;
	ino_t inode;
	struct timespec changed;
};

static struct build look_at(const struct fs_library *library, struct fs_build build)
{
	struct stat status;
	if (fstatat(library->dir, fs_library_name(&build, FS_IN_USE).text, &status, 0) < 0)
		return (struct build){ .build = build };
	return (struct build){ build, status.st_ino, status.st_ctim };
}

/* An operator may also delete a file of symbols, of which nobody tells us. */
static bool is_current(const struct fs_atlas *atlas, const struct fs_library *library)
{
	FS_MAP_EACH(const struct build, then, &atlas->builds) {
		struct build now = look_at(library, then->build);
		if (now.inode != then->inode || now.changed.tv_sec != then->changed.tv_sec ||
		    now.changed.tv_nsec != then->changed.tv_nsec)
			return false;
	}
	return true;
}

static void free_atlas(struct fs_atlas *atlas)
{
	if (!atlas)
		return;
	fs_array_fini(&atlas->terms);
	fs_array_fini(&atlas->spots);
	fs_array_fini(&atlas->nodes);
	fs_array_fini(&atlas->stacks);
	fs_array_fini(&atlas->frames);
	fs_array_fini(&atlas->inlinings);
	fs_arena_fini(&atlas->arena);
	fs_map_fini(&atlas->terms_by_hash);
	fs_map_fini(&atlas->spots_by_hash);
	fs_map_fini(&atlas->builds);
	fs_meter_free(atlas->slots);
	free(atlas);
}

struct fs_error *fs_atlas_borrow(struct fs_shelf *shelf, const struct fs_library *library,
				 struct fs_atlas **ret)
{
	*ret = shelf ? atomic_exchange(&shelf->atlas, NULL) : NULL;
	if (*ret && is_current(*ret, library))
		return NULL;
	free_atlas(*ret);
	*ret = calloc(1, sizeof **ret);
	if (*ret && fs_array_push(&(*ret)->nodes, (struct fs_node){ 0 }) &&
	    fs_array_push(&(*ret)->inlinings, 0))
		return NULL;
	free_atlas(fs_take(*ret));
	return &fs_error_nomem;
}

static size_t size_of(const struct fs_atlas *atlas)
{
	return atlas->arena.used + atlas->nodes.count * sizeof(struct fs_node) +
	       (atlas->slot_count + atlas->inlinings.count) * sizeof(uint32_t) +
	       atlas->terms.count * (sizeof(struct fs_term) + MAP_ENTRY_SIZE) +
	       atlas->spots.count * (sizeof(struct fs_spot) + MAP_ENTRY_SIZE);
}

/* Of two, the larger stays. */
void fs_atlas_return(struct fs_shelf *shelf, struct fs_atlas *atlas)
{
	size_t size = atlas ? size_of(atlas) : 0;
	if (shelf && size && size <= (shelf->stacks_max ?: FS_CACHED_STACKS) * BYTES_OF_A_STACK) {
		atlas = atomic_exchange(&shelf->atlas, atlas);
		if (atlas && size_of(atlas) > size)
			atlas = atomic_exchange(&shelf->atlas, atlas);
	}
	free_atlas(atlas);
}

void fs_cleanup_shelf(struct fs_shelf *shelf)
{
	free_atlas(atomic_exchange(&shelf->atlas, NULL));
}

void fs_cleanup_learner(struct fs_learner *learner)
{
	fs_namer_fini(&learner->namer);
	fs_array_fini(&learner->read.frames);
	fs_array_fini(&learner->spots);
}

/* NULL when memory runs out. */
static union fs_known *entry_of(struct fs_atlas *atlas, fs_known_pages *pages, uint32_t number)
{
	while (pages->count <= number / FS_KNOWN_PAGE)
		if (!fs_array_push(pages, NULL))
			return NULL;
	union fs_known **page = &pages->items[number / FS_KNOWN_PAGE];
	return *page || FS_ARENA_NEW(&atlas->arena, *page, FS_KNOWN_PAGE) ? *page + number % FS_KNOWN_PAGE
									  : NULL;
}

/* In both maps, a value is a position plus one. It stays 0 if memory runs out. */
static struct fs_error *intern_term(struct fs_atlas *atlas, struct fs_frame frame, uint32_t *ret)
{
	frame.file = "";
	frame.flags = 0;
	FS_TRY(fs_frame_seal(&frame));
	uint32_t *known =
		fs_map_put(&atlas->terms_by_hash, &frame.hash, sizeof frame.hash, sizeof *known, NULL);
	FS_NEED(known && (*known || fs_array_push(&atlas->terms, (struct fs_term){ .frame = frame })));
	*known = *known ?: (uint32_t)atlas->terms.count;
	*ret = *known - 1;
	return NULL;
}

static struct fs_error *intern_spot(struct fs_atlas *atlas, struct fs_frame frame, uint32_t *ret)
{
	frame.line = 0;
	frame.address = fs_frame_is_named(&frame) ? frame.address : frame.function_start;
	FS_TRY(fs_frame_seal(&frame));
	uint32_t *known =
		fs_map_put(&atlas->spots_by_hash, &frame.hash, sizeof frame.hash, sizeof *known, NULL);
	FS_NEED(known);
	if (!*known) {
		struct fs_spot spot = { fs_frame_dup(&atlas->arena, &frame),
					.is_kernel = fs_frame_is_kernel(&frame),
					.is_named = fs_frame_is_named(&frame) };
		FS_NEED(spot.frame);
		FS_TRY(intern_term(atlas, *spot.frame, &spot.term));
		FS_NEED(fs_array_push(&atlas->spots, spot));
		*known = (uint32_t)atlas->spots.count;
	}
	*ret = *known - 1;
	return NULL;
}

/* Before the file is read, so that one which is replaced meanwhile is seen to have changed. */
static struct fs_error *note_build(struct fs_learner *learner, const struct fs_frame *frame)
{
	struct fs_build build = fs_build_of(frame->build_id, frame->build_id_size);
	if (!learner->namer.library || !build.size)
		return NULL;
	bool added = false;
	struct build *noted =
		fs_map_put(&learner->atlas->builds, &build, sizeof build, sizeof *noted, &added);
	FS_NEED(noted);
	if (added)
		*noted = look_at(learner->namer.library, build);
	return NULL;
}

static struct fs_error *learn_frame(struct fs_learner *learner, struct fs_definitions *definitions,
				    uint32_t number, struct fs_known_frame *ret)
{
	struct fs_atlas *atlas = learner->atlas;
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	struct fs_frame *frame = NULL;
	struct fs_naming naming;
	FS_TRY(definitions->read_frame(definitions, number, &scratch, &frame));
	FS_TRY(note_build(learner, frame) ?: fs_namer_find(&learner->namer, frame, &naming));
	uint32_t spot = 0, inlined = naming.count > 1 ? (uint32_t)atlas->inlinings.count : 0;
	FS_NEED(!inlined || fs_array_push(&atlas->inlinings, (uint32_t)naming.count - 1));
	for (size_t i = 0; i + 1 < naming.count; i++) {
		FS_TRY(intern_spot(atlas, naming.frames[i], &spot));
		FS_NEED(fs_array_push(&atlas->inlinings, spot));
	}
	FS_TRY(intern_spot(atlas, naming.count ? naming.frames[naming.count - 1] : *frame, &spot));
	*ret = (struct fs_known_frame){ spot + 1, inlined };
	return NULL;
}

/* From the frames that were read to their spots, innermost first. */
static struct fs_error *spell(struct fs_learner *learner, struct fs_definitions *definitions,
			      bool with_inlined)
{
	struct fs_atlas *atlas = learner->atlas;
	learner->spots.count = 0;
	FS_ARRAY_EACH(number, &learner->read.frames) {
		union fs_known *known = entry_of(atlas, &atlas->frames, *number);
		FS_NEED(known);
		if (!known->frame.spot)
			FS_TRY(learn_frame(learner, definitions, *number, &known->frame));
		const uint32_t *inlined = &atlas->inlinings.items[with_inlined ? known->frame.inlined : 0];
		for (size_t i = 1; i <= *inlined; i++)
			FS_NEED(fs_array_push(&learner->spots, inlined[i]));
		FS_NEED(fs_array_push(&learner->spots, known->frame.spot - 1));
	}
	return NULL;
}

static bool is_same(const struct fs_node *node, struct fs_node wanted)
{
	return node->parent == wanted.parent && node->spot == wanted.spot && node->counts == wanted.counts;
}

static uint32_t *find_slot(const struct fs_atlas *atlas, struct fs_node wanted)
{
	for (uint64_t at = fs_fold_mix(0, (uint64_t)wanted.parent << 32 | wanted.spot) >> 3;; at++) {
		uint32_t *slot = &atlas->slots[at & (atlas->slot_count - 1)];
		if (!*slot || is_same(&atlas->nodes.items[*slot], wanted))
			return slot;
	}
}

static struct fs_error *make_room(struct fs_atlas *atlas, size_t more)
{
	size_t wanted = atlas->nodes.count + more, count = FS_MAX(atlas->slot_count, SLOTS_MIN);
	FS_NEED(wanted <= NODES_MAX && fs_array_reserve(&atlas->nodes, wanted));
	while (count < 2 * (atlas->slots_taken + 2)) /* for the two ways of a stack */
		count *= 2;
	if (count == atlas->slot_count)
		return NULL;
	uint32_t *slots = fs_meter_calloc(count * sizeof *slots);
	FS_NEED(slots);
	fs_meter_free(atlas->slots);
	atlas->slots = slots;
	atlas->slot_count = count;
	for (uint32_t i = 1; i < atlas->nodes.count; i++)
		if (atlas->nodes.items[i].parent != i - 1)
			*find_slot(atlas, atlas->nodes.items[i]) = i;
	return NULL;
}

/* Most nodes stand right behind their parent, where they are found without a slot, and without a wait for
 * memory. */
static uint32_t intern_node(struct fs_atlas *atlas, struct fs_node node)
{
	uint32_t behind = node.parent + 1, count = (uint32_t)atlas->nodes.count;
	if (behind < count) {
		if (is_same(&atlas->nodes.items[behind], node))
			return behind;
		uint32_t *slot = find_slot(atlas, node);
		if (*slot)
			return *slot;
		*slot = count;
		atlas->slots_taken++;
	}
	atlas->nodes.items[atlas->nodes.count++] = node;
	return count;
}

/* From the root to the first of `spots`, whose node it returns. */
static uint32_t descend(struct fs_atlas *atlas, const uint32_t *spots, size_t count)
{
	uint32_t at = 0;
	while (count--) {
		struct fs_term *term = &atlas->terms.items[atlas->spots.items[spots[count]].term];
		at = intern_node(atlas,
				 (struct fs_node){ at, spots[count], term->last_stack != atlas->learnt, 0 });
		term->last_stack = atlas->learnt;
	}
	return at;
}

static unsigned find_traits(const struct fs_learner *learner)
{
	uint32_t end = learner->read.end;
	unsigned traits = end == FS_END_ROOT ? 0 : end == FS_END_LATE ? FS_TRAIT_LATE : FS_TRAIT_CUT;
	for (size_t i = 0; i < learner->spots.count; i++)
		if (!learner->atlas->spots.items[learner->spots.items[i]].is_named)
			return traits | FS_TRAIT_PARTLY_UNNAMED | (i ? 0 : FS_TRAIT_UNNAMED);
	return traits;
}

struct fs_error *fs_atlas_learn(struct fs_learner *learner, struct fs_definitions *definitions,
				uint32_t number, struct fs_known_stack *ret)
{
	struct fs_atlas *atlas = learner->atlas;
	FS_TRY(definitions->read_stack(definitions, number, &learner->read)
		       ?: spell(learner, definitions, true));
	if (learner->spots.count > FS_STACK_FRAMES_MAX) /* as in fs_namer_stack */
		FS_TRY(spell(learner, definitions, false));
	const uint32_t *spots = learner->spots.items;
	size_t count = learner->spots.count, kernel = 0;
	while (kernel + 1 < count && atlas->spots.items[spots[kernel]].is_kernel)
		kernel++;
	union fs_known *known = entry_of(atlas, &atlas->stacks, number);
	FS_NEED(known);
	FS_TRY(make_room(atlas, count));
	atlas->learnt++;
	known->stack.program = descend(atlas, spots + kernel, count - kernel);
	known->stack.kernel = descend(atlas, spots, kernel);
	known->stack.traits = find_traits(learner);
	*ret = known->stack;
	return NULL;
}
