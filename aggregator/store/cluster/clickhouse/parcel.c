#include "aggregator/store/cluster/clickhouse/parcel.h"

#include "common/base/text.h"

void fs_cleanup_ch_counts(struct fs_ch_counts *counts)
{
	fs_array_fini(&counts->entries);
	fs_array_fini(&counts->depths);
}

void fs_cleanup_ch_parcel(struct fs_ch_parcel *parcel)
{
	fs_buffer_fini(&parcel->rows);
	fs_array_fini(&parcel->ends);
	fs_array_fini(&parcel->sources);
	fs_array_fini(&parcel->summed);
	fs_array_fini(&parcel->stacks);
	fs_array_fini(&parcel->sites);
}

/* In order, the stacks of neighbouring rows compress far better. */
static int compare_entries(const void *a, const void *b)
{
	const struct fs_ch_entry *left = a, *right = b;
	return (left->name == right->name ? 0 : strcmp(left->name, right->name))
		       ?: FS_COMPARE(left->stack, right->stack);
}

/* Appends an array with `value` for each item. */
#define PUT_COLUMN(rows, items, count, value)                                                                \
	do {                                                                                                 \
		fs_buffer_put_varint(rows, count);                                                           \
		for (size_t at = 0; at < (count); at++)                                                      \
			fs_ch_put_number(rows, (items)[at].value);                                           \
	} while (0)

static void put_peaks(struct fs_buffer *rows, const struct fs_ch_entry *entries, size_t count, bool keys)
{
	size_t total = 0;
	for (size_t i = 0; i < count; i++)
		total += entries[i].peak_count;
	fs_buffer_put_varint(rows, total);
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < entries[i].peak_count; j++)
			fs_ch_put_number(rows, keys ? entries[i].stack + j : entries[i].peaks[j]);
}

static struct fs_error *put_row(struct fs_ch_parcel *parcel, const struct fs_ch_counts *counts,
				const char *name, const struct fs_ch_entry *entries, size_t count)
{
	struct fs_buffer *rows = &parcel->rows;
	bool is_head = !*name;
	const uint64_t key[] = { FS_TIER_BATCHES,
				 counts->kind,
				 (uint64_t)fs_ch_floor(parcel->time, fs_ch_spans[FS_TIER_MINUTES]),
				 (uint64_t)counts->source,
				 (uint64_t)parcel->time,
				 parcel->identity + parcel->pieces,
				 counts->period };
	const uint64_t sums[] = { 1,
				  count,
				  (uint64_t)(counts->first_time ?: parcel->time),
				  (uint64_t)(counts->last_time ?: parcel->time),
				  is_head ? counts->lost : 0,
				  is_head ? (uint64_t)counts->unsampled : 0 };
	fs_buffer_append(rows, key, sizeof key);
	fs_ch_put_text(rows, counts->sampler ?: "");
	fs_ch_put_text(rows, name);
	fs_buffer_append(rows, sums, sizeof sums);
	fs_ch_put_array(rows, &parcel->identity, is_head);
	PUT_COLUMN(rows, entries, count, stack);
	PUT_COLUMN(rows, entries, count, count);
	put_peaks(rows, entries, count, true);
	put_peaks(rows, entries, count, false);
	size_t depths = is_head ? counts->depths.count : 0;
	PUT_COLUMN(rows, counts->depths.items, depths, stack);
	PUT_COLUMN(rows, counts->depths.items, depths, used);
	PUT_COLUMN(rows, counts->depths.items, depths, size);
	FS_NEED(!rows->failed && fs_array_push(&parcel->ends, rows->size) &&
		fs_array_push(&parcel->sources, (uint64_t)counts->source));
	return NULL;
}

struct fs_error *fs_ch_parcel_add(struct fs_ch_parcel *parcel, struct fs_ch_counts *counts)
{
	fs_array_sort(&counts->entries, compare_entries);
	const struct fs_ch_entry *entries = counts->entries.items;
	size_t total = counts->entries.count;
	if (!total || *entries[0].name)
		FS_TRY(put_row(parcel, counts, "", NULL, 0));
	for (size_t first = 0, end = 0; first < total; first = end) {
		while (end < total && fs_equal(entries[end].name, entries[first].name))
			end++;
		FS_TRY(put_row(parcel, counts, entries[first].name, entries + first, end - first));
	}
	parcel->pieces++;
	parcel->errand.size = parcel->rows.size;
	return NULL;
}

