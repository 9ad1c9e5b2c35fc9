/* What the files of this folder share. schema.c describes the tables. */
#pragma once

#include <inttypes.h>

#include "aggregator/store/cluster/clickhouse/clickhouse.h"
#include "aggregator/store/cluster/clickhouse/gather.h"
#include "aggregator/store/cluster/clickhouse/progress.h"
#include "aggregator/store/cluster/clickhouse/servers.h"
#include "common/base/map.h"

enum {
	FS_CH_TABLE_COUNT = 9
};

/* How many of its deepest stacks a source keeps for each 5 minutes. */
#define FS_CH_DEPTHS_KEPT 8

/* The `kind` of a row of counts. Stored: never renumber. */
enum fs_ch_kind {
	FS_CH_SAMPLES = 0,
	FS_CH_THROWS = 1,
};

/*
 * A definition serves the batches of its epoch and of all before. One that is still in use is written again
 * in each epoch, so that retention can drop whole epochs.
 */
#define FS_CH_EPOCH_LENGTH (7 * FS_DAY)
#define FS_CH_EPOCH_FOR_EVER UINT32_MAX

static inline uint32_t fs_ch_epoch(int64_t time)
{
	return (uint32_t)(FS_MAX(time, 0) / FS_CH_EPOCH_LENGTH + 1);
}

static inline int64_t fs_ch_partition_length(int64_t tier)
{
	return (tier * tier + 1) * FS_DAY;
}

struct fs_ch_shard {
	struct fs_clickhouse *clickhouse;
	size_t number;
	struct fs_ch_lane lookups, inserts;
};

/* A roll-up under way. Whoever leads next begins it anew, which is harmless. */
struct fs_ch_job {
	size_t layer, tier; /* the tier is 0 if there is none */
	int64_t from, to;
	size_t shard;
	fs_ch_numbers pages; /* the first source of each statement that the shard has yet to run; reversed */
};

struct fs_clickhouse {
	const struct fs_marks *marks;
	struct fs_ch_servers servers;
	struct fs_ch_shard shards[FS_CH_SHARDS_MAX];
	size_t shard_count;
	bool replicates;
	struct fs_ch_known *known, *numbers;

	pthread_mutex_t upkeep_mutex; /* for the rest */
	struct fs_ch_job job;
	int64_t found_idle[FS_CH_LAST_LAYER]; /* up to when a layer had nothing to close */
};

/* The same for all runs of a host, and whoever asks. */
struct fs_ch_shard *fs_ch_shard_of(struct fs_clickhouse *clickhouse, const char *host);

/* The earliest `time` in `table` of all shards that meets the condition; FS_NEVER if none does. */
FS_MUST_CHECK FS_PRINTF(4, 5) struct fs_error *fs_ch_find_first(struct fs_clickhouse *clickhouse,
								const char *table, int64_t *ret,
								const char *condition, ...);

static inline const char *fs_ch_table_of(size_t tier)
{
	return tier == FS_TIER_BATCHES ? "batches" : "sums";
}

/* known.c: the last epoch in which a shard surely has a definition; 0 if that is not known. Thread-safe. */

enum fs_ch_definition {
	FS_CH_STACK = 0, /* stored: never renumber */
	FS_CH_FRAME = 1,
};

struct fs_ch_known *fs_ch_known_new(void);
void fs_ch_known_free(struct fs_ch_known *known);
uint32_t fs_ch_known_get(const struct fs_ch_shard *shard, enum fs_ch_definition kind, uint64_t id);
void fs_ch_known_set(const struct fs_ch_shard *shard, enum fs_ch_definition kind, uint64_t id,
		     uint32_t epoch);

/* As struct fs_definitions wants them. One that the cache has lost gets a new number, and none comes twice.
 */
FS_MUST_CHECK struct fs_error *fs_ch_number(struct fs_clickhouse *clickhouse, enum fs_ch_definition kind,
					    uint64_t id, uint32_t *ret, bool *ret_is_new);

/* definitions.c */

/* Set the first four fields, and zero the rest. */
struct fs_ch_library {
	struct fs_clickhouse *clickhouse;
	size_t shard;
	struct fs_filter range; /* of which the start and the deadline count */
	struct fs_arena *arena;
	struct fs_arena *stack_arena; /* if it is set, `arena` has only the frames */
	struct fs_map frames;
};

