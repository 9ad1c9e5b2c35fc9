/* The servers of ClickHouse: which shard each holds, which are well, and whom to ask. Thread-safe. */
#pragma once

#include "aggregator/store/cluster/clickhouse/http.h"
#include "common/base/clock.h"

/* In place of a shard: the statement is on Distributed tables, and so reads all of them. */
#define FS_CH_ALL_SHARDS SIZE_MAX

/* A setting for those whose reader adds up what the shards have grouped. */
#define FS_CH_UNMERGED "&distributed_group_by_no_merge=1"

/* A database's last table is empty, and named so and then by its store's identity. */
#define FS_CH_OWNER_TABLE "of_store_"

enum {
	FS_CH_SHARDS_MAX = 256
};

/* What a server says of itself. */
struct fs_ch_report {
	size_t shard;	    /* from 0; FS_CH_ALL_SHARDS if it holds none */
	size_t replicas;    /* of that shard */
	size_t shard_count; /* of the cluster */
	bool replicates;    /* it has the macros for that */
	size_t tables;	    /* in the database */
	int64_t owner;	    /* the identity of the store that the database is part of; 0 if of none */
	uint64_t delay;	    /* in seconds, behind the other replicas */
	bool is_read_only;
	bool is_stale; /* it may lack what was acknowledged */
};

struct fs_ch_server {
	const char *url;
	struct fs_ch_http *http;
	/* Under the mutex. */
	struct fs_ch_report report;	 /* its last */
	char trouble[FS_ERROR_TEXT_MAX]; /* "" if it is well */
};

struct fs_ch_servers {
	const struct fs_clickhouse_settings *settings;
	struct fs_ch_server *list;
	size_t count;
	size_t tables; /* that a server must have */
	pthread_mutex_t mutex, probe_mutex;
	int64_t probed; /* on the boot clock */
	size_t turn;
};

FS_MUST_CHECK struct fs_error *fs_ch_servers_init(struct fs_ch_servers *servers,
						  const struct fs_clickhouse_settings *settings,
						  size_t tables);
void fs_ch_servers_fini(struct fs_ch_servers *servers);

FS_MUST_CHECK struct fs_error *fs_ch_interview(const struct fs_ch_servers *servers,
					       const struct fs_ch_server *server, struct fs_ch_report *ret);
/* Interviews all, and notes their troubles. */
void fs_ch_probe(struct fs_ch_servers *servers);
/* Whether every replica of the shard was well a moment ago. */
FS_MUST_CHECK struct fs_error *fs_ch_require_quorum(struct fs_ch_servers *servers, size_t shard);
/* Whether one was ill at the last look. It asks none. */
bool fs_ch_lacks_quorum(struct fs_ch_servers *servers, size_t shard_count);

/* Asks one server that is well, and others if it cannot be reached. */
FS_MUST_CHECK struct fs_error *fs_ch_ask(struct fs_ch_servers *servers, size_t shard,
					 struct fs_ch_request request);
/* Returns once every replica of the shard has the rows. After an error, some may have them. */
FS_MUST_CHECK struct fs_error *fs_ch_insert(struct fs_ch_servers *servers, size_t shard,
					    struct fs_ch_request request);
/* Offers it to each replica in turn, as only their leader may be able to. */
FS_MUST_CHECK struct fs_error *fs_ch_alter(struct fs_ch_servers *servers, size_t shard, const char *sql);
