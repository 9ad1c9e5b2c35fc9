/* Opening, and the tables. Each has a Distributed one over it, named all_NAME, which queries read. */
#include <curl/curl.h>

#include "aggregator/store/cluster/clickhouse/internal.h"
#include "common/base/random.h"

enum {
	VERSION = 1,
	DATABASE_NAME_MAX = 100
};

#define MARK_VERSION "ch.version"
#define MARK_SHARDS "ch.shards"
#define MARK_IDENTITY "ch.identity"

/*
 * The counts of one source under one `name`: a thread's, or the type of an exception. A row of `batches` is
 * of one batch, and one of `sums` of a span. `slot` is its time, down to 5 minutes. `piece` tells apart what
 * is alike in all else. Of two rows of sums, the one that has the higher `weight` was made from more batches.
 *
 * `stacks` and `counts` go together. The next two hold highest values: under a stack's ID plus N, how often
 * its fold N was repeated, or when it last threw. The row without a name also has what concerns no thread:
 * the identities of its batches, the deepest stacks, and in `lost` and `unsampled`, for throws, the uncounted
 * ones and the late processes.
 */
#define COUNTS                                                                                               \
	"layer Int64, tier Int64, kind Int64, slot Int64, source UInt64, time Int64, piece UInt64,"          \
	" period UInt64, sampler String, name String, weight UInt64, entries UInt64,"                        \
	" first_time Int64, last_time Int64, lost UInt64, unsampled Int64, identities Array(UInt64),"        \
	" stacks Array(UInt64), counts Array(UInt64), peak_keys Array(UInt64), peaks Array(UInt64),"         \
	" deep_stacks Array(UInt64), deep_used Array(UInt64), deep_sizes Array(UInt64)"
/* As fs_ch_partition_length. */
#define BY_DAYS "PARTITION BY (layer, tier, intDiv(slot, (tier * tier + 1) * 86400000000000))"

/* Rows with one key are one row: the one with the highest `version`. FINAL sees to that before merges do. */
static const struct table {
	const char *name, *columns, *version, *layout;
} tables[] = {
	{ "batches", COUNTS, "layer",
	  BY_DAYS " ORDER BY (kind, slot, source, time, piece, name) SETTINGS index_granularity = 128" },
	{ "sums", COUNTS, "weight",
	  BY_DAYS " ORDER BY (layer, tier, kind, slot, source, period, sampler, name, piece)"
		  " SETTINGS index_granularity = 32" },
	/* A Frame; or a Stack whose frames are those of `frames`. An ID is 64 bits of the content's hash. */
	{ "definitions",
	  "epoch UInt64, kind UInt64, id UInt64, frames Array(UInt64), message String,"
	  " written DateTime DEFAULT now()",
	  "epoch", "PARTITION BY epoch ORDER BY (kind, id) SETTINGS index_granularity = 256" },
	/* A Throws with one Thrown. */
	{ "sites", "epoch UInt64, type UInt64, stack UInt64, precedence UInt64, message String", "precedence",
	  "PARTITION BY epoch ORDER BY (type, stack) SETTINGS index_granularity = 64" },
};

_Static_assert(2 * FS_COUNT(tables) + 1 == FS_CH_TABLE_COUNT, "a server that has fewer is not used");

static struct fs_error *check_settings(const struct fs_clickhouse_settings *settings)
{
	const char *name = settings->database;
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
	if (!length || name[length] || length > DATABASE_NAME_MAX)
		return fs_error_remedy(fs_error_new(FS_USAGE, "--clickhouse-database cannot be '%s'", name),
				       "use up to 100 letters, digits and underscores");
	return settings->urls.count
		       ? NULL
		       : fs_error_remedy(fs_error_new(FS_USAGE, "no server of ClickHouse is named"),
					 "give a --clickhouse for each");
}

void fs_clickhouse_close(struct fs_clickhouse *clickhouse)
{
	if (!clickhouse)
		return;
	fs_ch_servers_fini(&clickhouse->servers);
	fs_ch_known_free(clickhouse->known);
	fs_ch_known_free(clickhouse->numbers);
	fs_array_fini(&clickhouse->job.pages);
	free(clickhouse);
	curl_global_cleanup();
}