void fs_cleanup_ch_library(struct fs_ch_library *library);
/* Sets one of `ret` for each of `ids`. FS_GONE: one is missing. */
FS_MUST_CHECK struct fs_error *fs_ch_load_stacks(struct fs_ch_library *library, const fs_ch_numbers *ids,
						 struct fs_stack *ret);
/* For those that counts refer to, and that must be there. */
FS_MUST_CHECK struct fs_error *fs_ch_load_sampled_stacks(struct fs_ch_library *library,
							 const fs_ch_numbers *ids, struct fs_stack *ret);

/* The rows for `definitions` of one block. Set the first two fields, and zero the rest. */
struct fs_ch_definitions {
	struct fs_ch_shard *shard;
	uint32_t epoch;
	struct fs_buffer rows;
	struct fs_map written;
};

void fs_cleanup_ch_definitions(struct fs_ch_definitions *definitions);
FS_MUST_CHECK struct fs_error *fs_ch_define(struct fs_ch_definitions *definitions, uint64_t id,
					    const struct fs_stack *stack);
/* Also writes each of `copies` anew, from the shard's own row of it. */
FS_MUST_CHECK struct fs_error *fs_ch_store_definitions(struct fs_ch_definitions *definitions,
						       const fs_ch_numbers *copies);

/* sites.c */

uint64_t fs_ch_type_id(const char *type);
/* `order` decides which row of a site has the last word. Its frames must be sealed. */
FS_MUST_CHECK struct fs_error *fs_ch_put_site(struct fs_buffer *rows, const struct fs_throw_site *site,
					      uint64_t stack_id, uint32_t epoch, int64_t order);
FS_MUST_CHECK struct fs_error *fs_ch_store_sites(struct fs_ch_shard *shard, const struct fs_buffer *rows);
typedef struct fs_error *fs_ch_site_visitor(void *context, uint64_t stack_id,
					    const struct fs_throw_site *site);
/* Those of `types`, or all if it is NULL. Without an arena, a site lasts only for the visit. */
FS_MUST_CHECK struct fs_error *fs_ch_read_sites(struct fs_clickhouse *clickhouse, const fs_ch_numbers *types,
						int64_t deadline, struct fs_arena *arena,
						fs_ch_site_visitor *visit, void *context);

/* reading.c */

/* What a query needs before it reads counts. Zeroed, it is empty. */
struct fs_ch_reading {
	struct fs_ch_progress progress;
	struct fs_ch_plan plan;
	int64_t thinned_until[FS_CH_TIERS]; /* before which the range has nothing finer than that tier */
};

void fs_cleanup_ch_reading(struct fs_ch_reading *reading);
/* Plans for the range that *ret_thinning states. `slicing` may be NULL. */
FS_MUST_CHECK struct fs_error *fs_ch_start_reading(struct fs_clickhouse *clickhouse,
						   const struct fs_filter *filter,
						   const struct fs_slicing *slicing,
						   struct fs_thinning *ret_thinning,
						   struct fs_ch_reading *out);

struct fs_ch_expression {
	char text[128];
};

/* The step in which a row lies. `slicing` may be NULL. */
struct fs_ch_expression fs_ch_step(const struct fs_slicing *slicing);

/* One statement for each table, whose answers are joined. It takes a list named `sources`. */
struct fs_ch_select {
	enum fs_ch_kind kind;
	const char *columns; /* up to FROM */
	const char *join;    /* between the table and WHERE */
	const char *rest;
	const char *only_batches; /* after that */
	const char *sources;	  /* in place of that list */
};

/* Leaves `sql` empty if the range is. */
FS_MUST_CHECK struct fs_error *fs_ch_put_select(struct fs_buffer *sql, const struct fs_ch_plan *plan,
						const struct fs_ch_select *select);
/* Adds their IDs to `ids`, and a pointer to each to `by_id`. */
FS_MUST_CHECK struct fs_error *fs_ch_index_sources(const struct fs_chosen_source *sources, size_t count,
						   fs_ch_numbers *ids, struct fs_map *by_id);
/* Reads an ID. One that is not there fails the reader. */
const struct fs_chosen_source *fs_ch_get_source(struct fs_reader *rows, const struct fs_map *by_id);

/* rollups.c */

/* One short step towards closing each layer up to `until`, and rolling up all that is closed. */
FS_MUST_CHECK struct fs_error *fs_ch_roll_up(struct fs_clickhouse *clickhouse, int64_t until, bool *ret_more);
