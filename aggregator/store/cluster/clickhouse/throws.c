#include "aggregator/store/cluster/clickhouse/internal.h"
#include "common/base/meter.h"

struct site_key {
	uint64_t type, stack;
};

struct listing {
	struct fs_clickhouse *clickhouse;
	const struct fs_filter *filter;
	struct fs_throw_records *out;
	struct fs_ch_reading reading;
	fs_ch_numbers source_ids, types;
	struct fs_map sources, seen_types;
	struct fs_map sites;		/* by key: the place in `out` */
	FS_ARRAY(struct site_key) keys; /* one for each count */
	struct fs_buffer answer;
};

static void fs_cleanup_listing(struct listing *listing)
{
	fs_cleanup_ch_reading(&listing->reading);
	fs_array_fini(&listing->source_ids);
	fs_array_fini(&listing->types);
	fs_map_fini(&listing->sources);
	fs_map_fini(&listing->seen_types);
	fs_map_fini(&listing->sites);
	fs_array_fini(&listing->keys);
	fs_buffer_fini(&listing->answer);
}

static struct fs_error *ask(struct listing *listing, const char *head, const struct fs_ch_select *select,
			    const char *tail)
{
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	fs_buffer_puts(&sql, head);
	FS_TRY(fs_ch_put_select(&sql, &listing->reading.plan, select));
	fs_buffer_puts(&sql, tail);
	FS_TRY(fs_buffer_check(&sql));
	return fs_ch_ask(&listing->clickhouse->servers, FS_CH_ALL_SHARDS,
			 (struct fs_ch_request){ .sql = fs_buffer_text(&sql),
						 .lists = { { "sources", &listing->source_ids } },
						 .deadline = listing->filter->deadline,
						 .answer = &listing->answer });
}

/* A time is told no more finely than the answer's other parts are. */
static int64_t blur(const struct listing *listing, int64_t time)
{
	size_t tier = FS_TIER_DAYS;
	while (tier && time >= listing->reading.thinned_until[tier])
		tier--;
	return fs_ch_floor(time, fs_ch_spans[tier]);
}

/* Each stack of a row of throws has one peak, its last time, and a sum has both in the order of IDs. */
static struct fs_error *read_counts(struct listing *listing)
{
	FS_TRY(ask(listing, "SELECT source, name, stack, sum(total), max(latest) FROM (",
		   &(struct fs_ch_select){
			   .kind = FS_CH_THROWS,
			   .columns = "source, name, stack, sum(thrown) AS total, max(peak) AS latest",
			   .join = "ARRAY JOIN stacks AS stack, counts AS thrown, peaks AS peak",
			   .rest = "GROUP BY source, name, stack" },
		   ") GROUP BY source, name, stack ORDER BY source, name, stack"));
	struct fs_reader rows = fs_ch_read(&listing->answer);
	while (fs_reader_left(&rows)) {
		const struct fs_chosen_source *source = fs_ch_get_source(&rows, &listing->sources);
		struct fs_ch_slice name = fs_ch_get_bytes(&rows);
		struct fs_hash type = fs_hash_bytes(name.data, name.count);
		struct site_key key = { fs_hash_short(&type), fs_reader_u64(&rows) };
		uint64_t count = fs_reader_u64(&rows);
		int64_t last_time = blur(listing, (int64_t)fs_reader_u64(&rows));
		bool is_new = false;
		if (!source)
			break;
		FS_NEED(fs_meter_take_row() && fs_array_push(&listing->keys, key));
		FS_NEED(fs_array_push(
			&listing->out->counts,
			(struct fs_throw_count){ source->host, source->workload, 0, count, last_time }));
		FS_NEED(fs_map_put(&listing->seen_types, &key.type, sizeof key.type, 0, &is_new));
		FS_NEED(!is_new || fs_array_push(&listing->types, key.type));
	}
	return fs_ch_check_read(&rows);
}

static struct fs_error *read_gaps(struct listing *listing)
{
	FS_TRY(ask(
		listing, "SELECT source, sum(uncounted), sum(late) FROM (",
		&(struct fs_ch_select){ .kind = FS_CH_THROWS,
					.columns = "source, sum(lost) AS uncounted, sum(unsampled) AS late",
					.rest = "AND (lost != 0 OR unsampled != 0) GROUP BY source" },
		") GROUP BY source ORDER BY source"));
	struct fs_reader rows = fs_ch_read(&listing->answer);
	while (fs_reader_left(&rows)) {
		const struct fs_chosen_source *source = fs_ch_get_source(&rows, &listing->sources);
		uint64_t uncounted = fs_reader_u64(&rows), late = fs_reader_u64(&rows);
		FS_NEED(!source || fs_array_push(&listing->out->gaps,
						 (struct fs_throw_gap){ source->workload, uncounted, late }));
	}
	return fs_ch_check_read(&rows);
}

static struct fs_error *add_site(void *context, uint64_t stack_id, const struct fs_throw_site *site)
{
	struct listing *listing = context;
	struct site_key key = { fs_ch_type_id(site->exception->type), stack_id };
	size_t *place = fs_map_put(&listing->sites, &key, sizeof key, sizeof *place, NULL);
	FS_NEED(place && fs_array_push(&listing->out->sites, *site));
	*place = listing->out->sites.count - 1;
	return NULL;
}

struct fs_error *fs_clickhouse_list_throws(struct fs_clickhouse *clickhouse, const struct fs_filter *filter,
					   const struct fs_chosen_sources *sources, struct fs_arena *arena,
					   struct fs_throw_records *out)
{
	FS_AUTO(listing) struct listing listing = { .clickhouse = clickhouse, .filter = filter, .out = out };
	FS_TRY(fs_ch_start_reading(clickhouse, filter, NULL, &out->thinning, &listing.reading));
	if (!sources->list.count || fs_ch_plan_is_empty(&listing.reading.plan))
		return NULL;
	FS_TRY(fs_ch_index_sources(sources->list.items, sources->list.count, &listing.source_ids,
				   &listing.sources));
	FS_TRY(read_counts(&listing) ?: read_gaps(&listing));
	if (listing.types.count)
		FS_TRY(fs_ch_read_sites(clickhouse, &listing.types, filter->deadline, arena, add_site,
					&listing));
	FS_TRY(fs_ch_progress_confirm(clickhouse->marks, &listing.reading.progress));
	for (size_t i = 0; i < listing.keys.count; i++) {
		const size_t *place =
			fs_map_get(&listing.sites, &listing.keys.items[i], sizeof(struct site_key));
		if (!place)
			return fs_ch_damaged("throws of an unknown site");
		out->counts.items[i].site = *place;
	}
	return NULL;
}
