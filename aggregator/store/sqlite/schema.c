#include "aggregator/store/sqlite/tables.h"

enum {
	APPLICATION_ID = 0x666c7374 /* "flst" */
};

// clang-format off
#define DAY "86400000000000"
#define COUNT_NEW \
	"INSERT INTO death_days VALUES (new.signature, new.time / " DAY ", new.source, 1, new.time)" \
	"  ON CONFLICT DO UPDATE SET count = count + 1, last_time = max(last_time, new.time);"
#define DAY_OF_OLD "signature = old.signature AND day = old.time / " DAY " AND source = old.source"
#define DISCOUNT_OLD \
	"DELETE FROM death_days WHERE " DAY_OF_OLD " AND count = 1;" \
	"UPDATE death_days SET count = count - 1, last_time = CASE WHEN last_time > old.time THEN last_time ELSE (" \
	"  SELECT time FROM occurrences INDEXED BY occurrences_by_source WHERE source = old.source" \
	"  AND time <= old.time AND signature = old.signature ORDER BY time DESC LIMIT 1) END WHERE " DAY_OF_OLD ";"

/*
 * Step N takes a database from version N to N + 1. A released step never changes: add one. Times are
 * nanoseconds since the epoch, on the aggregator's clock. A `message` is the packed protobuf message of the
 * comment beside it.
 */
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

	/* `reported` is when its first data arrived, and `warned` the time of its last stack.near_limit. */
	"CREATE TABLE releases ("
	"  id INTEGER PRIMARY KEY, service TEXT NOT NULL, name TEXT NOT NULL,"
	"  reported INTEGER NOT NULL, warned INTEGER NOT NULL DEFAULT 0,"
	"  UNIQUE (service, name));"
	"ALTER TABLE workloads ADD release_id INTEGER REFERENCES releases;"

	/* As in struct fs_standing. */
	"ALTER TABLE signatures ADD announced INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE signatures ADD resolved INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE signatures ADD regressed INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE signatures ADD muted_until INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE signatures ADD spiked INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE signatures ADD usual_per_day INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE signatures ADD usual_measured INTEGER NOT NULL DEFAULT 0;"

	"CREATE TABLE aliases ("
	"  public_id TEXT PRIMARY KEY, signature INTEGER NOT NULL REFERENCES signatures) WITHOUT ROWID;"
	"CREATE INDEX aliases_by_signature ON aliases (signature);"

	/* Follows from the occurrences, which are too many to search for each death. */
	"CREATE TABLE signature_services ("
	"  signature INTEGER NOT NULL REFERENCES signatures, service TEXT NOT NULL,"
	"  PRIMARY KEY (signature, service)) WITHOUT ROWID;"

	"CREATE TABLE history ("
	"  signature INTEGER NOT NULL REFERENCES signatures, time INTEGER NOT NULL,"
	"  message BLOB NOT NULL);" /* Event */
	"CREATE INDEX history_by_signature ON history (signature, time);"

	/* As in struct fs_mapping. */
	"ALTER TABLE fingerprints ADD claimed INTEGER NOT NULL DEFAULT 0;"
	"CREATE INDEX fingerprints_by_signature ON fingerprints (signature);"

	/* At most one row: the rules by which the fingerprints were computed. */
	"CREATE TABLE grouping_rules (text TEXT NOT NULL);"

	/* `detail` is the enum fs_detail of its report. */
	"ALTER TABLE occurrences ADD death INTEGER;"
	"ALTER TABLE occurrences ADD process_start INTEGER;"
	"ALTER TABLE occurrences ADD trail INTEGER;"
	"ALTER TABLE occurrences ADD detail INTEGER NOT NULL DEFAULT 4;"
	"CREATE UNIQUE INDEX occurrences_by_death ON occurrences (death) WHERE death IS NOT NULL;"
	"CREATE INDEX occurrences_with_report ON occurrences (signature, detail) WHERE detail > 0;"

	/* The deepest few stacks of a source in the span that ends at `end`, and when they were among those. */
	"CREATE TABLE depths ("
	"  source INTEGER NOT NULL REFERENCES sources, end INTEGER NOT NULL,"
	"  stack INTEGER NOT NULL REFERENCES stacks, used INTEGER NOT NULL, size INTEGER NOT NULL,"
	"  first_time INTEGER NOT NULL, last_time INTEGER NOT NULL,"
	"  PRIMARY KEY (source, end, stack)) WITHOUT ROWID;"

	"CREATE TABLE last_minutes ("
	"  death INTEGER PRIMARY KEY, time INTEGER NOT NULL," /* of the batch that brought it */
	"  message BLOB NOT NULL);" /* LastMinute, compressed */

	/* Grouped only when they are asked for, so that new rules need no migration. */
	"CREATE TABLE throw_sites ("
	"  id INTEGER PRIMARY KEY, type TEXT NOT NULL, stack INTEGER NOT NULL REFERENCES stacks,"
	"  text TEXT NOT NULL, repeats BLOB NOT NULL," /* a message of the exception; a varint for each fold */
	"  UNIQUE (type, stack));"
	"CREATE TABLE throws ("
	"  time INTEGER NOT NULL, source INTEGER NOT NULL REFERENCES sources,"
	"  site INTEGER NOT NULL REFERENCES throw_sites, count INTEGER NOT NULL,"
	"  PRIMARY KEY (time, source, site)) WITHOUT ROWID;"
	"CREATE TABLE throw_gaps ("
	"  time INTEGER NOT NULL, source INTEGER NOT NULL REFERENCES sources,"
	"  uncounted INTEGER NOT NULL, late_processes INTEGER NOT NULL,"
	"  PRIMARY KEY (time, source)) WITHOUT ROWID;"

	"CREATE TABLE baselines (service TEXT PRIMARY KEY, message BLOB NOT NULL) WITHOUT ROWID;" /* Baseline */

	/*
	 * The copies of an alert for several channels share `event`. `alone`: it used up some of the channel's
	 * burst. `open`: it opens an incident that is yet to be closed. `digest`: the ID of the one that lists it.
	 */
	"ALTER TABLE outbox ADD event TEXT NOT NULL DEFAULT '';"
	"ALTER TABLE outbox ADD type TEXT NOT NULL DEFAULT 'crash.new';"
	"ALTER TABLE outbox ADD service TEXT NOT NULL DEFAULT '';"
	"ALTER TABLE outbox ADD raised INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE outbox ADD alone INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE outbox ADD open INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE outbox ADD digest TEXT;"
	"UPDATE outbox SET event = 'signature ' || signature WHERE signature IS NOT NULL;"
	"CREATE INDEX outbox_by_signature ON outbox (signature, channel);"
	"CREATE INDEX outbox_by_event ON outbox (event);"
	"CREATE INDEX outbox_by_age ON outbox (raised);"
	"CREATE INDEX outbox_alone ON outbox (channel, raised) WHERE alone;"
	"CREATE INDEX outbox_open ON outbox (channel) WHERE open;"
	"CREATE INDEX outbox_by_digest ON outbox (digest) WHERE open;"
	"CREATE INDEX outbox_held ON outbox (channel, time) WHERE outcome IN (3, 4);",

	/* `started` and `image` are as in the message, and the other two times are those of its curve's ends. */
	"CREATE TABLE footprints ("
	"  id INTEGER PRIMARY KEY, host INTEGER NOT NULL REFERENCES hosts,"
	"  pid INTEGER NOT NULL, started INTEGER NOT NULL, image INTEGER NOT NULL,"
	"  source INTEGER NOT NULL REFERENCES sources, first_time INTEGER NOT NULL, last_time INTEGER NOT NULL,"
	"  message BLOB NOT NULL," /* Footprint, without its workload */
	"  UNIQUE (host, pid, started, image));"
	"CREATE INDEX footprints_by_time ON footprints (last_time);"

	/* When it has had footprints, which are too many to search for that; 0 if never. */
	"ALTER TABLE sources ADD first_memory INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE sources ADD last_memory INTEGER NOT NULL DEFAULT 0;",

	/* Packed counts refer to these from their version 2 on. Those of version 1 stay as they are. */
	"CREATE TABLE threads ("
	"  id INTEGER PRIMARY KEY, release_id INTEGER NOT NULL REFERENCES releases, name TEXT NOT NULL,"
	"  UNIQUE (release_id, name));",

	/* A revoked token stays, so that its file cannot register it again. */
	"ALTER TABLE tokens ADD host TEXT NOT NULL DEFAULT '';"
	"ALTER TABLE tokens ADD revoked INTEGER NOT NULL DEFAULT 0;"
	/* What was added from `since` on. Host 0 is all hosts, and the service "\xff" all services. */
	"CREATE TABLE allowances ("
	"  quota TEXT NOT NULL, host INTEGER NOT NULL, service BLOB NOT NULL,"
	"  since INTEGER NOT NULL, used INTEGER NOT NULL,"
	"  UNIQUE (quota, host, service));"
	"CREATE INDEX allowances_by_age ON allowances (since);"
	"CREATE TABLE limited ("
	"  host INTEGER NOT NULL REFERENCES hosts ON DELETE CASCADE, quota TEXT NOT NULL,"
	"  count INTEGER NOT NULL, last_time INTEGER NOT NULL,"
	"  PRIMARY KEY (host, quota)) WITHOUT ROWID;"

	/* `presence` is an enum fs_presence. `agent` is the fs_agent_key of an alert that is about one. */
	"ALTER TABLE agents ADD presence INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE hosts ADD forgotten INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE outbox ADD agent TEXT;"
	"CREATE INDEX outbox_by_agent ON outbox (agent, channel) WHERE agent IS NOT NULL;"

	/* How far retention has got, by name. */
	"CREATE TABLE marks (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;"
	/* As in struct fs_clock_stretch. */
	"CREATE TABLE clock_stretches (ran INTEGER NOT NULL, wall INTEGER NOT NULL);"
	/* Spans in which some series, or some throws, have no finer rows any more. */
	"CREATE TABLE thinned (span INTEGER NOT NULL, start INTEGER NOT NULL, PRIMARY KEY (span, start)) WITHOUT ROWID;"
	/* How many of its signature's deaths, which came just before this one, were removed. */
	"ALTER TABLE occurrences ADD skipped INTEGER NOT NULL DEFAULT 0;"
	"CREATE INDEX occurrences_by_arrival ON occurrences (signature, id, skipped);"
	/* None of its throws or gaps is later; 0 if it never had one. */
	"ALTER TABLE throw_sites ADD last_time INTEGER NOT NULL DEFAULT 0;"
	"UPDATE throw_sites SET last_time = (SELECT max(time) FROM throws) WHERE id IN (SELECT site FROM throws);"
	"ALTER TABLE sources ADD last_throw INTEGER NOT NULL DEFAULT 0;"
	"UPDATE sources SET last_throw = max(coalesce((SELECT max(time) FROM throws), 0),"
	"  coalesce((SELECT max(time) FROM throw_gaps), 0));"
	"CREATE INDEX sources_by_workload ON sources (workload);"
	"CREATE INDEX workloads_by_release ON workloads (release_id);",

	/*
	 * Packed counts are of version 3 from here on, and earlier ones stay as they are. `death_days` follows from the
	 * occurrences, whatever changes those. A day is counted from the epoch.
	 */
	"CREATE TABLE death_days ("
	"  signature INTEGER NOT NULL, day INTEGER NOT NULL, source INTEGER NOT NULL,"
	"  count INTEGER NOT NULL, last_time INTEGER NOT NULL,"
	"  PRIMARY KEY (signature, day, source)) WITHOUT ROWID;"
	"INSERT INTO death_days SELECT signature, time / " DAY ", source, count(*), max(time) FROM occurrences"
	"  GROUP BY 1, 2, 3;"
	"CREATE TRIGGER death_added AFTER INSERT ON occurrences BEGIN " COUNT_NEW " END;"
	"CREATE TRIGGER death_removed AFTER DELETE ON occurrences BEGIN " DISCOUNT_OLD " END;"
	"CREATE TRIGGER death_moved AFTER UPDATE OF signature, source, time ON occurrences"
	"  BEGIN " DISCOUNT_OLD COUNT_NEW " END;"
};
// clang-format on

