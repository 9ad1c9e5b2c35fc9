/* Sums the counts of up to 64 hosts at a time, so that one word tells which of them have a stack. */
#include "aggregator/store/sqlite/series.h"

/* While a snapshot is held the log cannot start anew, and the writer slows down with its length. */
#define SNAPSHOT_TIME (250 * FS_MILLISECOND)

enum {
	ROWS_MAX = 1 << 20, /* in one visit, but for the last host's */
	LOOK_AHEAD = 24,
	SPARE_STACKS = 1 << 16, /* for those that arrive meanwhile */
};

/* The series of one host. */
struct member {
	int64_t workload; /* of the first */
	size_t first, end;
};

struct summer {
	struct fs_definitions definitions;
	struct fs_db *db;
	const struct fs_slicing *steps;
	fs_sums_visitor *visit;
	void *context;
	struct fs_summed_profile *out;

	fs_series_list chosen;
	FS_ARRAY(struct member) members;
	struct fs_bare_counts counts;
	FS_ARRAY(struct fs_sum) rows;
	uint32_t *positions; /* by stack ID: the position in `rows`, plus one. Only touched pages cost memory.
			      */
	uint64_t last_stack;
	int64_t snapshot_ends;
	bool has_moved_on, lacks_stacks; /* since the start; since `last_stack` was read */

	/* What is being read. */
	size_t group, step;
	const struct fs_series *series;
	uint64_t host_bit, sampled_hosts;
};

static void fs_cleanup_summer(struct summer *summer)
{
	fs_array_fini(&summer->chosen);
	fs_array_fini(&summer->members);
	fs_array_fini(&summer->counts.entries);
	fs_array_fini(&summer->rows);
	free(summer->positions);
}

/* No statement is under way. One step of a series is always read in one snapshot, so it counts once. */
static struct fs_error *move_on(struct summer *summer)
{
	int64_t now = fs_clock_boot();
	if (now < summer->snapshot_ends)
		return NULL;
	summer->snapshot_ends = now + SNAPSHOT_TIME;
	summer->has_moved_on = summer->lacks_stacks = true;
	return fs_db_run(summer->db, "COMMIT", NULL) ?: fs_db_run(summer->db, "BEGIN", NULL);
}

static struct fs_error *cover_stacks(struct summer *summer)
{
	int64_t last = 0;
	FS_TRY(fs_db_integer(summer->db, "SELECT max(id) FROM stacks", NULL, &last));
	summer->lacks_stacks = false;
	if (summer->positions && (uint64_t)last <= summer->last_stack)
		return NULL;
	summer->last_stack = FS_MIN((uint64_t)last + SPARE_STACKS, UINT32_MAX);
	free(summer->positions);
	FS_NEED(summer->positions = calloc(summer->last_stack + 1, sizeof *summer->positions));
	for (size_t i = 0; i < summer->rows.count; i++)
		summer->positions[summer->rows.items[i].stack] = (uint32_t)i + 1;
	return NULL;
}

/* Retention may have taken rows that the first snapshot had. */
static struct fs_error *confirm_range(struct fs_db *db, const struct fs_filter *filter,
				      const struct fs_thinning *then)
{
	struct fs_thinning now;
	FS_TRY(fs_sqlite_get_thinning(db, filter, &now));
	bool has_lost = now.profiles_removed != then->profiles_removed && now.profiles_removed > then->since;
	return has_lost || now.resolution != then->resolution || now.since != then->since ||
			       now.until != then->until
		       ? fs_error_remedy(
				 fs_error_new(FS_UNAVAILABLE, "retention has just thinned this range"),
				 "ask again")
		       : NULL;
}

static struct fs_error *rest(struct fs_definitions *definitions)
{
	struct summer *summer = (struct summer *)definitions;
	summer->snapshot_ends = 0;
	return move_on(summer); /* which takes no new one until it reads */
}

static struct fs_error *read_stack(struct fs_definitions *definitions, uint32_t number,
				   struct fs_numbered_stack *out)
{
	struct summer *summer = (struct summer *)definitions;
	return move_on(summer) ?: fs_sqlite_read_numbered_stack(summer->db, number, out);
}

static struct fs_error *read_frame(struct fs_definitions *definitions, uint32_t number,
				   struct fs_arena *arena, struct fs_frame **ret)
{
	return fs_sqlite_read_frame(((struct summer *)definitions)->db, number, arena, ret);
}

/*
 * These two loops see every stored count of a range. Neither has a branch that depends on one, and apart each
 * can wait for memory many times at once. This one gives each entry its row's position in place of its stack.
 */
static struct fs_error *find_rows(struct summer *summer, fs_count_entries *entries)
{
	size_t had = summer->rows.capacity;
	FS_NEED(fs_array_reserve(&summer->rows, summer->rows.count + entries->count + 1));
	memset(summer->rows.items + had, 0, (summer->rows.capacity - had) * sizeof(struct fs_sum));
	struct fs_sum *rows = summer->rows.items;
	uint32_t *positions = summer->positions, count = (uint32_t)summer->rows.count;
	uint64_t last_stack = summer->last_stack;
	for (struct fs_count_entry *entry = entries->items, *end = entry + entries->count; entry < end;
	     entry++) {
		uint64_t stack = entry->stack;
		if (stack > last_stack)
			return fs_error_new(FS_GONE, "a stack is missing");
		if (end - entry > LOOK_AHEAD)
			__builtin_prefetch(&positions[FS_MIN(entry[LOOK_AHEAD].stack, last_stack)]);
		uint32_t position = positions[stack], is_new = !position;
		rows[count].stack = (uint32_t)stack;
		count += is_new;
		positions[stack] = position |= count & -is_new;
		entry->stack = position - 1;
	}
	summer->rows.count = count;
	return NULL;
}

