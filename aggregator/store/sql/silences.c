/* Agents that fall silent, return, or are forgotten. */
#include "aggregator/store/sql/tables.h"
#include "common/base/text.h"

_Static_assert(FS_AGENT_EXPECTED == 1 && FS_AGENT_SILENT == 2, "the presences in the SQL below");

struct fs_error *fs_sql_raise_silences(struct fs_db *db, const struct fs_alerting *alerting,
				       fs_agent_records *agents, int64_t now)
{
	FS_ARRAY_EACH(agent, agents) {
		const Fs__AgentStatus *status = agent->status;
		FS_TRY(fs_db_run(db,
				 "UPDATE agents SET presence = 2"
				 " WHERE host = (SELECT id FROM hosts WHERE name = ? AND machine_id = ?)"
				 " AND instance = ? AND last_seen = ? AND presence = 1",
				 FS_VALUES(FS_TEXT(status->host->name), FS_TEXT(status->host->machine_id),
					   FS_TEXT(status->instance), FS_INT(agent->last_seen))));
		if (!fs_db_changes(db))
			continue;
		agent->presence = FS_AGENT_SILENT;
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		Fs__Alert *alert = NULL;
		FS_TRY(fs_alert_of_agent(&arena, FS_ALERT_SILENT, now, status, agent->last_seen, &alert));
		FS_TRY(fs_sql_raise_silence(db, alerting, alert));
	}
	return NULL;
}

struct fs_error *fs_sql_note_return(struct fs_db *db, int64_t host, const struct fs_delivery *delivery,
				    struct fs_receipt *receipt)
{
	const Fs__AgentStatus *status = delivery->status;
	int64_t last_seen = 0;
	FS_TRY(fs_db_integer(db,
			     "SELECT last_seen FROM agents WHERE host = ? AND instance = ? AND presence = 2",
			     FS_VALUES(FS_INT(host), FS_TEXT(status->instance)), &last_seen));
	if (!last_seen)
		return NULL;
	FS_TRY(fs_db_exclude(db));
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Alert *alert = NULL;
	FS_TRY(fs_alert_of_agent(&arena, FS_ALERT_RETURNED, delivery->now, status, last_seen, &alert));
	FS_TRY(fs_sql_raise_return(db, delivery->alerting, alert));
	FS_NEED(fs_array_push(&receipt->news,
			      (struct fs_news){ FS_ALERT_RETURNED, "its agent reports again", "" }));
	size_t closed = 0;
	return fs_sql_end_silence(db, fs_agent_key(status->host, status->instance), alert->reason,
				  delivery->now, &closed);
}

struct fs_error *fs_sql_end_dropped(struct fs_rows *rows, const char *reason, int64_t now, uint64_t *count,
				    size_t *closed)
{
	for (; fs_rows_next(rows); ++*count) {
		if (fs_rows_integer(rows, 0) != FS_AGENT_SILENT)
			continue;
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		Fs__AgentStatus *status = NULL;
		FS_TRY(fs_rows_message(rows, 1, &arena, &fs__agent_status__descriptor, &status));
		FS_TRY(fs_sql_end_silence(rows->db, fs_agent_key(status->host, status->instance), reason, now,
					  closed));
	}
	return fs_rows_check(rows);
}

struct fs_error *fs_sql_drop_agents(struct fs_db *db, int64_t host, int64_t before, const char *reason,
				    int64_t now, size_t *closed)
{
	/* Each status comes here, and RETURNING is dear even for no rows. */
	int64_t any = 0;
	FS_TRY(fs_db_integer(db, "SELECT 1 FROM agents WHERE host = ? AND last_seen < ?",
			     FS_VALUES(FS_INT(host), FS_INT(before)), &any));
	if (!any)
		return NULL;
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db, "DELETE FROM agents WHERE host = ? AND last_seen < ? RETURNING " FS_DROPPED_AGENT,
		FS_VALUES(FS_INT(host), FS_INT(before)));
	return fs_sql_end_dropped(&rows, reason, now, &(uint64_t){ 0 }, closed);
}

struct fs_error *fs_sql_forget_hosts(struct fs_db *db, const Fs__Host *const *hosts, size_t count,
				     const char *reason, int64_t now, size_t *ret_closed)
{
	*ret_closed = 0;
	for (size_t i = 0; i < count; i++) {
		int64_t id = 0;
		FS_TRY(fs_db_integer(db, "SELECT id FROM hosts WHERE name = ? AND machine_id = ?",
				     FS_VALUES(FS_TEXT(hosts[i]->name), FS_TEXT(hosts[i]->machine_id)), &id));
		FS_TRY(fs_sql_drop_agents(db, id, FS_NEVER, reason, now, ret_closed));
		FS_TRY(fs_db_run(db, "UPDATE hosts SET forgotten = TRUE WHERE id = ?",
				 FS_VALUES(FS_INT(id))));
	}
	return NULL;
}