struct fs_error *fs_sqlite_check_version(struct fs_db *db, int64_t *ret_version)
{
	int64_t application = 0, tables = 0;
	FS_TRY(fs_db_integer(db, "PRAGMA user_version", NULL, ret_version));
	FS_TRY(fs_db_integer(db, "PRAGMA application_id", NULL, &application));
	FS_TRY(fs_db_integer(db, "SELECT count(*) FROM sqlite_schema", NULL, &tables));
	if (*ret_version < 0 || (application != APPLICATION_ID && (tables || *ret_version)))
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "it is another program's database"),
				       "choose another --data-dir");
	if (*ret_version <= (int64_t)FS_COUNT(steps))
		return NULL;
	fs_db_spare_log(db);
	return fs_error_remedy(fs_error_new(FS_UNSUPPORTED,
					    "it has schema version %lld, and this aggregator reads up to %zu",
					    (long long)*ret_version, FS_COUNT(steps)),
			       "upgrade the aggregator; the data was not touched");
}

/*
 * The first version kept no time of arrival, so a release counts as reported when its first data was taken.
 */
static struct fs_error *derive_releases(struct fs_db *db)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"SELECT workload, min(time), (SELECT message FROM workloads WHERE id = workload) FROM ("
		" SELECT source, first_time AS time FROM series UNION ALL SELECT source, time FROM "
		"occurrences)"
		" JOIN sources ON sources.id = source GROUP BY workload ORDER BY 2",
		NULL);
	while (fs_rows_next(&rows)) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		Fs__Workload *workload = NULL;
		FS_TRY(fs_rows_message(&rows, 2, &arena, &fs__workload__descriptor, &workload));
		FS_TRY(fs_sql_note_release(db, fs_rows_integer(&rows, 0), workload,
					   fs_rows_integer(&rows, 1)));
	}
	return fs_rows_check(&rows);
}

