#include "proto/stacks.h"
#include "aggregator/query/grouping.h"
#include "aggregator/query/places.h"

/* The stored stacks that look the same. */
struct group {
	struct fs_hash hash;
	struct fs_stack stack;
	uint64_t samples, cpu_ns, stack_used, stack_size;
	bool is_shown;
	struct fs_host_set hosts;
	struct fs_places places;
	double *trend;
	const char *name; /* with `by` */
};

typedef FS_ARRAY(struct group *) group_list;

static double depth_of(const struct group *group)
{
	return fs_stack_percent(group->stack_used, group->stack_size);
}

static void keep_highest_repeats(struct fs_stack *stack, const struct fs_stack *other)
{
	for (size_t i = 0; i < FS_MIN(stack->fold_count, other->fold_count); i++)
		stack->folds[i].repeat = FS_MAX(stack->folds[i].repeat, other->folds[i].repeat);
}

static struct fs_error *add_stack(const struct fs_sampled_stack *sampled, struct fs_map *groups,
				  struct fs_likeness *likeness, struct group **ret)
{
	struct fs_hash hash;
	bool added = false;
	FS_TRY(fs_likeness_hash(likeness, &sampled->stack, &hash));
	struct group *group = fs_map_put(groups, &hash, sizeof hash, sizeof *group, &added);
	FS_NEED(group);
	if (added)
		*group = (struct group){ .hash = hash, .stack = sampled->stack, .name = "" };
	group->samples += sampled->samples;
	group->cpu_ns += sampled->cpu_ns;
	if (sampled->stack_size &&
	    fs_stack_percent(sampled->stack_used, sampled->stack_size) >= depth_of(group)) {
		group->stack_used = sampled->stack_used;
		group->stack_size = sampled->stack_size;
	}
	keep_highest_repeats(&group->stack, &sampled->stack);
	*ret = group;
	return NULL;
}

/* The deepest first, where that was asked for, and else the hottest. */
static int compare_groups(const void *a, const void *b)
{
	const struct group *left = *(struct group *const *)a, *right = *(struct group *const *)b;
	int order = FS_COMPARE(depth_of(right), depth_of(left));
	order = order ?: FS_COMPARE(right->cpu_ns, left->cpu_ns);
	return order ?: memcmp(&left->hash, &right->hash, sizeof left->hash);
}

static struct fs_error *encode(struct fs_arena *arena, const group_list *shown, Fs__StacksReply *reply)
{
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = arena };
	FS_NEED(FS_ARENA_NEW(arena, reply->stacks, shown->count));
	FS_ARRAY_EACH(entry, shown) {
		const struct group *group = *entry;
		Fs__HotStack *message;
		FS_NEED(FS_MESSAGE_NEW(arena, message, hot_stack));
		struct fs_stack stack = group->stack;
		stack.frames = group->places.frames;
		FS_TRY(fs_stack_encode(&table, &stack, &message->stack));
		message->samples = group->samples;
		message->cpu_ns = group->cpu_ns;
		message->hosts = group->hosts.count;
		message->group = group->name;
		message->stack_used_bytes = group->stack_used;
		message->stack_size_bytes = group->stack_size;
		reply->stacks[reply->n_stacks++] = message;
	}
	return fs_frame_table_export(&table, &reply->frames, &reply->n_frames);
}

