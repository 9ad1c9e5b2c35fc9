#include "cli/export/paths.h"

#include "cli/export/path_order.h"
#include "common/base/text.h"
#include "proto/stacks.h"

static const char *keep_escaped(struct fs_arena *arena, const char *text)
{
	FS_AUTO(buffer) struct fs_buffer escaped = { 0 };
	fs_text_escape(&escaped, text);
	return escaped.failed ? NULL : fs_arena_strdup(arena, fs_buffer_text(&escaped));
}

static struct fs_error *intern(struct fs_paths *paths, struct fs_path_function function, uint32_t *ret)
{
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	fs_hash_put_text(&key, function.name);
	fs_hash_put_text(&key, function.module);
	fs_hash_put_text(&key, function.runtime);
	FS_TRY(fs_buffer_check(&key));
	struct fs_hash hash = fs_hash_bytes(key.data, key.size);
	bool added = false;
	uint32_t *index = fs_map_put(&paths->index_by_text, &hash, sizeof hash, sizeof *index, &added);
	FS_NEED(index);
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	fs_text_escape(&file, function.file);
	if (!added && !fs_equal(paths->functions.items[*index].file, fs_buffer_text(&file)))
		paths->functions.items[*index].file = "";
	if (added) {
		*index = (uint32_t)paths->functions.count;
		FS_NEED((function.name = keep_escaped(paths->arena, function.name)) &&
			(function.module = keep_escaped(paths->arena, function.module)) &&
			(function.file = keep_escaped(paths->arena, function.file)) &&
			(function.runtime = keep_escaped(paths->arena, function.runtime)) &&
			fs_array_push(&paths->functions, function));
	}
	*ret = *index;
	return NULL;
}

static struct fs_error *intern_mark(struct fs_paths *paths, const char *mark, uint32_t *ret)
{
	return intern(paths, (struct fs_path_function){ mark, "", "", "" }, ret);
}

static struct fs_error *intern_frame(struct fs_paths *paths, const Fs__Frame *message, uint32_t *ret)
{
	struct fs_frame frame = fs_frame_view(message);
	FS_AUTO(buffer) struct fs_buffer label = { 0 };
	fs_frame_put_label(&label, &frame);
	FS_TRY(fs_buffer_check(&label));
	const char *name = label.size ? fs_buffer_text(&label) : "[unknown]";
	return intern(paths, (struct fs_path_function){ name, frame.module, frame.file, frame.runtime }, ret);
}

/* The caller writes the `depth` functions at *ret_functions. */
static struct fs_error *add_path(struct fs_paths *paths, size_t depth, bool is_cut, struct fs_weight weight,
				 enum fs_path_side side, uint32_t **ret_functions)
{
	struct fs_path path = { 0 };
	FS_NEED(FS_ARENA_NEW(paths->arena, path.functions, depth + 1));
	if ((is_cut && paths->marks_cuts) || !depth)
		FS_TRY(intern_mark(paths, "[cut short]", &path.functions[path.length++]));
	*ret_functions = path.functions + path.length;
	path.length += depth;
	path.weights[side] = weight;
	fs_weight_add(&paths->totals[side], weight);
	FS_NEED(fs_array_push(&paths->paths, path));
	return NULL;
}

static struct fs_error *add_stack(struct fs_paths *paths, const Fs__HotStack *hot, const uint32_t *functions,
				  size_t function_count, enum fs_path_side side)
{
	const Fs__Stack *stack = hot->stack;
	if (!stack)
		return fs_error_new(FS_MALFORMED, "the aggregator's answer lacks a stack");
	uint32_t *next = NULL;
	FS_TRY(add_path(paths, stack->n_frames, stack->end != FS_END_ROOT && stack->end != FS_END_LATE,
			(struct fs_weight){ hot->samples, hot->cpu_ns }, side, &next));
	for (size_t i = stack->n_frames; i--;) {
		if (stack->frames[i] >= function_count)
			return fs_error_new(FS_MALFORMED, "the aggregator's answer lacks a frame");
		*next++ = functions[stack->frames[i]];
	}
	return NULL;
}