static struct fs_error *date_alerts(struct fs_db *db)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db, "SELECT rowid, message FROM outbox ORDER BY rowid", NULL);
	while (fs_rows_next(&rows)) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		Fs__Alert *alert = NULL;
		FS_TRY(fs_rows_message(&rows, 1, &arena, &fs__alert__descriptor, &alert));
		FS_TRY(fs_db_run(db, "UPDATE outbox SET raised = ?, service = ? WHERE rowid = ?",
				 FS_VALUES(FS_INT(alert->time_ns), FS_TEXT(fs_alert_service(alert)),
					   FS_INT(fs_rows_integer(&rows, 0)))));
	}
	return fs_rows_check(&rows);
}

static struct fs_error *run_steps(struct fs_db *db, int64_t version)
{
	for (size_t i = (size_t)version; i < FS_COUNT(steps); i++)
		FS_TRY(fs_db_script(db, steps[i]));
	/* What lies inside packed messages is out of the reach of SQL. */
	if (version == 1)
		FS_TRY(derive_releases(db) ?: date_alerts(db));
	char stamp[96];
	snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %zu", APPLICATION_ID,
		 FS_COUNT(steps));
	return fs_db_script(db, stamp);
}

struct fs_error *fs_sqlite_migrate(struct fs_db *db)
{
	int64_t version = 0;
	FS_TRY(fs_sqlite_check_version(db, &version));
	/* The first can be chosen only before the first table exists, and lets deleted rows give space back.
	 */
	if (version == 0)
		FS_TRY(fs_db_script(db, "PRAGMA auto_vacuum = INCREMENTAL"));
	FS_TRY(fs_db_script(db, "PRAGMA journal_mode = WAL"));
	if (version == FS_COUNT(steps))
		return NULL;
	FS_TRY(fs_db_run(db, "BEGIN IMMEDIATE", NULL));
	return fs_db_finish(db, run_steps(db, version));
}