static uint64_t add_entries(const fs_count_entries *entries, uint64_t period, uint64_t host_bit,
			    struct fs_sum *rows)
{
	uint64_t samples = 0;
	for (const struct fs_count_entry *entry = entries->items, *end = entry + entries->count; entry < end;
	     entry++) {
		struct fs_count_entry found = *entry;
		rows[found.stack].samples += found.samples;
		rows[found.stack].ns += found.samples * period;
		rows[found.stack].hosts |= host_bit;
		samples += found.samples;
	}
	return samples;
}

static struct fs_error *add_row(void *context, const void *data, size_t size)
{
	struct summer *summer = context;
	fs_count_entries *entries = &summer->counts.entries;
	entries->count = 0;
	FS_TRY(fs_counts_unpack_bare(&summer->counts, data, size));
	if (!entries->count)
		return NULL;
	FS_TRY(find_rows(summer, entries));
	uint64_t samples =
		add_entries(entries, summer->series->slice.period, summer->host_bit, summer->rows.items);
	summer->out->totals.by_ptrace += summer->series->slice.by_ptrace ? samples : 0;
	summer->sampled_hosts |= summer->host_bit;
	summer->out->times.items[summer->series - summer->chosen.items].steps |= UINT64_C(1) << summer->step;
	return NULL;
}

static struct fs_error *show_rows(struct summer *summer)
{
	if (!summer->rows.count)
		return NULL;
	FS_TRY(summer->visit(summer->context,
			     &(struct fs_sums){ summer->group, summer->step, summer->rows.items,
						summer->rows.count, &summer->definitions }));
	FS_ARRAY_EACH(row, &summer->rows) {
		summer->positions[row->stack] = 0;
		*row = (struct fs_sum){ 0 };
	}
	summer->rows.count = 0;
	return NULL;
}

static struct fs_error *sum_member(struct summer *summer, const struct member *member)
{
	FS_TRY(move_on(summer) ?: summer->lacks_stacks ? cover_stacks(summer) : NULL);
	for (size_t i = member->first; i < member->end; i++) {
		int64_t since = 0, until = 0;
		summer->series = &summer->chosen.items[i];
		if (fs_series_bound_step(summer->series, &summer->out->totals.thinning, summer->steps,
					 summer->step, &since, &until))
			FS_TRY(fs_sqlite_visit_counts(summer->db, summer->series->id, since, until, add_row,
						      summer));
	}
	return summer->rows.count < ROWS_MAX ? NULL : show_rows(summer);
}

static struct fs_error *sum_group(struct summer *summer, const struct member *members, size_t count)
{
	summer->sampled_hosts = 0;
	for (summer->step = 0; summer->step < (summer->steps ? summer->steps->count : 1); summer->step++) {
		for (size_t i = 0; i < count; i++) {
			summer->host_bit = UINT64_C(1) << i;
			FS_TRY(sum_member(summer, &members[i]));
		}
		FS_TRY(show_rows(summer));
	}
	summer->out->totals.host_count += (uint32_t)__builtin_popcountll(summer->sampled_hosts);
	summer->group++;
	return NULL;
}

static int compare_members(const void *a, const void *b)
{
	const struct member *left = a, *right = b;
	return FS_COMPARE(left->workload, right->workload) ?: FS_COMPARE(left->first, right->first);
}

/* Hosts that run the same have most stacks in common, and so make the shortest sums. */
static struct fs_error *list_members(struct summer *summer)
{
	for (size_t i = 0; i < summer->chosen.count; i++) {
		const struct fs_series *series = &summer->chosen.items[i];
		FS_NEED(fs_array_push(&summer->out->times,
				      (struct fs_sampled_time){ series->slice.host, series->slice.first,
								series->slice.last, 0 }));
		if (!i || series->host != series[-1].host)
			FS_NEED(fs_array_push(&summer->members, (struct member){ series->workload, i, i }));
		summer->members.items[summer->members.count - 1].end++;
	}
	fs_array_sort(&summer->members, compare_members);
	return NULL;
}

struct fs_error *fs_sqlite_sum_profiles(struct fs_db *db, const struct fs_filter *filter,
					const struct fs_slicing *steps, fs_sums_visitor *visit, void *context,
					struct fs_arena *arena, struct fs_summed_profile *out)
{
	FS_AUTO(summer)
	struct summer summer = { { read_stack, read_frame, rest }, db, steps, visit, context, .out = out };
	FS_TRY(fs_sqlite_choose_series(db, filter, steps, arena, &out->totals.thinning, &summer.chosen));
	FS_TRY(list_members(&summer));
	FS_TRY(cover_stacks(&summer));
	summer.snapshot_ends = fs_clock_boot() + SNAPSHOT_TIME;
	for (size_t at = 0; at < summer.members.count; at += FS_GROUP_HOSTS)
		FS_TRY(sum_group(&summer, summer.members.items + at,
				 FS_MIN(summer.members.count - at, FS_GROUP_HOSTS)));
	out->totals.lost = summer.counts.lost;
	out->totals.unsampled_ns = summer.counts.unsampled_ns;
	return summer.has_moved_on ? confirm_range(db, filter, &out->totals.thinning) : NULL;
}