struct node {
	uint32_t parent, function, depth;
};

static struct fs_error *bad_tree(void)
{
	return fs_error_new(FS_MALFORMED, "the aggregator's answer has a broken tree of calls");
}

static void spell_way(const struct node *nodes, uint32_t at, uint32_t *out)
{
	for (; at; at = nodes[at].parent)
		out[nodes[at].depth - 1] = nodes[at].function;
}

static struct fs_error *add_tree(struct fs_paths *paths, const Fs__CallTree *tree, const uint32_t *functions,
				 size_t function_count, enum fs_path_side side)
{
	size_t count = tree->n_outer;
	if (tree->n_frames != tree->n_parents || tree->n_inner != count || tree->n_cut != count ||
	    tree->n_samples != count || tree->n_cpu_ns != count)
		return bad_tree();
	FS_AUTO(free) struct node *nodes = calloc(tree->n_parents + 1, sizeof *nodes);
	FS_NEED(nodes);
	for (uint32_t i = 0; i < tree->n_parents; i++) {
		uint32_t parent = i + 1 - tree->parents[i];
		if (parent > i || tree->frames[i] >= function_count ||
		    nodes[parent].depth == FS_STACK_FRAMES_MAX)
			return bad_tree();
		nodes[i + 1] = (struct node){ parent, functions[tree->frames[i]], nodes[parent].depth + 1 };
	}
	for (size_t i = 0; i < count; i++) {
		uint32_t outer = tree->outer[i], inner = tree->inner[i], *next = NULL;
		if (outer > tree->n_parents || inner > tree->n_parents)
			return bad_tree();
		FS_TRY(add_path(paths, nodes[outer].depth + nodes[inner].depth, tree->cut[i],
				(struct fs_weight){ tree->samples[i], tree->cpu_ns[i] }, side, &next));
		spell_way(nodes, outer, next);
		spell_way(nodes, inner, next + nodes[outer].depth);
	}
	return NULL;
}

struct fs_error *fs_paths_add(struct fs_paths *paths, const Fs__StacksReply *part, const Fs__CallTree *tree,
			      enum fs_path_side side)
{
	FS_AUTO(free) uint32_t *functions = calloc(part->n_frames + 1, sizeof *functions);
	FS_NEED(functions);
	for (size_t i = 0; i < part->n_frames; i++)
		FS_TRY(intern_frame(paths, part->frames[i], &functions[i]));
	for (size_t i = 0; i < part->n_stacks; i++)
		FS_TRY(add_stack(paths, part->stacks[i], functions, part->n_frames, side));
	return tree ? add_tree(paths, tree, functions, part->n_frames, side) : NULL;
}

static size_t count_shared(const struct fs_path *a, const struct fs_path *b)
{
	size_t shared = 0, most = FS_MIN(a->length, b->length);
	while (shared < most && a->functions[shared] == b->functions[shared])
		shared++;
	return shared;
}

size_t fs_paths_shared(const struct fs_paths *paths, size_t index)
{
	return index ? count_shared(&paths->paths.items[index - 1], &paths->paths.items[index]) : 0;
}

/* A path follows those that go on from it, so that self time is at the right end of a box. */
static int compare_paths(const void *a, const void *b)
{
	const struct fs_path *left = a, *right = b;
	size_t shared = count_shared(left, right);
	if (shared == left->length || shared == right->length)
		return FS_COMPARE(right->length, left->length);
	return FS_COMPARE(left->functions[shared], right->functions[shared]);
}

static void absorb(struct fs_path *into, const struct fs_path *path)
{
	for (size_t side = 0; side < FS_PATH_SIDES; side++)
		fs_weight_add(&into->weights[side], path->weights[side]);
}

