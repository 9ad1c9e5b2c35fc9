/* Each shard sums up groups of its own hosts, step by step. The groups are asked for in pages. */
#include "aggregator/store/cluster/clickhouse/internal.h"
#include "common/base/meter.h"
#include "common/base/text.h"

#define PAGE_BYTES (24 * FS_MIB)
#define LONG_STATEMENT "&max_query_size=16777216&max_ast_elements=1000000&max_expanded_ast_elements=4000000"

enum {
	STEPS_MAX = 64,
	PAGE_SOURCES = 4000, /* a page takes no further group beyond this */
};

/* One host that has samples. */
struct member {
	const struct fs_chosen_source *first, *end;
	size_t shard, round; /* the two make its group */
};

/* As ClickHouse gives it. */
struct row {
	uint64_t cell; /* its group within the page, times STEPS_MAX, plus its step */
	uint64_t stack, samples, ns, hosts;
};

struct met_stack {
	uint64_t id;
	bool is_new;
};

struct summer {
	struct fs_definitions definitions;
	struct fs_ch_library library;
	struct fs_ch_reading reading;
	const struct fs_slicing *steps;
	fs_sums_visitor *visit;
	void *context;
	struct fs_summed_profile *out;
	FS_ARRAY(struct member) members;
	struct fs_map frames; /* by number */
	struct fs_arena frame_arena;
	size_t groups_done;

	/* Of the page. */
	struct fs_buffer answer;
	FS_ARRAY(struct fs_sum) sums;
	FS_ARRAY(struct met_stack) met; /* one for each of those */
	struct fs_map loaded;		/* by number: a stack */
	struct fs_arena stack_arena;
};

static void fs_cleanup_summer(struct summer *summer)
{
	fs_cleanup_ch_library(&summer->library);
	fs_cleanup_ch_reading(&summer->reading);
	fs_array_fini(&summer->members);
	fs_map_fini(&summer->frames);
	fs_arena_fini(&summer->frame_arena);
	fs_buffer_fini(&summer->answer);
	fs_array_fini(&summer->sums);
	fs_array_fini(&summer->met);
	fs_map_fini(&summer->loaded);
	fs_arena_fini(&summer->stack_arena);
}

/* Whoever asks for a new stack will want all new ones of the page. Whoever asks for another, all. */
static struct fs_error *load_ahead(struct summer *summer, uint32_t number)
{
	bool only_new = false;
	for (size_t i = 0; i < summer->sums.count; i++)
		only_new |= summer->sums.items[i].stack == number && summer->met.items[i].is_new;
	FS_AUTO(array) fs_ch_numbers ids = { 0 };
	FS_AUTO(array) FS_ARRAY(struct fs_stack *) places = { 0 };
	for (size_t i = 0; i < summer->sums.count; i++) {
		bool is_absent = false;
		if (only_new && !summer->met.items[i].is_new)
			continue;
		struct fs_stack *place = fs_map_put(&summer->loaded, &summer->sums.items[i].stack,
						    sizeof number, sizeof *place, &is_absent);
		FS_NEED(place && (!is_absent || (fs_array_push(&ids, summer->met.items[i].id) &&
						 fs_array_push(&places, place))));
	}
	struct fs_stack *stacks;
	FS_NEED(FS_ARENA_NEW(&summer->stack_arena, stacks, ids.count));
	FS_TRY(fs_ch_load_sampled_stacks(&summer->library, &ids, stacks));
	FS_ARRAY_EACH(place, &places)
		**place = *stacks++;
	return NULL;
}

static struct fs_error *read_stack(struct fs_definitions *definitions, uint32_t number,
				   struct fs_numbered_stack *out)
{
	struct summer *summer = (struct summer *)definitions;
	if (!fs_map_get(&summer->loaded, &number, sizeof number))
		FS_TRY(load_ahead(summer, number));
	const struct fs_stack *stack = fs_map_get(&summer->loaded, &number, sizeof number);
	if (!stack)
		return fs_error_new(FS_GONE, "there is no stack %" PRIu32, number);
	out->frames.count = 0;
	out->end = stack->end;
	FS_NEED(fs_array_reserve(&out->frames, stack->frame_count));
	for (size_t i = 0; i < stack->frame_count; i++) {
		uint32_t *frame = &out->frames.items[out->frames.count++];
		FS_TRY(fs_ch_number(summer->library.clickhouse, FS_CH_FRAME,
				    fs_hash_short(&stack->frames[i]->hash), frame, &(bool){ false }));
		const struct fs_frame **place =
			fs_map_put(&summer->frames, frame, sizeof *frame, sizeof(void *), NULL);
		FS_NEED(place);
		*place = stack->frames[i];
	}
	return NULL;
}

