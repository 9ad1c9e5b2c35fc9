/*
 * The quorum is every replica of a shard, so that any one of them has all that was acknowledged. A majority
 * would need select_sequential_consistency, which in 18.16 fails every query once a partition is dropped.
 */
#include "aggregator/store/cluster/clickhouse/servers.h"

#include <stdio.h>
#include <time.h>

#define PROBE_PATIENCE (5 * FS_SECOND)
#define INSERT_PATIENCE (15 * FS_SECOND)
#define WELL_FOR (10 * FS_SECOND)
#define ILL_FOR FS_SECOND
/* A query gives up so long before its caller does, who then hears why. */
#define TIME_TO_TELL FS_SECOND

/* A row can hold thousands of stacks, so blocks have few rows. */
#define SMALL_BLOCKS "&max_block_size=512"
#define WHOLE_ANSWERS                                                                                        \
	SMALL_BLOCKS "&skip_unavailable_shards=0&fallback_to_stale_replicas_for_distributed_queries=0"

enum {
	UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE = 286,
	/*
	 * ClickHouse's own measure of a replica's delay also counts a block that was never acknowledged,
	 * because its writer has died. So it is held to the short one only while a replica is known to lack
	 * more.
	 */
	LONG_DELAY = 120,
	SHORT_DELAY = 2,
};

struct fs_error *fs_ch_servers_init(struct fs_ch_servers *servers,
				    const struct fs_clickhouse_settings *settings, size_t tables)
{
	*servers = (struct fs_ch_servers){ .settings = settings,
					   .tables = tables,
					   .mutex = PTHREAD_MUTEX_INITIALIZER,
					   .probe_mutex = PTHREAD_MUTEX_INITIALIZER };
	FS_NEED(servers->list = calloc(settings->urls.count, sizeof *servers->list));
	for (; servers->count < settings->urls.count; servers->count++) {
		struct fs_ch_server *server = &servers->list[servers->count];
		server->url = settings->urls.items[servers->count];
		server->report.shard = FS_CH_ALL_SHARDS;
		snprintf(server->trouble, sizeof server->trouble, "%s has not been asked yet", server->url);
		FS_TRY(fs_ch_http_open(settings, server->url, &server->http));
	}
	return NULL;
}

void fs_ch_servers_fini(struct fs_ch_servers *servers)
{
	for (size_t i = 0; i < servers->count; i++)
		fs_ch_http_close(servers->list[i].http);
	free(servers->list);
}

enum fact {
	REPLICA, /* its shard's number twice, plus one if that is this server's */
	MACROS,
	TABLES,
	OWNER,
	DELAY,
	READ_ONLY,
	AWAITED, /* the quorum of a block that it has yet to fetch */
};

static void put_question(struct fs_buffer *sql, enum fact fact, const char *value, const char *rest,
			 const char *name)
{
	fs_buffer_printf(sql, "%sSELECT toUInt64(%d), toUInt64(%s) FROM system.%s",
			 sql->size ? " UNION ALL " : "", fact, value, rest);
	if (name)
		fs_ch_quote(sql, name);
}

static struct fs_error *read_report(const struct fs_buffer *answer, struct fs_ch_report *ret)
{
	size_t replicas[FS_CH_SHARDS_MAX] = { 0 }, lowest_quorum = SIZE_MAX;
	*ret = (struct fs_ch_report){ .shard = FS_CH_ALL_SHARDS };
	struct fs_reader rows = fs_ch_read(answer);
	while (fs_reader_left(&rows)) {
		uint64_t fact = fs_reader_u64(&rows), value = fs_reader_u64(&rows), shard = value / 2 - 1;
		if (fact == REPLICA && shard >= FS_CH_SHARDS_MAX)
			return fs_error_new(FS_UNSUPPORTED, "ClickHouse has more than %d shards",
					    FS_CH_SHARDS_MAX);
		if (fact == REPLICA) {
			replicas[shard]++;
			ret->shard = value % 2 ? shard : ret->shard;
			ret->shard_count = FS_MAX(ret->shard_count, shard + 1);
		}
		ret->replicates |= fact == MACROS && value == 2;
		ret->tables += fact == TABLES ? value : 0;
		ret->owner = fact == OWNER ? (int64_t)value : ret->owner;
		ret->delay = FS_MAX(ret->delay, fact == DELAY ? value : 0);
		ret->is_read_only |= fact == READ_ONLY && value;
		lowest_quorum = FS_MIN(lowest_quorum, fact == AWAITED ? FS_MAX(value, 1) : SIZE_MAX);
	}
	ret->replicas = ret->shard == FS_CH_ALL_SHARDS ? 0 : replicas[ret->shard];
	ret->is_stale = lowest_quorum < ret->replicas || ret->delay >= LONG_DELAY;
	return fs_ch_check_read(&rows);
}