/* `scan` is the one that made the profile, or NULL. */
static struct fs_error *rank_profile(const struct fs_query *query, const struct fs_merged_profile *profile,
				     const struct fs_scan *scan, bool by_depth, Fs__StacksReply *reply)
{
	FS_AUTO(map) struct fs_map groups = { 0 };
	FS_AUTO(likeness) struct fs_likeness likeness = { .by_line = query->filter.terms->lines };
	FS_AUTO(array) group_list ranked = { 0 };
	struct group **group_of;
	FS_NEED(FS_ARENA_NEW(query->arena, group_of, profile->stacks.count));
	for (size_t i = 0; i < profile->stacks.count; i++)
		if (!scan || fs_scan_passes(scan, i))
			FS_TRY(add_stack(&profile->stacks.items[i], &groups, &likeness, &group_of[i]));
	FS_MAP_EACH(struct group, group, &groups)
		FS_NEED((by_depth && !group->stack_size) || fs_array_push(&ranked, group));
	if (fs_map_count(&groups) && !ranked.count)
		query->scope->empty_reason = "No sample in this range says how much stack was in use. "
					     "Upgrade the agents, and see 'fleetstack hosts'.";
	fs_array_sort(&ranked, compare_groups);

	/* A set of hosts for every stack would be too much memory, so only those shown get one. */
	ranked.count = fs_query_limit(query, ranked.count);
	FS_ARRAY_EACH(group, &ranked)
		(*group)->is_shown = true;
	for (size_t i = 0; i < profile->stacks.count; i++) {
		if (!group_of[i] || !group_of[i]->is_shown)
			continue;
		FS_TRY(fs_host_set_add(&group_of[i]->hosts, query->arena, profile,
				       &profile->stacks.items[i]));
		FS_TRY(fs_places_merge(&group_of[i]->places, query->arena, &profile->stacks.items[i].stack));
		if (scan)
			FS_TRY(fs_scan_add_trend(scan, i, &group_of[i]->trend));
	}
	reply->scope = query->scope;
	FS_TRY(encode(query->arena, &ranked, reply));
	for (size_t i = 0; scan && i < ranked.count; i++)
		FS_TRY(fs_scan_encode_trend(scan, ranked.items[i]->trend, &reply->stacks[i]->trend,
					    &reply->stacks[i]->n_trend));
	return NULL;
}

static struct fs_error *rank(const struct fs_query *query, bool by_depth, Fs__StacksReply *reply)
{
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	FS_TRY(fs_query_profile(query, by_depth, &profile, &reply->coverage));
	return rank_profile(query, &profile, NULL, by_depth, reply);
}

/* With `by`, a stack has a row for each group that it is in. */
struct split {
	struct fs_scan scan;
	struct fs_grouping grouping;
	struct fs_map first_by_hash;
	FS_ARRAY(uint32_t) firsts; /* for each stack of the profile, the first that looks the same */
	struct fs_likeness likeness;
	struct fs_grid grid; /* those by group */
};

static void fs_cleanup_split(struct split *split)
{
	fs_scan_fini(&split->scan);
	fs_grouping_fini(&split->grouping);
	fs_map_fini(&split->first_by_hash);
	fs_array_fini(&split->firsts);
	fs_likeness_fini(&split->likeness);
	fs_grid_fini(&split->grid);
}

static struct fs_error *split_slice(void *context, const struct fs_profile_slice *slice)
{
	struct split *split = context;
	split->likeness.by_line = split->scan.query->filter.terms->lines;
	while (split->firsts.count < split->scan.stacks.count) {
		struct fs_hash hash;
		bool added = false;
		FS_TRY(fs_likeness_hash(&split->likeness,
					&split->scan.profile.stacks.items[split->firsts.count].stack, &hash));
		uint32_t *first =
			fs_map_put(&split->first_by_hash, &hash, sizeof hash, sizeof *first, &added);
		FS_NEED(first);
		*first = added ? (uint32_t)split->firsts.count : *first;
		FS_NEED(fs_array_push(&split->firsts, *first));
	}
	for (const struct fs_slice_row *row = slice->rows; row < slice->rows + slice->row_count; row++) {
		if (!fs_scan_passes(&split->scan, row->stack))
			continue;
		uint32_t number = 0;
		FS_TRY(fs_grouping_find(&split->grouping, slice, row, &number));
		struct fs_grid_cell *cell = fs_grid_at(&split->grid, split->firsts.items[row->stack], number);
		FS_NEED(cell);
		fs_weight_add(&cell->weight, fs_slice_weight(slice, row));
		cell->hosts += !cell->hosts || cell->last_host != slice->host_number;
		cell->last_host = slice->host_number;
	}
	return NULL;
}