static struct fs_error *read_frame(struct fs_definitions *definitions, uint32_t number,
				   struct fs_arena *arena, struct fs_frame **ret)
{
	const struct fs_frame **frame =
		fs_map_get(&((struct summer *)definitions)->frames, &number, sizeof number);
	if (!frame)
		return fs_error_new(FS_GONE, "there is no frame %" PRIu32, number);
	FS_NEED(*ret = fs_frame_dup(arena, *frame));
	return NULL;
}

/* Adds one series to the totals, and its host to the members. Rows come in the order of their sources. */
static struct fs_error *add_series(struct summer *summer, const struct fs_chosen_sources *sources,
				   const struct fs_chosen_source *source, struct fs_reader *row)
{
	struct fs_merged_profile *totals = &summer->out->totals;
	struct fs_sampled_time time = { .host = source->host };
	bool by_ptrace = fs_reader_u64(row);
	uint64_t samples = fs_reader_u64(row);
	totals->by_ptrace += by_ptrace ? samples : 0;
	totals->lost += fs_reader_u64(row);
	totals->unsampled_ns = (int64_t)((uint64_t)totals->unsampled_ns + fs_reader_u64(row));
	time.first = (int64_t)fs_reader_u64(row);
	time.last = (int64_t)fs_reader_u64(row);
	time.steps = fs_reader_u64(row);
	if (!samples)
		return NULL;
	FS_NEED(!summer->steps || fs_array_push(&summer->out->times, time));
	struct member member = { source, source,
				 fs_ch_shard_of(summer->library.clickhouse, source->host->name)->number, 0 };
	if (summer->members.count && summer->members.items[summer->members.count - 1].end > source)
		return NULL;
	while (member.end < sources->list.items + sources->list.count &&
	       member.end->host_id == source->host_id)
		member.end++;
	FS_NEED(fs_array_push(&summer->members, member));
	totals->host_count++;
	return NULL;
}

struct series_row {
	const struct fs_chosen_source *source;
	struct fs_reader rest;
};

static int compare_series_rows(const void *a, const void *b)
{
	const struct series_row *left = a, *right = b;
	return FS_COMPARE(left->source, right->source) ?: FS_COMPARE(left->rest.data, right->rest.data);
}

static struct fs_error *read_series(struct summer *summer, const struct fs_chosen_sources *sources)
{
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	FS_AUTO(buffer) struct fs_buffer columns = { 0 };
	FS_AUTO(map) struct fs_map by_id = { 0 };
	FS_AUTO(array) fs_ch_numbers ids = { 0 };
	fs_buffer_printf(
		&columns,
		"source, period, sampler, sum(arraySum(counts)) AS a, sum(lost) AS b, sum(unsampled) AS c,"
		" min(first_time) AS d, max(last_time) AS e,"
		" groupBitOr(bitShiftLeft(toUInt64(entries > 0), %s)) AS f",
		fs_ch_step(summer->steps).text);
	fs_buffer_puts(&sql,
		       "SELECT source, toUInt64(sampler = 'ptrace'), sum(a), sum(b), sum(c), min(d), max(e),"
		       " groupBitOr(f) FROM (");
	FS_TRY(fs_ch_put_select(&sql, &summer->reading.plan,
				&(struct fs_ch_select){ .kind = FS_CH_SAMPLES,
							.columns = fs_buffer_text(&columns),
							.rest = "GROUP BY source, period, sampler" }));
	fs_buffer_puts(&sql, ") GROUP BY source, period, sampler ORDER BY period, sampler");
	FS_TRY(fs_buffer_check(&columns) ?: fs_buffer_check(&sql));
	FS_TRY(fs_ch_index_sources(sources->list.items, sources->list.count, &ids, &by_id));
	FS_TRY(fs_ch_ask(&summer->library.clickhouse->servers, FS_CH_ALL_SHARDS,
			 (struct fs_ch_request){ .sql = fs_buffer_text(&sql),
						 .lists = { { "sources", &ids } },
						 .deadline = summer->library.range.deadline,
						 .answer = &summer->answer }));

