#include "aggregator/store/sqlite/adder.h"

enum {
	ROWS_MAX = 1 << 19, /* but for the last host's */
	LOOK_AHEAD = 24,
};

/* One series in one step. */
struct adding {
	struct fs_adder *adder;
	const struct fs_series *series;
	uint64_t host_bit, samples;
	bool has_entries;
	struct fs_group_sum *out;
};

void fs_cleanup_adder(struct fs_adder *adder)
{
	fs_positions_fini(&adder->positions);
	fs_array_fini(&adder->counts.entries);
}

/*
 * These two loops see every stored count of a range. Neither has a branch that depends on one, and apart each
 * can wait for memory many times at once. This one gives each entry its row's position in place of its stack.
 */
static struct fs_error *find_rows(struct fs_adder *adder, fs_count_entries *entries, struct fs_group_sum *out)
{
	size_t had = out->rows.capacity;
	FS_NEED(fs_array_reserve(&out->rows, out->rows.count + entries->count + 1));
	memset(out->rows.items + had, 0, (out->rows.capacity - had) * sizeof(struct fs_sum));
	struct fs_sum *rows = out->rows.items;
	uint32_t *positions = adder->positions.of_stack, count = (uint32_t)out->rows.count;
	uint64_t limit = adder->positions.count;
	for (struct fs_count_entry *entry = entries->items, *end = entry + entries->count; entry < end;
	     entry++) {
		uint64_t stack = entry->stack;
		if (stack >= limit) {
			FS_TRY(fs_positions_reach(&adder->positions, adder->read.db, stack));
			positions = adder->positions.of_stack;
			limit = adder->positions.count;
		}
		if (end - entry > LOOK_AHEAD)
			__builtin_prefetch(&positions[FS_MIN(entry[LOOK_AHEAD].stack, limit)]);
		uint32_t position = positions[stack], is_new = !position;
		rows[count].stack = (uint32_t)stack;
		count += is_new;
		positions[stack] = position |= count & -is_new;
		entry->stack = position - 1;
	}
	out->rows.count = count;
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
	struct adding *adding = context;
	struct fs_adder *adder = adding->adder;
	fs_count_entries *entries = &adder->counts.entries;
	entries->count = 0;
	FS_TRY(fs_counts_unpack_bare(&adder->counts, data, size));
	if (!entries->count)
		return NULL;
	FS_TRY(find_rows(adder, entries, adding->out));
	adding->samples +=
		add_entries(entries, adding->series->slice.period, adding->host_bit, adding->out->rows.items);
	adding->has_entries = true;
	return NULL;
}

static struct fs_error *add_member(struct fs_adder *adder, const struct fs_member *member, uint64_t host_bit,
				   size_t step, struct fs_group_sum *out)
{
	for (size_t i = 0; i < member->count; i++) {
		struct adding adding = { adder, &member->series[i], host_bit, .out = out };
		int64_t since = 0, until = 0;
		if (!fs_series_bound_step(adding.series, adder->range, adder->steps, step, &since, &until))
			continue;
		FS_TRY(fs_long_read_go_on(&adder->read));
		FS_TRY(fs_sqlite_visit_counts(adder->read.db, adding.series->id, since, until, add_row,
					      &adding));
		if (!adding.has_entries)
			continue;
		out->by_ptrace += adding.series->slice.by_ptrace ? adding.samples : 0;
		out->sampled_hosts |= host_bit;
		__atomic_fetch_or(&member->times[i].steps, UINT64_C(1) << step, __ATOMIC_RELAXED);
	}
	return NULL;
}

struct fs_error *fs_adder_sum(struct fs_adder *adder, const struct fs_member *members, size_t first,
			      size_t count, size_t step, struct fs_group_sum *out)
{
	FS_ARRAY_EACH(row, &out->rows)
		*row = (struct fs_sum){ 0 };
	out->rows.count = 0;
	*out = (struct fs_group_sum){ out->rows, .members_done = first };
	adder->counts = (struct fs_bare_counts){ .entries = adder->counts.entries };
	for (; out->members_done < count && out->rows.count < ROWS_MAX; out->members_done++) {
		struct fs_error *error = add_member(adder, &members[out->members_done],
						    UINT64_C(1) << out->members_done, step, out);
		if (error) {
			fs_positions_fini(&adder->positions); /* some positions are not in `out` */
			return error;
		}
	}
	FS_ARRAY_EACH(row, &out->rows)
		adder->positions.of_stack[row->stack] = 0;
	out->lost = adder->counts.lost;
	out->unsampled_ns = adder->counts.unsampled_ns;
	return fs_long_read_rest(&adder->read);
}