static struct fs_error *add_profile(struct fs_ch_parcel *parcel, const struct fs_ch_shard *shard,
				    const struct fs_delivered_stack *stacks,
				    const struct fs_placed_profile *placed)
{
	const Fs__Profile *profile = placed->profile;
	FS_AUTO(ch_counts)
	struct fs_ch_counts counts = { .kind = FS_CH_SAMPLES,
				       .source = placed->source,
				       .period = profile->period_ns,
				       .sampler = profile->sampler,
				       .lost = profile->lost,
				       .unsampled = profile->unsampled_ns };
	const uint64_t *repeats = profile->repeats;
	for (size_t i = 0; i < profile->n_stacks; i++, repeats += 1 + *repeats) {
		const struct fs_delivered_stack *stack = &stacks[profile->stacks[i]];
		uint64_t id = fs_hash_short(&stack->hash);
		const char *thread = profile->n_threads ? placed->thread_names[profile->threads[i]] : "";
		FS_NEED(fs_array_push(&counts.entries, (struct fs_ch_entry){ thread, id, profile->counts[i],
									     repeats + 1, *repeats }));
		if (fs_ch_known_get(shard, FS_CH_STACK, id) < fs_ch_epoch(parcel->time))
			FS_NEED(fs_array_push(&parcel->stacks,
					      (struct fs_ch_needed_stack){ id, stack->definition }));
	}
	for (size_t i = 0; i < profile->n_deepest; i++) {
		const Fs__StackUse *use = profile->deepest[i];
		FS_NEED(fs_array_push(&counts.depths,
				      (struct fs_ch_depth){ fs_hash_short(&stacks[use->stack].hash),
							    use->used_bytes, use->size_bytes }));
	}
	return fs_ch_parcel_add(parcel, &counts);
}

static struct fs_error *add_throws(struct fs_ch_parcel *parcel, const struct fs_placed_throws *placed)
{
	const struct fs_delivered_throws *throws = &placed->throws;
	const uint64_t time = (uint64_t)parcel->time;
	FS_AUTO(ch_counts)
	struct fs_ch_counts counts = { .kind = FS_CH_THROWS,
				       .source = placed->source,
				       .lost = throws->uncounted,
				       .unsampled = (int64_t)throws->late_processes };
	for (size_t i = 0; i < throws->thrown_count; i++) {
		const struct fs_delivered_throw *thrown = &throws->thrown[i];
		FS_NEED(fs_array_push(&parcel->sites, thrown));
		if (thrown->count)
			FS_NEED(fs_array_push(&counts.entries,
					      (struct fs_ch_entry){ thrown->exception->type,
								    fs_hash_short(&thrown->stack.hash),
								    thrown->count, &time, 1 }));
	}
	return counts.entries.count || counts.lost || counts.unsampled ? fs_ch_parcel_add(parcel, &counts)
								       : NULL;
}

struct fs_error *fs_ch_parcel_fill(struct fs_ch_parcel *parcel, const struct fs_ch_shard *shard,
				   const struct fs_placed_batch *placed)
{
	const Fs__Batch *batch = placed->batch;
	struct fs_hash both[2] = { fs_hash_bytes(batch->run.data, batch->run.len) };
	memcpy(&both[1], &batch->sequence, sizeof batch->sequence);
	struct fs_hash identity = fs_hash_bytes(both, sizeof both);
	*parcel = (struct fs_ch_parcel){ .time = placed->time, .identity = fs_hash_short(&identity) };
	for (size_t i = 0; i < batch->n_profiles; i++)
		FS_TRY(add_profile(parcel, shard, placed->stacks, &placed->profiles[i]));
	for (size_t i = 0; i < batch->n_throws; i++)
		FS_TRY(add_throws(parcel, &placed->throws[i]));
	return NULL;
}
