#include "aggregator/store/cluster/migration.h"

#include <errno.h>

#include "aggregator/store/cluster/cluster.h"
#include "aggregator/store/sqlite/sqlite_store.h"
#include "aggregator/store/sqlite/tables.h"

#define MARK_STATE "migration.state"
#define MARK_SOURCE "migration.source"

enum {
	UNDER_WAY = 1,
	DONE
};

struct fs_error *fs_cluster_check_whole(struct fs_cluster *cluster)
{
	int64_t state = 0;
	FS_TRY(FS_SQL_GLANCING(&cluster->sql.base, fs_sql_get_mark(db, MARK_STATE, &state)));
	return state == UNDER_WAY
		       ? fs_error_remedy(fs_error_new(FS_UNAVAILABLE,
						      "a migration into this cluster has not finished"),
					 "wait for 'fleetstack-aggregator migrate', or run it again")
		       : NULL;
}

/* Whatever an aggregator does to a store changes some of these. */
static struct fs_error *identify(struct fs_db *from, int64_t *ret)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		from,
		"SELECT digest, revoked FROM tokens UNION ALL SELECT name, value FROM marks"
		" UNION ALL SELECT run, last FROM batches UNION ALL SELECT name, last_seen FROM hosts"
		" UNION ALL SELECT max(rowid), count(*) FROM history UNION ALL SELECT count(*), "
		"sum(attempts) FROM outbox",
		NULL);
	uint64_t sum = 0;
	while (fs_rows_next(&rows)) {
		ProtobufCBinaryData key = fs_rows_blob(&rows, 0);
		struct fs_hash parts[2] = { fs_hash_bytes(key.data, key.len) };
		memcpy(&parts[1], &(int64_t){ fs_rows_integer(&rows, 1) }, sizeof(int64_t));
		struct fs_hash hash = fs_hash_bytes(parts, sizeof parts);
		sum += fs_hash_short(&hash);
	}
	*ret = (int64_t)(sum >> 1 | 1);
	return fs_rows_check(&rows);
}

static struct fs_error *refuse(const char *cause, const char *remedy)
{
	return fs_error_remedy(fs_error_new(FS_DENIED, "%s", cause), remedy);
}

/* The lock on `members` keeps an aggregator from joining until it can see the mark. */
static struct fs_error *begin(struct fs_db *db, int64_t source, int64_t *ret_state)
{
	int64_t earlier = 0, members = 0, hosts = 0;
	FS_TRY(fs_db_run(db, "LOCK TABLE members", NULL));
	FS_TRY(fs_sql_get_mark(db, MARK_STATE, ret_state) ?: fs_sql_get_mark(db, MARK_SOURCE, &earlier));
	if (*ret_state && earlier != source)
		return refuse(
			"the cluster has a copy of another data directory, or of this one before it changed",
			"give --postgres and --clickhouse-database new, empty databases");
	if (*ret_state)
		return NULL;
	FS_TRY(fs_db_integer(db, "SELECT count(*) FROM members WHERE heard > now() - ? * interval '1 ms'",
			     FS_VALUES(FS_INT(FS_MEMBER_PATIENCE / FS_MILLISECOND)), &members));
	FS_TRY(fs_db_integer(db, "SELECT (SELECT count(*) FROM hosts) + (SELECT count(*) FROM batches)", NULL,
			     &hosts));
	if (hosts)
		return refuse("the cluster has data of its own",
			      "give --postgres and --clickhouse-database new, empty databases");
	if (members)
		return refuse("an aggregator is running on the cluster", "stop them all first");
	FS_TRY(fs_db_run(db, "TRUNCATE grouping_rules, clock_stretches, baselines, outbox", NULL));
	return fs_sql_raise_mark(db, MARK_SOURCE, source) ?: fs_sql_raise_mark(db, MARK_STATE, UNDER_WAY);
}

static struct fs_error *copy_profiles(struct fs_cluster *cluster, struct fs_db *from,
				      const struct fs_migration *migration)
{
	for (bool more = true; more;) {
		uint64_t done = 0, total = 0;
		FS_TRY(fs_clickhouse_copy(cluster->clickhouse, from, &done, &total, &more));
		if (!more || done < total)
			migration->report(migration->context, "profiles", done, total);
	}
	return NULL;
}

static struct fs_error *copy(struct fs_cluster *cluster, struct fs_db *from,
			     const struct fs_migration *migration, bool *ret_was_done)
{
	struct fs_store *store = &cluster->sql.base;
	int64_t source = 0, state = 0;
	FS_TRY(identify(from, &source));
	FS_TRY(fs_cluster_prepare_clickhouse(cluster));
	FS_TRY(FS_SQL_WRITING(store, FS_WRITE_ALL, begin(db, source, &state)));
	*ret_was_done = state == DONE;
	if (*ret_was_done)
		return NULL;
	FS_TRY(fs_cluster_copy_tables(store, from, migration));
	FS_TRY(copy_profiles(cluster, from, migration));
	FS_TRY(migration->import(store, migration->from));
	return FS_SQL_GLANCING(store, fs_sql_raise_mark(db, MARK_STATE, DONE));
}

static struct fs_error *check_source(const char *path)
{
	if (access(path, R_OK | W_OK) < 0)
		return fs_error_remedy(fs_error_os(errno, "open %s", path),
				       "name an aggregator's data directory, as its user or as root");
	return NULL;
}

static struct fs_error *open_source(const char *directory, struct fs_db **ret)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *path = fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE, directory);
	FS_NEED(path);
	FS_TRY(check_source(path));
	struct fs_error *error = fs_db_open(path, ret) ?: fs_sqlite_migrate(*ret) ?: fs_db_run(*ret, "BEGIN", NULL);
	return error ? fs_error_wrap(error, "open %s", path) : NULL;
}

struct fs_error *fs_cluster_migrate(const struct fs_store_settings *settings,
				    const struct fs_migration *migration, bool *ret_was_done)
{
	FS_AUTO(db) struct fs_db *from = NULL;
	FS_AUTO(store) struct fs_store *store = NULL;
	FS_TRY(open_source(migration->from, &from));
	FS_TRY(fs_cluster_connect(settings, &store));
	FS_AUTO(pg) struct fs_pg *only_one = NULL;
	FS_TRY(fs_postgres_lock(FS_CLUSTER(store)->postgres, "migration", true, &only_one));
	return copy(FS_CLUSTER(store), from, migration, ret_was_done);
}