struct fs_error *fs_ch_interview(const struct fs_ch_servers *servers, const struct fs_ch_server *server,
				 struct fs_ch_report *ret)
{
	const struct fs_clickhouse_settings *settings = servers->settings;
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	put_question(&sql, REPLICA, "2 * shard_num + is_local",
		     "clusters WHERE cluster = ", settings->cluster);
	put_question(&sql, MACROS, "count()", "macros WHERE macro IN ('shard', 'replica')", NULL);
	put_question(&sql, TABLES, "count()", "tables WHERE database = ", settings->database);
	put_question(&sql, OWNER, "toUInt64OrZero(replaceOne(name, '" FS_CH_OWNER_TABLE "', ''))",
		     "tables WHERE position(name, '" FS_CH_OWNER_TABLE "') = 1 AND database = ",
		     settings->database);
	put_question(&sql, DELAY, "absolute_delay", "replicas WHERE database = ", settings->database);
	put_question(&sql, READ_ONLY, "is_readonly", "replicas WHERE database = ", settings->database);
	put_question(&sql, AWAITED, "required_quorum",
		     "replication_queue WHERE type = 'GET_PART' AND source_replica != replica_name AND "
		     "database = ",
		     settings->database);
	FS_TRY(fs_buffer_check(&sql));
	struct fs_error *error = fs_ch_http_send(
		server->http, &(struct fs_ch_request){ .sql = fs_buffer_text(&sql),
						       .settings = "&max_threads=1",
						       .needs_no_database = true,
						       .deadline = fs_clock_boot() + PROBE_PATIENCE,
						       .answer = &answer });
	if (error && error->code == FS_TIMEOUT)
		error->code = FS_UNAVAILABLE;
	return error ?: read_report(&answer, ret);
}

static struct fs_error *judge(const struct fs_ch_servers *servers, const char *url,
			      const struct fs_ch_report *report)
{
	if (report->shard == FS_CH_ALL_SHARDS)
		return fs_error_new(FS_UNAVAILABLE, "%s is no part of the cluster '%s' in its remote_servers",
				    url, servers->settings->cluster);
	if (report->tables < servers->tables)
		return fs_error_new(FS_UNAVAILABLE,
				    "%s lacks the tables, which an aggregator creates when it starts", url);
	if (report->is_read_only)
		return fs_error_new(FS_UNAVAILABLE, "%s has lost ZooKeeper", url);
	if (report->is_stale)
		return fs_error_new(FS_UNAVAILABLE, "%s is a stale replica, which has yet to catch up", url);
	return NULL;
}

static void probe_one(struct fs_ch_servers *servers, struct fs_ch_server *server)
{
	struct fs_ch_report report;
	FS_AUTO(error) struct fs_error *error = fs_ch_interview(servers, server, &report);
	if (error && error->code == FS_NOMEM) /* as when the asking query is over its limits */
		return;
	FS_LOCK(&servers->mutex);
	server->report.is_stale = false;
	if (!error) {
		server->report = report;
		error = judge(servers, server->url, &report);
	}
	if (error)
		fs_error_format(error, server->trouble);
	else
		*server->trouble = 0;
}

static void probe_all(struct fs_ch_servers *servers)
{
	for (size_t i = 0; i < servers->count; i++)
		probe_one(servers, &servers->list[i]);
	FS_LOCK(&servers->mutex);
	servers->probed = fs_clock_boot();
}

void fs_ch_probe(struct fs_ch_servers *servers)
{
	FS_LOCK(&servers->probe_mutex);
	probe_all(servers);
}

static bool is_older(struct fs_ch_servers *servers, int64_t age)
{
	FS_LOCK(&servers->mutex);
	return fs_clock_boot() - servers->probed > age;
}

/* A server that hangs holds up only the thread that probes. */
static void refresh(struct fs_ch_servers *servers, int64_t age)
{
	if (!is_older(servers, age) || pthread_mutex_trylock(&servers->probe_mutex) != 0)
		return;
	probe_all(servers);
	pthread_mutex_unlock(&servers->probe_mutex);
}

