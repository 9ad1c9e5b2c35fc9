#include "aggregator/store/sql/room.h"

/* Agents that wrap short commands come and go, each perhaps with a state directory of its own. */
#define AGENT_MEMORY FS_DAY

struct fs_error *fs_sql_touch_host(struct fs_arrival *arrival, const Fs__Host *host)
{
	struct fs_db *db = arrival->db;
	const struct fs_delivery *delivery = arrival->delivery;
	Fs__Host placed = *host;
	bool replaced = false;
	FS_TRY(fs_sql_place_host(db, delivery->limits.hosts, &placed, &replaced));
	arrival->limited[FS_QUOTA_HOSTS] += replaced;
	FS_TRY(fs_db_intern_own(
		db, "SELECT id FROM hosts WHERE name = ? AND machine_id = ?",
		"INSERT INTO hosts (name, machine_id, last_seen, clock_skew) VALUES (?, ?, 0, 0)",
		FS_VALUES(FS_TEXT(placed.name), FS_TEXT(placed.machine_id)), &arrival->host));
	return fs_db_run(
		db, "UPDATE hosts SET last_seen = ?, clock_skew = ?, forgotten = FALSE WHERE id = ?",
		FS_VALUES(FS_INT(delivery->now), FS_INT(delivery->clock_skew), FS_INT(arrival->host)));
}

struct fs_error *fs_sql_put_status(struct fs_db *db, const struct fs_delivery *delivery,
				   struct fs_receipt *receipt)
{
	uint64_t limited[FS_QUOTA_COUNT] = { [FS_QUOTA_STATUS_SIZE] = delivery->status_is_cut };
	struct fs_arrival arrival = { db, delivery, receipt, .limited = limited };
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_sql_touch_host(&arrival, delivery->status->host));
	int64_t host = arrival.host;
	FS_TRY(fs_message_pack(&delivery->status->base, &packed));
	FS_TRY(fs_sql_note_return(db, host, delivery, receipt));
	/* Past the limit on hosts, one row stands for the agents of many. */
	bool is_expected = !delivery->status->stopping && !limited[FS_QUOTA_HOSTS];
	const struct fs_value *row = FS_VALUES(FS_INT(host), FS_TEXT(delivery->status->instance),
					       FS_INT(delivery->now), FS_BLOB(packed.data, packed.size),
					       FS_INT(is_expected ? FS_AGENT_EXPECTED : FS_AGENT_UNEXPECTED));
	FS_TRY(fs_db_run(db,
			 "UPDATE agents SET last_seen = ?3, message = ?4, presence = ?5 WHERE host = ?1 AND "
			 "instance = ?2",
			 row));
	if (!fs_db_changes(db))
		FS_TRY(fs_db_run(db, "INSERT INTO agents VALUES (?, ?, ?, ?, ?)", row));
	size_t closed = 0;
	FS_TRY(fs_sql_drop_agents(db, host, delivery->now - AGENT_MEMORY,
				  "A day has passed, and another agent reports from the host.", delivery->now,
				  &closed));
	return fs_sql_bound_agents(db, host, delivery->now, &limited[FS_QUOTA_HOST_AGENTS])
		       ?: fs_sql_put_limited(&arrival, limited);
}

struct fs_error *fs_sql_put_dropped(struct fs_db *db, int64_t host, const Fs__Dropped *dropped)
{
	return fs_db_run(db,
			 "UPDATE hosts SET dropped_batches = dropped_batches + ?, dropped_samples = "
			 "dropped_samples + ?,"
			 " dropped_crashes = dropped_crashes + ? WHERE id = ?",
			 FS_VALUES(FS_INT(dropped->batches), FS_INT(dropped->samples),
				   FS_INT(dropped->crashes), FS_INT(host)));
}

struct fs_error *fs_sql_read_host(const struct fs_rows *rows, int column, struct fs_arena *arena,
				  Fs__Host **ret)
{
	FS_NEED(FS_MESSAGE_NEW(arena, *ret, host) && ((*ret)->name = fs_rows_text(rows, column, arena)) &&
		((*ret)->machine_id = fs_rows_text(rows, column + 1, arena)));
	return NULL;
}

