/* Which of a batch's stacks its shard has. */
#include "aggregator/store/cluster/clickhouse/internal.h"

#define PATIENCE (10 * FS_SECOND)
#define PACE (50 * FS_MILLISECOND)

/*
 * A row that has just been written may yet miss its quorum, and be discarded. It gives no epoch, so whoever
 * relies on it writes it again.
 */
static const char sql[] = "SELECT id, toUInt64(max(epoch * (written < now() - 60))) FROM definitions"
			  " PREWHERE kind = 0 AND id IN wanted GROUP BY id";

struct lookup {
	struct fs_ch_errand errand;
	const struct fs_delivery *delivery;
	bool *known;
};

static uint64_t id_of(const struct lookup *lookup, size_t stack)
{
	return fs_hash_short(&lookup->delivery->stacks[stack].hash);
}

/* Without a limit, it does not matter whether one that comes with its definition is new. */
static bool needs_asking(const struct lookup *lookup, size_t stack)
{
	return !lookup->known[stack] &&
	       (lookup->delivery->limits.stacks || !lookup->delivery->stacks[stack].definition);
}

static struct fs_error *look_up(void *context, struct fs_ch_errand *first)
{
	struct fs_ch_shard *shard = context;
	FS_AUTO(array) fs_ch_numbers wanted = { 0 };
	for (struct lookup *lookup = (void *)first; lookup; lookup = (void *)lookup->errand.next)
		for (size_t i = 0; i < lookup->delivery->batch->n_stacks; i++)
			FS_NEED(!needs_asking(lookup, i) || fs_array_push(&wanted, id_of(lookup, i)));
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	struct fs_error *error = fs_ch_ask(&shard->clickhouse->servers, shard->number,
					   (struct fs_ch_request){ .sql = sql,
								   .lists = { { "wanted", &wanted } },
								   .deadline = fs_clock_boot() + PATIENCE,
								   .answer = &answer });
	if (error && error->code == FS_TIMEOUT)
		error->code = FS_UNAVAILABLE;
	FS_TRY(error);

	FS_AUTO(map) struct fs_map found = { 0 };
	struct fs_reader rows = fs_ch_read(&answer);
	while (fs_reader_left(&rows)) {
		uint64_t id = fs_reader_u64(&rows), epoch = fs_reader_u64(&rows);
		FS_TRY(fs_ch_check_read(&rows));
		FS_NEED(fs_map_put(&found, &id, sizeof id, 0, NULL));
		fs_ch_known_set(shard, FS_CH_STACK, id, (uint32_t)epoch);
	}
	for (struct lookup *lookup = (void *)first; lookup; lookup = (void *)lookup->errand.next)
		for (size_t i = 0; i < lookup->delivery->batch->n_stacks; i++)
			lookup->known[i] |=
				fs_map_get(&found, &(uint64_t){ id_of(lookup, i) }, sizeof(uint64_t)) != NULL;
	return NULL;
}

struct fs_error *fs_clickhouse_find_stacks(struct fs_clickhouse *clickhouse,
					   const struct fs_delivery *delivery, bool *known)
{
	struct fs_ch_shard *shard = fs_ch_shard_of(clickhouse, delivery->batch->host->name);
	struct lookup lookup = { .delivery = delivery, .known = known };
	FS_TRY(fs_ch_require_quorum(&clickhouse->servers, shard->number));
	for (size_t i = 0; i < delivery->batch->n_stacks; i++) {
		known[i] =
			fs_ch_known_get(shard, FS_CH_STACK, id_of(&lookup, i)) >= fs_ch_epoch(delivery->time);
		lookup.errand.size += needs_asking(&lookup, i) ? sizeof(uint64_t) : 0;
	}
	return lookup.errand.size ? fs_ch_gather(&shard->lookups, PACE, look_up, shard, &lookup.errand)
				  : NULL;
}