/* One that has never answered may hold any shard. */
static bool may_hold(const struct fs_ch_server *server, size_t shard)
{
	return shard == FS_CH_ALL_SHARDS || server->report.shard == shard ||
	       server->report.shard == FS_CH_ALL_SHARDS;
}

/* *ret_replicas is set if all of them, or else one, are well. */
static struct fs_error *assess(struct fs_ch_servers *servers, size_t shard, bool needs_all,
			       size_t *ret_replicas)
{
	FS_LOCK(&servers->mutex);
	size_t well = 0, replicas = 1, used = 0;
	char troubles[FS_ERROR_TEXT_MAX * 3 / 4];
	for (const struct fs_ch_server *server = servers->list; server < servers->list + servers->count;
	     server++) {
		if (!may_hold(server, shard))
			continue;
		well += !*server->trouble;
		replicas = *server->trouble ? replicas : FS_MAX(replicas, server->report.replicas);
		if (*server->trouble && used < sizeof troubles)
			used += (size_t)snprintf(troubles + used, sizeof troubles - used, "%s%s",
						 used ? "; " : "", server->trouble);
	}
	*ret_replicas = replicas;
	if (well >= (needs_all ? replicas : 1))
		return NULL;
	const char *remedy = used ? "mend what is named" : "give a --clickhouse for every server";
	const char *trouble = used ? troubles : "one of its servers is not among the settings";
	struct fs_error *error =
		shard == FS_CH_ALL_SHARDS
			? fs_error_new(FS_UNAVAILABLE, "no server of ClickHouse is well: %s", trouble)
			: fs_error_new(FS_UNAVAILABLE, "shard %zu of ClickHouse has %s: %s", shard + 1,
				       well ? "no quorum" : "no replica that is well", trouble);
	return fs_error_remedy(error, remedy);
}

static struct fs_error *require(struct fs_ch_servers *servers, size_t shard, bool needs_all,
				size_t *ret_replicas)
{
	refresh(servers, fs_failed(assess(servers, shard, needs_all, ret_replicas)) ? ILL_FOR : WELL_FOR);
	return assess(servers, shard, needs_all, ret_replicas);
}

struct fs_error *fs_ch_require_quorum(struct fs_ch_servers *servers, size_t shard)
{
	return require(servers, shard, true, &(size_t){ 0 });
}

bool fs_ch_lacks_quorum(struct fs_ch_servers *servers, size_t shard_count)
{
	for (size_t shard = 0; shard < shard_count; shard++)
		if (fs_failed(assess(servers, shard, true, &(size_t){ 0 })))
			return true;
	return false;
}

/* Under the mutex. A server reads its own shard itself, and so never waits for a twin that hangs. */
static size_t find_weak_shard(const struct fs_ch_servers *servers)
{
	const struct fs_ch_server *end = servers->list + servers->count;
	for (const struct fs_ch_server *ill = servers->list; ill < end; ill++)
		for (const struct fs_ch_server *twin = servers->list; *ill->trouble && twin < end; twin++)
			if (!*twin->trouble && twin->report.shard == ill->report.shard)
				return twin->report.shard;
	return FS_CH_ALL_SHARDS;
}

/* They take turns. NULL if none is well. */
static struct fs_ch_server *choose(struct fs_ch_servers *servers, size_t shard)
{
	FS_LOCK(&servers->mutex);
	shard = shard == FS_CH_ALL_SHARDS ? find_weak_shard(servers) : shard;
	for (size_t i = 0; i < servers->count; i++) {
		struct fs_ch_server *server = &servers->list[servers->turn++ % servers->count];
		if (!*server->trouble && may_hold(server, shard))
			return server;
	}
	return NULL;
}

static struct fs_error *send_to_one(struct fs_ch_servers *servers, size_t shard,
				    struct fs_ch_request *request)
{
	struct fs_ch_server *server = choose(servers, shard);
	request->is_unreachable = !server;
	if (!server)
		return fs_error_new(FS_UNAVAILABLE, "a server of ClickHouse has just failed");
	struct fs_error *error = fs_ch_http_send(server->http, request);
	if (request->is_unreachable) {
		FS_LOCK(&servers->mutex);
		fs_error_format(error, server->trouble);
	}
	return error;
}

