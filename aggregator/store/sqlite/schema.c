#include "aggregator/store/sqlite/tables.h"

enum {
	APPLICATION_ID = 0x666c7374 /* "flst" */
};

/*
 * Step N takes a database from version N to N + 1. A released step never changes: add one. Times are
 * nanoseconds since the epoch, on the aggregator's clock. A `message` is the packed protobuf message of the
 * comment beside it.
 */
// clang-format off
static const char *const steps[] = {
	"CREATE TABLE hosts ("
	"  id INTEGER PRIMARY KEY, name TEXT NOT NULL, machine_id TEXT NOT NULL,"
	"  last_seen INTEGER NOT NULL, clock_skew INTEGER NOT NULL,"
	"  dropped_batches INTEGER NOT NULL DEFAULT 0, dropped_samples INTEGER NOT NULL DEFAULT 0,"
	"  dropped_crashes INTEGER NOT NULL DEFAULT 0,"
	"  UNIQUE (name, machine_id));"

	"CREATE TABLE agents ("
	"  host INTEGER NOT NULL REFERENCES hosts, instance TEXT NOT NULL, last_seen INTEGER NOT NULL,"
	"  message BLOB NOT NULL," /* AgentStatus */
	"  PRIMARY KEY (host, instance));"

	/* The identities of stored batches, as ranges: about one row a run, so none need be forgotten. */
	"CREATE TABLE batches ("
	"  run BLOB NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL,"
	"  PRIMARY KEY (run, first)) WITHOUT ROWID;"

	"CREATE TABLE workloads (id INTEGER PRIMARY KEY, message BLOB NOT NULL UNIQUE);" /* Workload */

	"CREATE TABLE sources ("
	"  id INTEGER PRIMARY KEY, host INTEGER NOT NULL REFERENCES hosts,"
	"  workload INTEGER NOT NULL REFERENCES workloads,"
	"  UNIQUE (host, workload));"

	/* Frame */
	"CREATE TABLE frames (id INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, message BLOB NOT NULL);"

	/* Stack, with IDs of frames in place of indices. */
	"CREATE TABLE stacks (id INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, message BLOB NOT NULL);"

	/* All samples of a series weigh the same. */
	"CREATE TABLE series ("
	"  id INTEGER PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources,"
	"  period INTEGER NOT NULL, sampler TEXT NOT NULL,"
	"  first_time INTEGER NOT NULL, last_time INTEGER NOT NULL,"
	"  UNIQUE (source, period, sampler));"

	"CREATE TABLE samples ("
	"  series INTEGER NOT NULL REFERENCES series, time INTEGER NOT NULL, counts BLOB NOT NULL);"
	"CREATE INDEX samples_by_time ON samples (series, time);"

	"CREATE TABLE rollups ("
	"  series INTEGER NOT NULL REFERENCES series, span INTEGER NOT NULL, start INTEGER NOT NULL,"
	"  counts BLOB NOT NULL,"
	"  UNIQUE (series, span, start));"

	/* A roll-up is either here or in the table above. */
	"CREATE TABLE rollups_due ("
	"  end INTEGER NOT NULL, span INTEGER NOT NULL, series INTEGER NOT NULL,"
	"  PRIMARY KEY (end, span, series)) WITHOUT ROWID;"

	/* `example` is an occurrence to keep for as long as the signature, so that it can be grouped anew. */
	"CREATE TABLE signatures ("
	"  id INTEGER PRIMARY KEY, public_id TEXT NOT NULL UNIQUE, title TEXT NOT NULL, kind TEXT NOT NULL,"
	"  first_seen INTEGER NOT NULL, last_seen INTEGER NOT NULL, example INTEGER REFERENCES occurrences);"

	"CREATE TABLE fingerprints ("
	"  hash BLOB PRIMARY KEY, rules_version INTEGER NOT NULL,"
	"  signature INTEGER NOT NULL REFERENCES signatures) WITHOUT ROWID;"

	"CREATE TABLE occurrences ("
	"  id INTEGER PRIMARY KEY, signature INTEGER NOT NULL REFERENCES signatures,"
	"  source INTEGER NOT NULL REFERENCES sources, time INTEGER NOT NULL);"
	"CREATE INDEX occurrences_by_signature ON occurrences (signature, time, source);"
	"CREATE INDEX occurrences_by_source ON occurrences (source, time);"

	"CREATE TABLE reports ("
	"  occurrence INTEGER PRIMARY KEY REFERENCES occurrences,"
	"  message BLOB NOT NULL);" /* Crash, compressed */

	/* `outcome` is an enum fs_alert_outcome, and `time` is as in struct fs_alert_attempt. */
	"CREATE TABLE outbox ("
	"  id TEXT NOT NULL UNIQUE, channel TEXT NOT NULL, signature INTEGER REFERENCES signatures,"
	"  message BLOB NOT NULL," /* Alert */
	"  outcome INTEGER NOT NULL DEFAULT 0, time INTEGER NOT NULL,"
	"  attempts INTEGER NOT NULL DEFAULT 0, error TEXT NOT NULL DEFAULT '');"
	"CREATE INDEX outbox_pending ON outbox (channel, time) WHERE outcome = 0;"

	"CREATE TABLE tokens ("
	"  digest BLOB PRIMARY KEY, role INTEGER NOT NULL, name TEXT NOT NULL,"
	"  created INTEGER NOT NULL) WITHOUT ROWID;",
};
// clang-format on

static struct fs_error *check_version(struct fs_db *db, int64_t *ret_version)
{
	int64_t application = 0, tables = 0;
	FS_TRY(fs_db_integer(db, "PRAGMA user_version", NULL, ret_version));
	FS_TRY(fs_db_integer(db, "PRAGMA application_id", NULL, &application));
	FS_TRY(fs_db_integer(db, "SELECT count(*) FROM sqlite_schema", NULL, &tables));
	if (*ret_version < 0 || (application != APPLICATION_ID && (tables || *ret_version)))
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "it is another program's database"),
				       "choose another --data-dir");
	if (*ret_version > (int64_t)FS_COUNT(steps))
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED,
				     "it has schema version %lld, and this aggregator reads up to %zu",
				     (long long)*ret_version, FS_COUNT(steps)),
			"upgrade the aggregator; the data was not touched");
	return NULL;
}

static struct fs_error *run_steps(struct fs_db *db, int64_t version)
{
	for (size_t i = (size_t)version; i < FS_COUNT(steps); i++)
		FS_TRY(fs_db_script(db, steps[i]));
	char stamp[96];
	snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %zu", APPLICATION_ID,
		 FS_COUNT(steps));
	return fs_db_script(db, stamp);
}

struct fs_error *fs_sqlite_migrate(struct fs_db *db)
{
	int64_t version = 0;
	FS_TRY(check_version(db, &version));
	/* The first can be chosen only before the first table exists, and lets deleted rows give space back.
	 */
	if (version == 0)
		FS_TRY(fs_db_script(db, "PRAGMA auto_vacuum = INCREMENTAL"));
	FS_TRY(fs_db_script(db, "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864"));
	if (version == FS_COUNT(steps))
		return NULL;
	FS_TRY(fs_db_run(db, "BEGIN IMMEDIATE", NULL));
	return fs_db_finish(db, run_steps(db, version));
}
