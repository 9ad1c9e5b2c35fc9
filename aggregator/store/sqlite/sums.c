/* A piece of the work is one group of hosts in one step. */
#include "aggregator/store/crew.h"
#include "aggregator/store/sqlite/adder.h"

enum {
	SERIES_WORTH_HELP = 8
};

struct summer {
	struct fs_definitions definitions;
	fs_sums_visitor *visit;
	void *context;
	struct fs_summed_profile *out;
	size_t step_count;

	fs_series_list chosen;
	FS_ARRAY(struct fs_member) members;
	struct fs_adder adders[FS_CREW_MAKERS_MAX];
	struct fs_group_sum sums[FS_CREW_SLOTS];
	uint64_t sampled_hosts; /* of the group that is being shown */
};

static void fs_cleanup_summer(struct summer *summer)
{
	fs_array_fini(&summer->chosen);
	fs_array_fini(&summer->members);
	for (size_t i = 0; i < FS_COUNT(summer->adders); i++)
		fs_cleanup_adder(&summer->adders[i]);
	for (size_t i = 0; i < FS_COUNT(summer->sums); i++)
		fs_array_fini(&summer->sums[i].rows);
}

static struct fs_long_read *own_read(struct fs_definitions *definitions)
{
	return &((struct summer *)definitions)->adders[0].read;
}

static struct fs_error *rest(struct fs_definitions *definitions)
{
	return fs_long_read_rest(own_read(definitions));
}

static struct fs_error *read_stack(struct fs_definitions *definitions, uint32_t number,
				   struct fs_numbered_stack *out)
{
	struct fs_long_read *read = own_read(definitions);
	return fs_long_read_go_on(read) ?: fs_sqlite_read_numbered_stack(read->db, number, out);
}

static struct fs_error *read_frame(struct fs_definitions *definitions, uint32_t number,
				   struct fs_arena *arena, struct fs_frame **ret)
{
	return fs_sqlite_read_frame(own_read(definitions)->db, number, arena, ret);
}

static size_t count_members(const struct summer *summer, size_t piece)
{
	return FS_MIN(summer->members.count - piece / summer->step_count * FS_GROUP_HOSTS, FS_GROUP_HOSTS);
}

static struct fs_error *sum_from(struct summer *summer, size_t maker, size_t piece, size_t first,
				 struct fs_group_sum *out)
{
	return fs_adder_sum(&summer->adders[maker],
			    summer->members.items + piece / summer->step_count * FS_GROUP_HOSTS, first,
			    count_members(summer, piece), piece % summer->step_count, out);
}

static struct fs_error *make_piece(void *context, size_t maker, size_t piece, size_t slot)
{
	struct summer *summer = context;
	return sum_from(summer, maker, piece, 0, &summer->sums[slot]);
}

static struct fs_error *show(struct summer *summer, size_t piece, const struct fs_group_sum *sum)
{
	struct fs_merged_profile *totals = &summer->out->totals;
	totals->by_ptrace += sum->by_ptrace;
	totals->lost += sum->lost;
	totals->unsampled_ns = (int64_t)((uint64_t)totals->unsampled_ns + (uint64_t)sum->unsampled_ns);
	totals->host_count += (uint32_t)__builtin_popcountll(sum->sampled_hosts & ~summer->sampled_hosts);
	summer->sampled_hosts |= sum->sampled_hosts;
	const struct fs_sums sums = { piece / summer->step_count, piece % summer->step_count, sum->rows.items,
				      sum->rows.count, &summer->definitions };
	return sums.row_count ? summer->visit(summer->context, &sums) ?: rest(&summer->definitions) : NULL;
}

static struct fs_error *use_piece(void *context, size_t piece, size_t slot)
{
	struct summer *summer = context;
	struct fs_group_sum *sum = &summer->sums[slot];
	if (piece % summer->step_count == 0)
		summer->sampled_hosts = 0;
	FS_TRY(show(summer, piece, sum));
	while (sum->members_done < count_members(summer, piece))
		FS_TRY(sum_from(summer, 0, piece, sum->members_done, sum) ?: show(summer, piece, sum));
	return NULL;
}

static int compare_members(const void *a, const void *b)
{
	const struct fs_member *left = a, *right = b;
	return FS_COMPARE(left->series->workload, right->series->workload)
		       ?: FS_COMPARE(left->series, right->series);
}

/* Hosts that run the same have most stacks in common, and so make the shortest sums. */
static struct fs_error *list_members(struct summer *summer)
{
	FS_NEED(fs_array_reserve(&summer->out->times, summer->chosen.count));
	FS_ARRAY_EACH(series, &summer->chosen) {
		struct fs_sampled_time *time = &summer->out->times.items[summer->out->times.count++];
		*time = (struct fs_sampled_time){ series->slice.host, series->slice.first, series->slice.last,
						  0 };
		if (series == summer->chosen.items || series->host != series[-1].host)
			FS_NEED(fs_array_push(&summer->members, (struct fs_member){ series, time, 0 }));
		summer->members.items[summer->members.count - 1].count++;
	}
	fs_array_sort(&summer->members, compare_members);
	return NULL;
}

struct fs_error *fs_sqlite_sum_profiles(struct fs_db *db, struct fs_readers *readers,
					const struct fs_filter *filter, const struct fs_slicing *steps,
					fs_sums_visitor *visit, void *context, struct fs_arena *arena,
					struct fs_summed_profile *out)
{
	FS_AUTO(summer)
	struct summer summer = {
		{ read_stack, read_frame, rest }, visit, context, out, .step_count = steps ? steps->count : 1
	};
	for (size_t i = 0; i < FS_COUNT(summer.adders); i++)
		summer.adders[i] = (struct fs_adder){ .steps = steps, .range = &out->totals.thinning };
	struct fs_long_read *read = &summer.adders[0].read;
	read->db = db;
	FS_TRY(fs_sqlite_choose_series(read, filter, steps, arena, &out->totals.thinning, &summer.chosen));
	FS_TRY(list_members(&summer));
	struct fs_crew crew = { (summer.members.count + FS_GROUP_HOSTS - 1) / FS_GROUP_HOSTS *
					summer.step_count,
				1, make_piece, use_piece, &summer };
	size_t wanted =
		summer.chosen.count < SERIES_WORTH_HELP ? 1 : FS_MIN(crew.piece_count, FS_CREW_MAKERS_MAX);
	while (crew.maker_count < wanted &&
	       (summer.adders[crew.maker_count].read.db = fs_readers_hire(readers, filter->deadline)))
		crew.maker_count++;
	struct fs_error *error = fs_crew_run(&crew);
	for (size_t i = 1; i < crew.maker_count; i++)
		fs_readers_dismiss(readers, summer.adders[i].read.db);
	return fs_long_read_confirm(read, filter, &out->totals.thinning, error);
}
