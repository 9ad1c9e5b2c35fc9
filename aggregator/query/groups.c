#include "aggregator/query/grouping.h"
#include "proto/stacks.h"

struct group {
	const char *name;
	struct fs_weight weight;
	uint32_t hosts, last_host;
	double trend[FS_STEPS_MAX];
	const struct fs_grid_cell *hottest;
};

struct tally {
	struct fs_scan scan;
	struct fs_grouping grouping;
	FS_ARRAY(struct group) groups;
	struct fs_grid selves; /* groups by function */
};

static void fs_cleanup_tally(struct tally *tally)
{
	fs_scan_fini(&tally->scan);
	fs_grouping_fini(&tally->grouping);
	fs_array_fini(&tally->groups);
	fs_grid_fini(&tally->selves);
}

static struct fs_error *visit(void *context, const struct fs_profile_slice *slice)
{
	struct tally *tally = context;
	for (const struct fs_slice_row *row = slice->rows; row < slice->rows + slice->row_count; row++) {
		if (!fs_scan_passes(&tally->scan, row->stack))
			continue;
		uint32_t number = 0;
		FS_TRY(fs_grouping_find(&tally->grouping, slice, row, &number));
		FS_NEED(number < tally->groups.count ||
			fs_array_push(&tally->groups,
				      (struct group){ .name = tally->grouping.names.items[number] }));
		struct group *group = &tally->groups.items[number];
		struct fs_weight weight = fs_slice_weight(slice, row);
		fs_weight_add(&group->weight, weight);
		group->trend[slice->step] += (double)weight.ns;
		group->hosts += !group->hosts || group->last_host != slice->host_number;
		group->last_host = slice->host_number;
		FS_TRY(fs_grid_add(&tally->selves, number, tally->scan.stacks.items[row->stack].self,
				   weight));
	}
	return NULL;
}

static int compare_groups(const void *a, const void *b)
{
	const struct group *left = a, *right = b;
	return FS_COMPARE(right->weight.ns, left->weight.ns) ?: strcmp(left->name, right->name);
}

static struct fs_error *encode(const struct fs_scan *scan, const struct group *group, Fs__Group **ret)
{
	struct fs_arena *arena = scan->query->arena;
	Fs__Group *message;
	FS_NEED(FS_MESSAGE_NEW(arena, message, group) &&
		(message->hottest =
			 fs_frame_encode(arena, &scan->functions.frames.items[group->hottest->column])));
	message->name = group->name;
	message->samples = group->weight.samples;
	message->cpu_ns = group->weight.ns;
	message->hosts = group->hosts;
	message->hottest_ns = group->hottest->weight.ns;
	*ret = message;
	return fs_scan_encode_trend(scan, group->trend, &message->trend, &message->n_trend);
}

struct fs_error *fs_query_groups(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__GroupsReply *reply = reply_message;
	struct fs_query query;
	FS_TRY(fs_query_start(context, request, &query));
	FS_AUTO(tally)
	struct tally tally = {
		.scan = { .query = &query,
			  .steps_max = query.filter.terms->steps,
			  .visit = visit,
			  .context = &tally },
		.grouping.scan = &tally.scan,
	};
	FS_TRY(fs_scan_run(&tally.scan) ?: fs_grouping_check(&tally.grouping));
	FS_ARRAY_EACH(cell, &tally.selves.cells) {
		struct group *group = &tally.groups.items[cell->row];
		const struct fs_grid_cell *rival = group->hottest ?: cell;
		int order =
			FS_COMPARE(rival->weight.ns, cell->weight.ns)
				?: fs_functions_compare(&tally.scan.functions, cell->column, rival->column);
		group->hottest = order < 0 ? cell : rival;
	}
	fs_array_sort(&tally.groups, compare_groups);

	reply->scope = query.scope;
	reply->coverage = tally.scan.coverage;
	reply->by = query.filter.terms->by;
	tally.groups.count = fs_query_limit(&query, tally.groups.count);
	FS_NEED(FS_ARENA_NEW(query.arena, reply->groups, tally.groups.count));
	FS_ARRAY_EACH(group, &tally.groups)
		FS_TRY(encode(&tally.scan, group, &reply->groups[reply->n_groups++]));
	return NULL;
}