/* `places` has the position in `out` of each host, by ID. */
static struct fs_error *read_hosts(struct fs_db *db, struct fs_arena *arena, struct fs_map *places,
				   fs_host_records *out)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db,
					  "SELECT id, name, machine_id, last_seen, clock_skew, "
					  "dropped_batches, dropped_samples, dropped_crashes, forgotten"
					  " FROM hosts ORDER BY name, machine_id",
					  NULL);
	while (fs_rows_next(&rows)) {
		Fs__HostSummary *summary;
		FS_NEED(FS_MESSAGE_NEW(arena, summary, host_summary) &&
			FS_MESSAGE_NEW(arena, summary->dropped, dropped));
		FS_TRY(fs_sql_read_host(&rows, 1, arena, &summary->host));
		summary->last_seen_ns = fs_rows_integer(&rows, 3);
		summary->clock_skew_ns = fs_rows_integer(&rows, 4);
		summary->dropped->batches = (uint64_t)fs_rows_integer(&rows, 5);
		summary->dropped->samples = (uint64_t)fs_rows_integer(&rows, 6);
		summary->dropped->crashes = (uint64_t)fs_rows_integer(&rows, 7);
		int64_t id = fs_rows_integer(&rows, 0);
		size_t *place = fs_map_put(places, &id, sizeof id, sizeof *place, NULL);
		FS_NEED(place && fs_array_push(out, (struct fs_host_record){
							    .summary = summary,
							    .forgotten = fs_rows_integer(&rows, 8) }));
		*place = out->count - 1;
	}
	return fs_rows_check(&rows);
}

/* The one whose ID is in the first column; NULL if there is none. */
static struct fs_host_record *record_of(const struct fs_rows *rows, const struct fs_map *places,
					fs_host_records *hosts)
{
	int64_t id = fs_rows_integer(rows, 0);
	const size_t *place = fs_map_get(places, &id, sizeof id);
	return place ? &hosts->items[*place] : NULL;
}

static struct fs_error *read_limited(struct fs_db *db, struct fs_arena *arena, const struct fs_map *places,
				     fs_host_records *out)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db, "SELECT host, quota, count, last_time FROM limited ORDER BY host, quota", NULL);
	while (fs_rows_next(&rows)) {
		const struct fs_host_record *record = record_of(&rows, places, out);
		if (!record || record->summary->n_limited == FS_QUOTA_COUNT)
			continue;
		Fs__HostSummary *summary = record->summary;
		Fs__Limited *limited;
		FS_NEED((summary->limited || FS_ARENA_NEW(arena, summary->limited, FS_QUOTA_COUNT)) &&
			FS_MESSAGE_NEW(arena, limited, limited) &&
			(limited->limit = fs_rows_text(&rows, 1, arena)));
		limited->count = (uint64_t)fs_rows_integer(&rows, 2);
		limited->last_ns = fs_rows_integer(&rows, 3);
		summary->limited[summary->n_limited++] = limited;
	}
	return fs_rows_check(&rows);
}

