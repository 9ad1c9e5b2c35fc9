/* A whole profile as a tree, which has each caller once and not once for each stack. */
#include "aggregator/query/grid.h"
#include "aggregator/query/tree.h"
#include "proto/stacks.h"

#define TREE_MAX (FS_MESSAGE_MAX * 3 / 4)

struct gathering {
	struct fs_tree tree;
	struct fs_grid paths; /* the program's branch, by twice the kernel's plus one if the stack is cut */
	struct fs_frame_table frames;
};

static void fs_cleanup_gathering(struct gathering *gathering)
{
	fs_tree_fini(&gathering->tree);
	fs_grid_fini(&gathering->paths);
	fs_frame_table_fini(&gathering->frames);
}

static struct fs_error *visit(void *context, const struct fs_sums *sums, const struct fs_placing *placings)
{
	struct gathering *gathering = context;
	bool with_kernel = gathering->tree.query->filter.terms->kernel;
	for (size_t i = 0; i < sums->row_count; i++) {
		uint32_t column =
			(with_kernel ? 2 * placings[i].kernel : 0) + (placings[i].traits & FS_TRAIT_CUT);
		if (placings[i].passes)
			FS_TRY(fs_grid_add(&gathering->paths, placings[i].program, column,
					   (struct fs_weight){ sums->rows[i].samples, sums->rows[i].ns, 0 }));
	}
	return NULL;
}

/* Only the branches that lead to a path are sent. `numbers` gets the node of each. */
static struct fs_error *encode_nodes(struct gathering *gathering, uint32_t *numbers, Fs__CallTree *out)
{
	const struct fs_tree *tree = &gathering->tree;
	struct fs_arena *arena = tree->query->arena;
	size_t count = tree->branches.count;
	uint32_t *indices; /* by spot: the index of its frame, plus one */
	FS_NEED(FS_ARENA_NEW(arena, out->parents, count) && FS_ARENA_NEW(arena, out->frames, count) &&
		FS_ARENA_NEW(arena, indices, tree->learner.atlas->spots.count));
	FS_ARRAY_EACH(path, &gathering->paths.cells)
		numbers[path->row] = numbers[path->column / 2] = 1;
	for (size_t i = count; --i;)
		numbers[tree->branches.items[i].parent] |= numbers[i];
	numbers[0] = 0;
	for (size_t i = 1; i < count; i++) {
		if (!numbers[i])
			continue;
		uint32_t *index = &indices[fs_tree_node(tree, i)->spot];
		if (!*index) {
			Fs__Frame *frame = fs_frame_encode(arena, fs_tree_frame(tree, i));
			FS_NEED(frame && fs_array_push(&gathering->frames.frames, frame));
			*index = (uint32_t)gathering->frames.frames.count;
		}
		numbers[i] = (uint32_t)++out->n_parents;
		out->parents[numbers[i] - 1] = numbers[i] - numbers[tree->branches.items[i].parent];
		out->frames[out->n_frames++] = *index - 1;
	}
	return NULL;
}

static struct fs_error *encode(struct gathering *gathering, Fs__CallTree *out)
{
	struct fs_arena *arena = gathering->tree.query->arena;
	size_t count = gathering->paths.cells.count;
	uint32_t *numbers;
	FS_NEED(FS_ARENA_NEW(arena, numbers, gathering->tree.branches.count) &&
		FS_ARENA_NEW(arena, out->outer, count) && FS_ARENA_NEW(arena, out->inner, count) &&
		FS_ARENA_NEW(arena, out->cut, count) && FS_ARENA_NEW(arena, out->samples, count) &&
		FS_ARENA_NEW(arena, out->cpu_ns, count));
	FS_TRY(encode_nodes(gathering, numbers, out));
	out->n_outer = out->n_inner = out->n_cut = out->n_samples = out->n_cpu_ns = count;
	for (size_t i = 0; i < count; i++) {
		const struct fs_grid_cell *path = &gathering->paths.cells.items[i];
		out->outer[i] = numbers[path->row];
		out->inner[i] = numbers[path->column / 2];
		out->cut[i] = path->column & 1;
		out->samples[i] = path->weight.samples;
		out->cpu_ns[i] = path->weight.ns;
	}
	return NULL;
}

struct fs_error *fs_query_call_tree(const struct fs_query *query, Fs__AllStacksReply *reply)
{
	FS_AUTO(gathering)
	struct gathering gathering = { .tree = { .query = query, .visit = visit, .context = &gathering },
				       .frames.arena = query->arena };
	Fs__StacksReply *part = reply->part;
	FS_NEED(FS_MESSAGE_NEW(query->arena, reply->tree, call_tree));
	FS_TRY(fs_tree_grow(&gathering.tree, NULL) ?: encode(&gathering, reply->tree));
	FS_TRY(fs_frame_table_export(&gathering.frames, &part->frames, &part->n_frames));
	part->coverage = gathering.tree.coverage;
	if (protobuf_c_message_get_packed_size(&reply->base) > TREE_MAX)
		reply->tree = NULL;
	return NULL;
}