struct ranking {
	const struct split *split;
	struct fs_hash *hashes; /* by row */
};

static int compare_cells(const void *a, const void *b, void *context)
{
	const struct fs_grid_cell *left = a, *right = b;
	const struct ranking *ranking = context;
	const char *const *names = ranking->split->grouping.names.items;
	int order = FS_COMPARE(right->weight.ns, left->weight.ns)
			    ?: strcmp(names[left->column], names[right->column]);
	return order
		       ?: memcmp(&ranking->hashes[left->row], &ranking->hashes[right->row],
				 sizeof(struct fs_hash));
}

static struct fs_error *rank_split(struct split *split, Fs__StacksReply *reply)
{
	const struct fs_query *query = split->scan.query;
	const struct fs_merged_profile *profile = &split->scan.profile;
	FS_TRY(fs_grouping_check(&split->grouping));
	struct fs_places *places;
	struct ranking ranking = { split, NULL };
	FS_NEED(FS_ARENA_NEW(query->arena, places, split->firsts.count) &&
		FS_ARENA_NEW(query->arena, ranking.hashes, split->firsts.count));
	for (size_t i = 0; i < split->firsts.count; i++) {
		uint32_t first = split->firsts.items[i];
		if (first == i)
			FS_TRY(fs_likeness_hash(&split->likeness, &profile->stacks.items[i].stack,
						&ranking.hashes[i]));
		keep_highest_repeats(&profile->stacks.items[first].stack, &profile->stacks.items[i].stack);
		FS_TRY(fs_places_merge(&places[first], query->arena, &profile->stacks.items[i].stack));
	}
	if (split->grid.cells.count)
		qsort_r(split->grid.cells.items, split->grid.cells.count, sizeof(struct fs_grid_cell),
			compare_cells, &ranking);
	split->grid.cells.count = fs_query_limit(query, split->grid.cells.count);
	FS_AUTO(array) group_list shown = { 0 };
	FS_ARRAY_EACH(cell, &split->grid.cells) {
		struct group *group;
		FS_NEED(FS_ARENA_NEW(query->arena, group, 1) && fs_array_push(&shown, group));
		*group = (struct group){ .stack = profile->stacks.items[cell->row].stack,
					 .samples = cell->weight.samples,
					 .cpu_ns = cell->weight.ns,
					 .places = places[cell->row],
					 .hosts.count = cell->hosts,
					 .name = split->grouping.names.items[cell->column] };
	}
	reply->scope = query->scope;
	reply->by = query->filter.terms->by;
	return encode(query->arena, &shown, reply);
}

struct fs_error *fs_query_hot_stacks(const struct fs_query *query, Fs__StacksReply *reply)
{
	return rank(query, false, reply);
}

struct fs_error *fs_query_stacks(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__StacksReply *reply = reply_message;
	struct fs_query query;
	FS_TRY(fs_query_start(context, request, &query));
	bool splits = *query.filter.terms->by;
	FS_AUTO(split)
	struct split split = {
		.scan = { .query = &query,
			  .steps_max = splits ? 0 : query.filter.terms->steps,
			  .visit = splits ? split_slice : NULL,
			  .context = &split },
		.grouping.scan = &split.scan,
	};
	FS_TRY(fs_scan_run(&split.scan));
	reply->coverage = split.scan.coverage;
	return splits ? rank_split(&split, reply)
		      : rank_profile(&query, &split.scan.profile, &split.scan, false, reply);
}

struct fs_error *fs_query_deepest(struct fs_rpc_context *context, const void *request, void *reply)
{
	struct fs_query query;
	return fs_query_start(context, request, &query) ?: rank(&query, true, reply);
}