/* ClickHouse's own words for a shard that it cannot reach do not say which. */
static struct fs_error *find_lost_shard(struct fs_ch_servers *servers)
{
	size_t shard_count = 0, replicas = 0;
	pthread_mutex_lock(&servers->mutex);
	for (size_t i = 0; i < servers->count; i++)
		shard_count = FS_MAX(shard_count, servers->list[i].report.shard_count);
	pthread_mutex_unlock(&servers->mutex);
	for (size_t shard = 0; shard < shard_count; shard++)
		FS_TRY(assess(servers, shard, false, &replicas));
	return NULL;
}

static int choose_delay(struct fs_ch_servers *servers)
{
	FS_LOCK(&servers->mutex);
	for (size_t i = 0; i < servers->count; i++)
		if (servers->list[i].report.is_stale)
			return SHORT_DELAY;
	return LONG_DELAY;
}

/* The server that was asked may be well, and wait for a replica that hangs. */
static struct fs_error *name_suspect(struct fs_ch_servers *servers, struct fs_error *error)
{
	FS_LOCK(&servers->mutex);
	for (size_t i = 0; error && error->code == FS_TIMEOUT && i < servers->count; i++)
		if (*servers->list[i].trouble)
			return fs_error_remedy(fs_error_wrap(error, "%s; and so", servers->list[i].trouble),
					       "mend the first that is named, or stop it");
	return error;
}

struct fs_error *fs_ch_ask(struct fs_ch_servers *servers, size_t shard, struct fs_ch_request request)
{
	char settings[512];
	request.deadline -= FS_MAX(FS_MIN((request.deadline - fs_clock_boot()) / 4, TIME_TO_TELL), 0);
	snprintf(settings, sizeof settings, WHOLE_ANSWERS "&max_replica_delay_for_distributed_queries=%d%s",
		 choose_delay(servers), request.settings ?: "");
	request.settings = settings;
	if (shard == FS_CH_ALL_SHARDS && fs_failed(find_lost_shard(servers))) {
		refresh(servers, ILL_FOR);
		FS_TRY(find_lost_shard(servers));
	}
	for (size_t tries = 1;; tries++) {
		FS_TRY(require(servers, shard, false, &(size_t){ 0 }));
		FS_AUTO(error) struct fs_error *error = send_to_one(servers, shard, &request);
		if (request.is_unreachable && tries <= servers->count)
			continue;
		if (!error || error->code != FS_UNAVAILABLE || shard != FS_CH_ALL_SHARDS)
			return name_suspect(servers, fs_take(error));
		fs_ch_probe(servers);
		FS_TRY(find_lost_shard(servers));
		/* A replica may have died while it answered. */
		if (tries > 1)
			return fs_take(error);
	}
}

/* In 18.16 a table takes one such block at a time, so aggregators meet here. */
struct fs_error *fs_ch_insert(struct fs_ch_servers *servers, size_t shard, struct fs_ch_request request)
{
	char settings[160];
	request.settings = settings;
	request.deadline = request.deadline ?: fs_clock_boot() + INSERT_PATIENCE;
	for (;;) {
		size_t replicas = 0;
		FS_TRY(require(servers, shard, true, &replicas));
		snprintf(settings, sizeof settings,
			 "&insert_quorum=%zu&insert_quorum_timeout=10000&insert_deduplicate=0%s", replicas,
			 request.rows ? "" : SMALL_BLOCKS);
		struct fs_error *error = send_to_one(servers, shard, &request);
		if (!error || error->code == FS_NOMEM)
			return error;
		int64_t now = fs_clock_boot(), pause = 10 * FS_MILLISECOND + now % (30 * FS_MILLISECOND);
		if (request.code != UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE ||
		    now + FS_SECOND > request.deadline) {
			error->code = FS_UNAVAILABLE;
			refresh(servers, ILL_FOR);
			return fs_error_wrap(error, "store a block on shard %zu", shard + 1);
		}
		fs_error_free(error);
		nanosleep(&(struct timespec){ .tv_nsec = pause }, NULL);
	}
}

struct fs_error *fs_ch_alter(struct fs_ch_servers *servers, size_t shard, const char *sql)
{
	FS_TRY(fs_ch_require_quorum(servers, shard));
	FS_AUTO(error) struct fs_error *error = NULL;
	for (size_t i = 0; i < servers->count; i++) {
		pthread_mutex_lock(&servers->mutex);
		bool holds = servers->list[i].report.shard == shard;
		pthread_mutex_unlock(&servers->mutex);
		if (!holds)
			continue;
		fs_error_free(error);
		error = fs_ch_http_send(servers->list[i].http, &(struct fs_ch_request){ .sql = sql });
		if (!error)
			break;
	}
	return fs_take(error);
}
