/* Many batches to one block. What counts refer to is stored before they are. */
#include "aggregator/store/cluster/clickhouse/parcel.h"

/* Each block is a part for ClickHouse to merge. */
#define PACE (250 * FS_MILLISECOND)

#define EACH_UNSTORED(parcel, first)                                                                         \
	for (struct fs_ch_parcel * (parcel) = (void *)(first); (parcel);                                     \
	     (parcel) = (void *)(parcel)->errand.next)                                                       \
		if (!(parcel)->is_stored && !(parcel)->errand.error)

static struct fs_error *store_stacks(struct fs_ch_shard *shard, struct fs_ch_errand *first, uint32_t epoch)
{
	FS_AUTO(ch_definitions) struct fs_ch_definitions definitions = { .shard = shard, .epoch = epoch };
	FS_AUTO(array) fs_ch_numbers copies = { 0 };
	EACH_UNSTORED(parcel, first)
		FS_ARRAY_EACH(stack, &parcel->stacks) {
			if (fs_ch_known_get(shard, FS_CH_STACK, stack->id) >= fs_ch_epoch(parcel->time))
				continue; /* the last block had it */
			if (stack->definition)
				FS_TRY(fs_ch_define(&definitions, stack->id, stack->definition));
			else
				FS_NEED(fs_array_push(&copies, stack->id));
		}
	return fs_ch_store_definitions(&definitions, &copies);
}

struct site {
	struct {
		uint64_t type, stack, is_counted;
	} key;
	const struct fs_delivered_throw *thrown;
};

/* A site without a count is the fuller stack of another, which may have counts at any later time. */
static struct fs_error *store_sites(struct fs_ch_shard *shard, struct fs_ch_errand *first, uint32_t epoch)
{
	FS_AUTO(map) struct fs_map sites = { 0 };
	EACH_UNSTORED(parcel, first)
		FS_ARRAY_EACH(entry, &parcel->sites) {
			const struct fs_delivered_throw *thrown = *entry;
			struct site fresh = { { fs_ch_type_id(thrown->exception->type),
						fs_hash_short(&thrown->stack.hash), thrown->count != 0 },
					      thrown };
			struct site *site =
				fs_map_put(&sites, &fresh.key, sizeof fresh.key, sizeof fresh, NULL);
			FS_NEED(site);
			if (!site->thrown || *thrown->exception->message)
				*site = fresh;
		}
	FS_AUTO(buffer) struct fs_buffer rows = { 0 };
	FS_MAP_EACH(struct site, site, &sites)
		FS_TRY(fs_ch_put_site(&rows,
				      &(struct fs_throw_site){ (Fs__Exception *)site->thrown->exception,
							       *site->thrown->stack.definition },
				      site->key.stack, site->key.is_counted ? epoch : FS_CH_EPOCH_FOR_EVER,
				      fs_clock_wall()));
	return fs_ch_store_sites(shard, &rows);
}

static struct fs_error *choose_layer(const struct fs_ch_progress *progress, struct fs_ch_parcel *parcel)
{
	int64_t removed = progress->horizons[FS_TIER_DAYS];
	parcel->is_stored = parcel->time < removed;
	if (parcel->is_stored && removed > fs_clock_wall() && parcel->time > fs_clock_wall() - FS_DAY)
		return fs_error_remedy(
			fs_error_new(FS_UNAVAILABLE, "retention has run under a date in the future"),
			"in PostgreSQL, set the marks whose names start with ch.horizon to 0");
	for (parcel->layer = 0; parcel->layer < FS_CH_LAST_LAYER && !parcel->is_stored; parcel->layer++) {
		const int64_t *done = progress->done[parcel->layer];
		if (parcel->time >= done[FS_TIER_BATCHES])
			break;
		if (parcel->time >= done[FS_TIER_MINUTES])
			return fs_error_new(FS_UNAVAILABLE,
					    "the batch's time is just being rolled up in ClickHouse");
	}
	return NULL;
}

/* What to ask of the roll-ups about late batches. */
struct suspects {
	fs_ch_numbers identities, sources, slots;
	size_t coarsest;
};

static void fs_cleanup_suspects(struct suspects *suspects)
{
	fs_array_fini(&suspects->identities);
	fs_array_fini(&suspects->sources);
	fs_array_fini(&suspects->slots);
}

static struct fs_error *suspect(struct suspects *suspects, const struct fs_ch_progress *progress,
				const struct fs_ch_parcel *parcel)
{
	FS_NEED(fs_array_push(&suspects->identities, parcel->identity));
	FS_ARRAY_EACH(source, &parcel->sources)
		FS_NEED(fs_array_push(&suspects->sources, *source));
	for (size_t tier = FS_TIER_MINUTES; tier < FS_CH_TIERS; tier++) {
		FS_NEED(fs_array_push(&suspects->slots,
				      (uint64_t)fs_ch_floor(parcel->time, fs_ch_spans[tier])));
		suspects->coarsest = FS_MAX(suspects->coarsest, tier);
		if (parcel->time >= progress->horizons[tier])
			break;
	}
	return NULL;
}

static bool is_summed(const struct fs_ch_parcel *parcel, uint64_t source)
{
	FS_ARRAY_EACH(summed, &parcel->summed)
		if (*summed == source)
			return true;
	return false;
}