/* One host's follow one another in one array, which all share. */
static struct fs_error *read_agents(struct fs_db *db, struct fs_arena *arena, const struct fs_map *places,
				    fs_host_records *out)
{
	int64_t left = 0;
	struct fs_agent_record *next;
	FS_TRY(fs_db_integer(db, "SELECT count(*) FROM agents", NULL, &left));
	FS_NEED(FS_ARENA_NEW(arena, next, (size_t)left));
	FS_ARRAY_EACH(record, out)
		record->agents = next;
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_scan(db,
					 "SELECT host, last_seen, message, presence FROM agents ORDER BY "
					 "host, last_seen DESC, instance",
					 NULL);
	while (left-- && fs_rows_next(&rows)) {
		struct fs_host_record *record = record_of(&rows, places, out);
		if (!record)
			continue;
		record->agents = record->agent_count++ ? record->agents : next;
		next->last_seen = fs_rows_integer(&rows, 1);
		next->presence = (enum fs_presence)fs_rows_integer(&rows, 3);
		FS_TRY(fs_rows_message(&rows, 2, arena, &fs__agent_status__descriptor, &next++->status));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sql_list_hosts(struct fs_db *db, struct fs_arena *arena, fs_host_records *out)
{
	FS_AUTO(map) struct fs_map places = { 0 };
	return read_hosts(db, arena, &places, out) ?: read_limited(db, arena, &places, out) ?: read_agents(db, arena, &places, out);
}

struct fs_error *fs_sql_note_release(struct fs_db *db, int64_t workload_id, const Fs__Workload *workload,
				     int64_t time)
{
	int64_t release = 0;
	FS_TRY(fs_db_intern(db, "SELECT id FROM releases WHERE service = ? AND name = ?",
			    "INSERT INTO releases (service, name, reported) VALUES (?, ?, ?)",
			    FS_VALUES(FS_TEXT(workload->service), FS_TEXT(workload->release), FS_INT(time)),
			    &release));
	return fs_db_run(db, "UPDATE workloads SET release_id = ? WHERE id = ?",
			 FS_VALUES(FS_INT(release), FS_INT(workload_id)));
}

struct fs_error *fs_sql_intern_source(struct fs_db *db, int64_t host, const Fs__Workload *workload,
				      int64_t now, int64_t *ret_id)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	int64_t workload_id = 0;
	FS_TRY(fs_message_pack(&workload->base, &packed));
	const struct fs_value *message = FS_VALUES(FS_BLOB(packed.data, packed.size));
	FS_TRY(fs_db_find_or_exclude(db, "SELECT id FROM workloads WHERE message = ?", message,
				     &workload_id));
	if (!workload_id) {
		FS_TRY(fs_db_insert(db, "INSERT INTO workloads (message) VALUES (?)", message, &workload_id));
		FS_TRY(fs_sql_note_release(db, workload_id, workload, now));
	}
	return fs_db_intern_own(db, "SELECT id FROM sources WHERE host = ? AND workload = ?",
				"INSERT INTO sources (host, workload) VALUES (?, ?)",
				FS_VALUES(FS_INT(host), FS_INT(workload_id)), ret_id);
}

#define SOURCE_COLUMNS "hosts.name, hosts.machine_id, workloads.message"
#define SOURCE_TABLES                                                                                        \
	"sources JOIN hosts ON hosts.id = sources.host JOIN workloads ON workloads.id = sources.workload"

struct fs_error *fs_sql_list_sources(struct fs_db *db, struct fs_arena *arena, fs_sources *out)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT " SOURCE_COLUMNS ","
			    " (SELECT min(first_time) FROM series WHERE source = sources.id),"
			    " (SELECT max(last_time) FROM series WHERE source = sources.id),"
			    " (SELECT min(time) FROM occurrences WHERE source = sources.id),"
			    " (SELECT max(time) FROM occurrences WHERE source = sources.id),"
			    " first_memory, last_memory FROM " SOURCE_TABLES " ORDER BY sources.id",
			    NULL);
	while (fs_rows_next(&rows)) {
		Fs__Host *host = NULL;
		FS_TRY(fs_sql_read_host(&rows, 0, arena, &host));
		struct fs_source source = {
			.host = host,
			.first_profile = fs_rows_integer(&rows, 3),
			.last_profile = fs_rows_integer(&rows, 4),
			.first_crash = fs_rows_integer(&rows, 5),
			.last_crash = fs_rows_integer(&rows, 6),
			.first_memory = fs_rows_integer(&rows, 7),
			.last_memory = fs_rows_integer(&rows, 8),
		};
		FS_TRY(fs_rows_message(&rows, 2, arena, &fs__workload__descriptor, &source.workload));
		FS_NEED(fs_array_push(out, source));
	}
	return fs_rows_check(&rows);
}

void fs_cleanup_source_matcher(struct fs_source_matcher *matcher)
{
	fs_map_fini(&matcher->by_id);
}

static struct fs_error *load_source(const struct fs_source_matcher *matcher, int64_t id,
				    struct fs_matched_source *source)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(matcher->db,
					  "SELECT " SOURCE_COLUMNS ", hosts.id, reported FROM " SOURCE_TABLES
					  " JOIN releases ON releases.id = release_id WHERE sources.id = ?",
					  FS_VALUES(FS_INT(id)));
	if (!fs_rows_next(&rows))
		return fs_rows_check(&rows) ?: fs_db_damaged(fs_error_new(FS_GONE, "a source is missing"));
	FS_TRY(fs_sql_read_host(&rows, 0, matcher->arena, &source->host));
	FS_TRY(fs_rows_message(&rows, 2, matcher->arena, &fs__workload__descriptor, &source->workload));
	source->host_id = fs_rows_integer(&rows, 3);
	source->release_reported = fs_rows_integer(&rows, 4);
	source->matches = fs_filter_matches(matcher->terms, source->host->name, source->workload);
	return NULL;
}

struct fs_error *fs_sql_match_source(struct fs_source_matcher *matcher, int64_t id,
				     const struct fs_matched_source **ret)
{
	bool added = false;
	struct fs_matched_source *source =
		fs_map_put(&matcher->by_id, &id, sizeof id, sizeof *source, &added);
	FS_NEED(source);
	if (added)
		FS_TRY(load_source(matcher, id, source));
	*ret = source->matches ? source : NULL;
	return NULL;
}