struct fs_error *fs_clickhouse_open(const struct fs_clickhouse_settings *settings,
				    const struct fs_marks *marks, struct fs_clickhouse **ret)
{
	FS_TRY(check_settings(settings));
	FS_NEED(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
	FS_AUTO(clickhouse) struct fs_clickhouse *clickhouse = calloc(1, sizeof *clickhouse);
	FS_NEED(clickhouse && (clickhouse->known = fs_ch_known_new()) &&
		(clickhouse->numbers = fs_ch_known_new()));
	clickhouse->marks = marks;
	pthread_mutex_init(&clickhouse->upkeep_mutex, NULL);
	for (size_t i = 0; i < FS_CH_SHARDS_MAX; i++) {
		struct fs_ch_shard *shard = &clickhouse->shards[i];
		*shard = (struct fs_ch_shard){ .clickhouse = clickhouse, .number = i };
		fs_ch_lane_init(&shard->lookups);
		fs_ch_lane_init(&shard->inserts);
	}
	FS_TRY(fs_ch_servers_init(&clickhouse->servers, settings, FS_CH_TABLE_COUNT));
	*ret = fs_take(clickhouse);
	return NULL;
}

static struct fs_error *run(const struct fs_ch_server *server, struct fs_buffer *sql)
{
	FS_TRY(fs_buffer_check(sql));
	FS_TRY(fs_ch_http_send(server->http, &(struct fs_ch_request){ .sql = fs_buffer_text(sql),
								      .needs_no_database = true }));
	fs_buffer_truncate(sql, 0);
	return NULL;
}

/* The database's name needs no quoting but for that of a keyword: see check_settings. */
static struct fs_error *create_tables(const struct fs_clickhouse_settings *settings,
				      const struct fs_ch_server *server, bool replicates, int64_t identity)
{
	const char *database = settings->database;
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	fs_buffer_printf(&sql, "CREATE DATABASE IF NOT EXISTS `%s`", database);
	FS_TRY(run(server, &sql));
	for (const struct table *table = tables; table < tables + FS_COUNT(tables); table++) {
		fs_buffer_printf(&sql, "CREATE TABLE IF NOT EXISTS `%s`.%s (%s) ENGINE = ", database,
				 table->name, table->columns);
		if (replicates)
			fs_buffer_printf(&sql,
					 "ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/%s/%s', "
					 "'{replica}', ",
					 database, table->name);
		else
			fs_buffer_puts(&sql, "ReplacingMergeTree(");
		fs_buffer_printf(&sql, "%s) %s", table->version, table->layout);
		FS_TRY(run(server, &sql));
		fs_buffer_printf(&sql, "CREATE TABLE IF NOT EXISTS `%s`.all_%s (%s) ENGINE = Distributed(",
				 database, table->name, table->columns);
		fs_ch_quote(&sql, settings->cluster);
		fs_buffer_printf(&sql, ", '%s', '%s')", database, table->name);
		FS_TRY(run(server, &sql));
	}
	fs_buffer_printf(&sql,
			 "CREATE TABLE IF NOT EXISTS `%s`." FS_CH_OWNER_TABLE "%" PRId64
			 " (nothing UInt8) ENGINE = Null",
			 database, identity);
	return run(server, &sql);
}

static struct fs_error *check_server(struct fs_clickhouse *clickhouse, const struct fs_ch_server *server,
				     const struct fs_ch_report *report, int64_t identity)
{
	const struct fs_clickhouse_settings *settings = clickhouse->servers.settings;
	/* Its rows would pass for those of other hosts. */
	if (report->owner && report->owner != identity)
		return fs_error_remedy(fs_error_new(FS_DENIED,
						    "the database '%s' of ClickHouse at %s goes with another "
						    "database of PostgreSQL",
						    settings->database, server->url),
				       "give each cluster a --clickhouse-database of its own");
	if (!report->shard_count)
		return fs_error_remedy(fs_error_new(FS_UNAVAILABLE, "ClickHouse at %s knows no cluster '%s'",
						    server->url, settings->cluster),
				       "set --clickhouse-cluster to a name in its remote_servers");
	if (report->replicas > 1 && !report->replicates)
		return fs_error_remedy(
			fs_error_new(FS_UNAVAILABLE, "ClickHouse at %s cannot replicate", server->url),
			"give it ZooKeeper, and the macros 'shard' and 'replica'");
	if (clickhouse->shard_count && clickhouse->shard_count != report->shard_count)
		return fs_error_remedy(
			fs_error_new(FS_UNAVAILABLE,
				     "ClickHouse at %s counts %zu shards, and another server %zu",
				     server->url, report->shard_count, clickhouse->shard_count),
			"give all the same remote_servers");
	clickhouse->shard_count = report->shard_count;
	clickhouse->replicates |= report->replicates;
	return NULL;
}

/* A server that did not answer is left without a shard. */
static struct fs_error *interview_all(struct fs_clickhouse *clickhouse, bool needs_all, int64_t identity,
				      struct fs_ch_report *reports)
{
	const struct fs_ch_servers *servers = &clickhouse->servers;
	clickhouse->shard_count = 0;
	for (size_t i = 0; i < servers->count; i++) {
		FS_AUTO(error)
		struct fs_error *error = fs_ch_interview(servers, &servers->list[i], &reports[i]);
		if (!error)
			FS_TRY(check_server(clickhouse, &servers->list[i], &reports[i], identity));
		else if (needs_all || (i + 1 == servers->count && !clickhouse->shard_count))
			return fs_take(error);
		else
			reports[i] = (struct fs_ch_report){ .shard = FS_CH_ALL_SHARDS };
	}
	return NULL;
}

/* A shard that was in use gets tables only beside a replica that has its rows, or it would answer with none.
 */
static struct fs_error *furnish_all(struct fs_clickhouse *clickhouse, bool is_new, int64_t identity,
				    const struct fs_ch_report *reports)
{
	const struct fs_ch_servers *servers = &clickhouse->servers;
	for (size_t i = 0; i < servers->count; i++) {
		if (reports[i].tables >= FS_CH_TABLE_COUNT || reports[i].shard == FS_CH_ALL_SHARDS)
			continue;
		bool may_create = is_new;
		for (size_t j = 0; j < servers->count; j++)
			may_create |= reports[j].shard == reports[i].shard && reports[j].owner;
		if (!may_create)
			return fs_error_remedy(fs_error_new(FS_UNAVAILABLE,
							    "no replica of shard %zu of ClickHouse has this "
							    "cluster's data in '%s'",
							    reports[i].shard + 1,
							    servers->settings->database),
					       "check --clickhouse-database; if the data is lost, see "
					       "'Backups' in docs/cluster.md");
		FS_TRY(create_tables(servers->settings, &servers->list[i], reports[i].replicates, identity));
	}
	return NULL;
}

struct fs_error *fs_clickhouse_migrate(struct fs_clickhouse *clickhouse)
{
	const struct fs_marks *marks = clickhouse->marks;
	struct fs_ch_servers *servers = &clickhouse->servers;
	static const char *const names[] = { MARK_VERSION, MARK_SHARDS, MARK_IDENTITY };
	int64_t stored[FS_COUNT(names)];
	FS_TRY(marks->get(marks->context, names, FS_COUNT(names), stored));
	int64_t version = stored[0], shard_count = stored[1], identity = stored[2];
	if (version > VERSION)
		return fs_error_remedy(fs_error_new(FS_UNSUPPORTED,
						    "ClickHouse has schema version %" PRId64
						    ", and this aggregator reads up to %d",
						    version, VERSION),
				       "upgrade the aggregator; the data was not touched");
	if (!identity) {
		fs_random_bytes(&identity, sizeof identity);
		identity = (identity & INT64_MAX) | 1;
		FS_TRY(marks->set(marks->context, MARK_IDENTITY, identity));
	}
	FS_AUTO(free) struct fs_ch_report *reports = calloc(servers->count, sizeof *reports);
	FS_NEED(reports);
	FS_TRY(interview_all(clickhouse, version < VERSION, identity, reports));
	if ((int64_t)clickhouse->shard_count < shard_count)
		return fs_error_remedy(fs_error_new(FS_UNAVAILABLE,
						    "ClickHouse has %zu shards, but the data is on %" PRId64,
						    clickhouse->shard_count, shard_count),
				       "put the missing ones back into remote_servers");
	/* A batch that is sent again, or an aggregator that runs on, would choose among the old number. */
	if (shard_count && (int64_t)clickhouse->shard_count > shard_count)
		return fs_error_remedy(
			fs_error_new(FS_UNAVAILABLE,
				     "ClickHouse has %zu shards, but the store was made with %" PRId64,
				     clickhouse->shard_count, shard_count),
			"take the new ones out of remote_servers; a store keeps its number of shards");
	FS_TRY(furnish_all(clickhouse, version < VERSION, identity, reports));
	if (!shard_count)
		FS_TRY(marks->set(marks->context, MARK_SHARDS, (int64_t)clickhouse->shard_count));
	fs_ch_probe(servers);
	return version < VERSION ? marks->set(marks->context, MARK_VERSION, VERSION) : NULL;
}

struct fs_error *fs_clickhouse_check(struct fs_clickhouse *clickhouse)
{
	fs_ch_probe(&clickhouse->servers);
	for (size_t shard = 0; shard < clickhouse->shard_count; shard++)
		FS_TRY(fs_ch_require_quorum(&clickhouse->servers, shard));
	return NULL;
}

struct fs_ch_shard *fs_ch_shard_of(struct fs_clickhouse *clickhouse, const char *host)
{
	struct fs_hash hash = fs_hash_bytes(host, strlen(host));
	return &clickhouse->shards[fs_hash_short(&hash) % clickhouse->shard_count];
}