	FS_AUTO(array) FS_ARRAY(struct series_row) series = { 0 };
	struct fs_reader rows = fs_ch_read(&summer->answer);
	while (fs_reader_left(&rows)) {
		const size_t size = 7 * sizeof(uint64_t);
		const struct fs_chosen_source *source = fs_ch_get_source(&rows, &by_id);
		FS_NEED(fs_meter_take_row() &&
			fs_array_push(&series, (struct series_row){ source,
								    { .data = fs_reader_bytes(&rows, size),
								      .size = size } }));
	}
	FS_TRY(fs_ch_check_read(&rows));
	fs_array_sort(&series, compare_series_rows);
	FS_ARRAY_EACH(row, &series)
		FS_TRY(add_series(summer, sources, row->source, &row->rest));
	return NULL;
}

/* Hosts that run the same have most stacks in common, and so make the shortest sums. */
static int compare_members(const void *a, const void *b)
{
	const struct member *left = a, *right = b;
	return FS_COMPARE(left->round, right->round)
		       ?: FS_COMPARE(left->shard, right->shard)
				  ?: strcmp(left->first->workload->service, right->first->workload->service)
					     ?: FS_COMPARE(left->first, right->first);
}

/* The shards take turns, so that all have work in each page. */
static void form_groups(struct summer *summer)
{
	size_t placed[FS_CH_SHARDS_MAX] = { 0 };
	fs_array_sort(&summer->members, compare_members);
	FS_ARRAY_EACH(member, &summer->members)
		member->round = placed[member->shard]++ / FS_GROUP_HOSTS;
	fs_array_sort(&summer->members, compare_members);
}

/* Moves *next past up to *groups groups, and sets that to how many there were. */
static struct fs_error *write_page(const struct summer *summer, const struct member **next, size_t *groups,
				   struct fs_buffer *sql)
{
	FS_AUTO(buffer) struct fs_buffer ids = { 0 };
	FS_AUTO(buffer) struct fs_buffer seats = { 0 };
	const struct member *member = *next, *end = summer->members.items + summer->members.count;
	size_t group = 0;
	for (size_t sources = 0; member < end && group < *groups && sources < PAGE_SOURCES; group++) {
		for (const struct member *first = member;
		     member < end && member->round == first->round && member->shard == first->shard;
		     member++) {
			for (const struct fs_chosen_source *source = member->first; source < member->end;
			     source++) {
				const char *comma = sources++ ? "," : "";
				fs_buffer_printf(&ids, "%s%" PRId64, comma, source->id);
				fs_buffer_printf(&seats, "%s%zu", comma,
						 group * FS_GROUP_HOSTS + (size_t)(member - first));
			}
		}
	}
	*next = member;
	*groups = group;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_ch_select select = {
		.kind = FS_CH_SAMPLES,
		.columns = fs_arena_printf(&arena,
					   "intDiv(toUInt64(transform(source, [%s], [%s], 0)) AS seat, %d) * "
					   "%d + %s AS cell, stack,"
					   " sum(samples), sum(samples * period), "
					   "groupBitOr(bitShiftLeft(toUInt64(1), seat %% %d))",
					   fs_buffer_text(&ids), fs_buffer_text(&seats), FS_GROUP_HOSTS,
					   STEPS_MAX, fs_ch_step(summer->steps).text, FS_GROUP_HOSTS),
		.join = "ARRAY JOIN stacks AS stack, counts AS samples",
		.rest = "GROUP BY cell, stack",
		.sources = fs_arena_printf(&arena, "(%s)", fs_buffer_text(&ids)),
	};
	FS_NEED(!ids.failed && !seats.failed && select.columns && select.sources);
	return fs_ch_put_select(sql, &summer->reading.plan, &select);
}