/*
 * An earlier attempt may have been stored and rolled up, and its own rows may be gone. A roll-up goes source
 * by source, so it may have met only some of them.
 */
static struct fs_error *skip_rolled_up(struct fs_ch_shard *shard, const struct fs_ch_progress *progress,
				       struct fs_ch_errand *first)
{
	FS_AUTO(suspects) struct suspects suspects = { 0 };
	int64_t since = FS_NEVER, last = 0;
	EACH_UNSTORED(parcel, first)
		if (parcel->layer) {
			FS_TRY(suspect(&suspects, progress, parcel));
			since = FS_MIN(since, fs_ch_floor(parcel->time, FS_DAY));
			last = FS_MAX(last, parcel->time);
		}
	if (!suspects.identities.count)
		return NULL;
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	fs_buffer_printf(&sql,
			 "SELECT DISTINCT identity, layer, source FROM sums ARRAY JOIN identities AS identity"
			 " WHERE tier <= %zu AND slot >= %" PRId64 " AND slot <= %" PRId64
			 " AND toUInt64(slot) IN slots AND source IN sources AND identity IN wanted",
			 suspects.coarsest, since, last);
	FS_TRY(fs_buffer_check(&sql));
	FS_TRY(fs_ch_ask(&shard->clickhouse->servers, shard->number,
			 (struct fs_ch_request){ .sql = fs_buffer_text(&sql),
						 .lists = { { "wanted", &suspects.identities },
							    { "sources", &suspects.sources },
							    { "slots", &suspects.slots } },
						 .answer = &answer }));
	struct fs_reader rows = fs_ch_read(&answer);
	while (fs_reader_left(&rows)) {
		uint64_t identity = fs_reader_u64(&rows), layer = fs_reader_u64(&rows),
			 source = fs_reader_u64(&rows);
		EACH_UNSTORED(parcel, first)
			if (parcel->identity == identity && layer < parcel->layer)
				FS_NEED(fs_array_push(&parcel->summed, source));
	}
	return fs_ch_check_read(&rows) ?: fs_ch_progress_confirm(shard->clickhouse->marks, progress);
}

static struct fs_error *store_counts(struct fs_ch_shard *shard, struct fs_ch_errand *first)
{
	FS_AUTO(buffer) struct fs_buffer rows = { 0 };
	EACH_UNSTORED(parcel, first)
		for (size_t i = 0, start = 0; i < parcel->ends.count; start = parcel->ends.items[i++]) {
			if (is_summed(parcel, parcel->sources.items[i]))
				continue;
			fs_ch_put_number(&rows, parcel->layer);
			fs_buffer_append(&rows, parcel->rows.data + start, parcel->ends.items[i] - start);
		}
	FS_TRY(fs_buffer_check(&rows));
	return rows.size ? fs_ch_insert(&shard->clickhouse->servers, shard->number,
					(struct fs_ch_request){ .sql = "INSERT INTO batches FORMAT RowBinary",
								.rows = &rows })
			 : NULL;
}

/* A layer that is still open afterwards will roll the rows up. One that has closed may have missed them. */
static struct fs_error *attempt(struct fs_ch_shard *shard, struct fs_ch_errand *first,
				struct fs_ch_progress *progress, bool *ret_again)
{
	EACH_UNSTORED(parcel, first)
		parcel->errand.error = choose_layer(progress, parcel);
	FS_TRY(skip_rolled_up(shard, progress, first) ?: store_counts(shard, first));
	FS_TRY(fs_ch_progress_read(shard->clickhouse->marks, progress));
	*ret_again = false;
	EACH_UNSTORED(parcel, first) {
		parcel->is_stored = parcel->layer == FS_CH_LAST_LAYER ||
				    parcel->time >= progress->done[parcel->layer][FS_TIER_BATCHES];
		*ret_again |= !parcel->is_stored;
	}
	return NULL;
}

struct fs_error *fs_ch_store_block(void *context, struct fs_ch_errand *first)
{
	struct fs_ch_shard *shard = context;
	struct fs_ch_progress progress;
	FS_TRY(fs_ch_progress_read(shard->clickhouse->marks, &progress));
	uint32_t epoch = 0;
	EACH_UNSTORED(parcel, first) {
		parcel->errand.error = choose_layer(&progress, parcel);
		epoch = FS_MAX(epoch, fs_ch_epoch(parcel->time));
	}
	FS_TRY(store_stacks(shard, first, epoch) ?: store_sites(shard, first, epoch));
	EACH_UNSTORED(parcel, first)
		parcel->is_stored = !parcel->ends.count;
	for (bool again = true; again;)
		FS_TRY(attempt(shard, first, &progress, &again));
	return NULL;
}

struct fs_error *fs_clickhouse_put(struct fs_clickhouse *clickhouse, const struct fs_placed_batch *placed)
{
	struct fs_ch_shard *shard = fs_ch_shard_of(clickhouse, placed->batch->host->name);
	FS_AUTO(ch_parcel) struct fs_ch_parcel parcel = { 0 };
	FS_TRY(fs_ch_require_quorum(&clickhouse->servers, shard->number));
	FS_TRY(fs_ch_parcel_fill(&parcel, shard, placed));
	return fs_ch_gather(&shard->inserts, PACE, fs_ch_store_block, shard, &parcel.errand);
}