static struct fs_error *sort_and_merge(struct fs_paths *paths)
{
	FS_TRY(fs_paths_sort(paths));
	size_t kept = 0;
	FS_ARRAY_EACH(path, &paths->paths) {
		if (kept && compare_paths(&paths->paths.items[kept - 1], path) == 0)
			absorb(&paths->paths.items[kept - 1], path);
		else
			paths->paths.items[kept++] = *path;
	}
	paths->paths.count = kept;
	return NULL;
}

/* The larger of its shares of the two sides. */
static double share_of(const struct fs_path *path, const struct fs_weight *totals)
{
	double most = 0;
	for (size_t side = 0; side < FS_PATH_SIDES; side++)
		if (totals[side].cpu_ns)
			most = FS_MAX(most, (double)path->weights[side].cpu_ns / (double)totals[side].cpu_ns);
	return most;
}

static int compare_shares(const void *a, const void *b, void *totals)
{
	return FS_COMPARE(share_of(b, totals), share_of(a, totals)) ?: compare_paths(a, b);
}

static struct fs_error *keep_heaviest(struct fs_paths *paths, size_t limit)
{
	FS_TRY(sort_and_merge(paths));
	if (paths->paths.count <= limit)
		return NULL;
	qsort_r(paths->paths.items, paths->paths.count, sizeof(struct fs_path), compare_shares,
		paths->totals);
	struct fs_path *rest = &paths->paths.items[limit];
	while (paths->paths.count > limit + 1)
		absorb(rest, &paths->paths.items[--paths->paths.count]);
	rest->length = 1;
	return intern_mark(paths, "[other stacks]", rest->functions);
}

struct ranked {
	struct fs_path_function function;
	uint32_t index;
};

static int compare_functions(const void *a, const void *b)
{
	const struct fs_path_function *left = a, *right = b;
	int order = strcmp(left->name, right->name) ?: strcmp(left->module, right->module);
	return order ?: strcmp(left->runtime, right->runtime);
}

/* Also drops those that no path has. */
static struct fs_error *sort_functions(struct fs_paths *paths)
{
	FS_AUTO(array) FS_ARRAY(struct ranked) used = { 0 };
	FS_AUTO(free) uint32_t *ranks = calloc(paths->functions.count + 1, sizeof *ranks);
	FS_NEED(ranks);
	FS_ARRAY_EACH(path, &paths->paths)
		for (size_t i = 0; i < path->length; i++)
			ranks[path->functions[i]] = 1;
	for (uint32_t i = 0; i < paths->functions.count; i++)
		FS_NEED(!ranks[i] || fs_array_push(&used, (struct ranked){ paths->functions.items[i], i }));
	fs_array_sort(&used, compare_functions);
	for (uint32_t i = 0; i < used.count; i++) {
		ranks[used.items[i].index] = i;
		paths->functions.items[i] = used.items[i].function;
	}
	paths->functions.count = used.count;
	FS_ARRAY_EACH(path, &paths->paths)
		for (size_t i = 0; i < path->length; i++)
			path->functions[i] = ranks[path->functions[i]];
	return NULL;
}

struct fs_error *fs_paths_finish(struct fs_paths *paths, size_t limit)
{
	FS_TRY(limit ? keep_heaviest(paths, limit) : NULL);
	fs_map_fini(&paths->index_by_text);
	return sort_functions(paths) ?: sort_and_merge(paths);
}

void fs_paths_invert(struct fs_paths *paths)
{
	FS_ARRAY_EACH(path, &paths->paths) {
		for (size_t low = 0, high = path->length - 1; low < high; low++, high--) {
			uint32_t function = path->functions[low];
			path->functions[low] = path->functions[high];
			path->functions[high] = function;
		}
	}
	fs_array_sort(&paths->paths, compare_paths);
}

void fs_paths_fini(struct fs_paths *paths)
{
	fs_array_fini(&paths->functions);
	fs_array_fini(&paths->paths);
	fs_map_fini(&paths->index_by_text);
}