/* Sorts the answer's rows by their cells, and leaves in `ends` where each of those ends. */
static struct fs_error *sort_page(struct summer *summer, size_t *ends, size_t cells)
{
	const struct row *rows = (const void *)summer->answer.data;
	size_t count = summer->answer.size / sizeof *rows;
	bool is_sound = summer->answer.size % sizeof *rows == 0;
	for (size_t i = 0; i < count && (is_sound &= rows[i].cell < cells); i++)
		ends[rows[i].cell + 1]++;
	FS_TRY(fs_ch_check_read(&(struct fs_reader){ .failed = !is_sound }));
	for (size_t cell = 0; cell < cells; cell++)
		ends[cell + 1] += ends[cell];
	FS_NEED(fs_array_reserve(&summer->sums, count) && fs_array_reserve(&summer->met, count));
	summer->sums.count = summer->met.count = count;
	for (const struct row *row = rows; row < rows + count; row++) {
		size_t at = ends[row->cell]++;
		summer->sums.items[at] = (struct fs_sum){ 0, row->samples, row->ns, row->hosts };
		summer->met.items[at].id = row->stack;
		FS_TRY(fs_ch_number(summer->library.clickhouse, FS_CH_STACK, row->stack,
				    &summer->sums.items[at].stack, &summer->met.items[at].is_new));
	}
	return NULL;
}

static struct fs_error *sum_page(struct summer *summer, const struct member **next, size_t *groups)
{
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	FS_TRY(write_page(summer, next, groups, &sql));
	FS_TRY(fs_ch_ask(&summer->library.clickhouse->servers, FS_CH_ALL_SHARDS,
			 (struct fs_ch_request){ .sql = fs_buffer_text(&sql),
						 .settings = FS_CH_UNMERGED LONG_STATEMENT,
						 .deadline = summer->library.range.deadline,
						 .answer = &summer->answer }));
	fs_map_fini(&summer->loaded);
	fs_arena_fini(&summer->stack_arena);
	size_t cells = *groups * STEPS_MAX, *ends;
	FS_NEED(FS_ARENA_NEW(&summer->stack_arena, ends, cells + 1));
	FS_TRY(sort_page(summer, ends, cells));
	for (size_t cell = 0, start = 0; cell < cells; start = ends[cell++]) {
		struct fs_sums sums = { summer->groups_done + cell / STEPS_MAX, cell % STEPS_MAX,
					summer->sums.items + start, ends[cell] - start,
					&summer->definitions };
		FS_TRY(fs_ch_check_read(&(struct fs_reader){
			.failed =
				sums.row_count && sums.step >= (summer->steps ? summer->steps->count : 1) }));
		if (sums.row_count)
			FS_TRY(summer->visit(summer->context, &sums));
	}
	summer->groups_done += *groups;
	return NULL;
}

struct fs_error *fs_clickhouse_sum_profiles(struct fs_clickhouse *clickhouse, const struct fs_filter *filter,
					    const struct fs_chosen_sources *sources,
					    const struct fs_slicing *steps, fs_sums_visitor *visit,
					    void *context, struct fs_summed_profile *out)
{
	FS_AUTO(summer)
	struct summer summer = { .definitions = { read_stack, read_frame, NULL },
				 .library = { clickhouse, FS_CH_ALL_SHARDS, *filter, &summer.frame_arena,
					      .stack_arena = &summer.stack_arena },
				 .steps = steps,
				 .visit = visit,
				 .context = context,
				 .out = out };
	FS_TRY(fs_ch_start_reading(clickhouse, filter, steps, &out->totals.thinning, &summer.reading));
	if (!sources->list.count || fs_ch_plan_is_empty(&summer.reading.plan))
		return NULL;
	FS_TRY(read_series(&summer, sources));
	form_groups(&summer);
	const struct member *next = summer.members.items;
	for (size_t groups = clickhouse->shard_count;
	     next && next < summer.members.items + summer.members.count;) {
		FS_TRY(sum_page(&summer, &next, &groups));
		groups = FS_MAX(FS_MIN(groups * PAGE_BYTES / (summer.answer.size + 1), 8 * groups),
				clickhouse->shard_count);
	}
	return fs_ch_progress_confirm(clickhouse->marks, &summer.reading.progress);
}
