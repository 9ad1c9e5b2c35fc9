#include "aggregator/store/sql/tables.h"
#include "common/base/random.h"
#include "common/base/text.h"

#define RANDOM_SIZE ((size_t)16)

/* A partial index serves only a statement that spells out the same numbers. */
_Static_assert(FS_ALERT_PENDING == 0 && FS_ALERT_DELIVERED == 1 && FS_ALERT_HELD_BY_FLOOD == 3 &&
		       FS_ALERT_HELD_BY_BASELINE == 4 && FS_ALERT_DIGESTED == 5 && FS_ALERT_WITHDRAWN == 6,
	       "the outcomes in the SQL of the outbox");

struct id {
	char text[sizeof "msg_" + 2 * RANDOM_SIZE];
};

static struct id new_id(void)
{
	uint8_t random[RANDOM_SIZE];
	struct id id = { "msg_" };
	fs_random_bytes(random, sizeof random);
	fs_text_hex(id.text + strlen(id.text), random, sizeof random);
	return id;
}

/* As the table has them. Zeroed, it is pending and due at once. */
struct entry {
	struct id id;
	const char *channel, *event;
	const Fs__Alert *alert;
	int64_t signature, due;
	enum fs_alert_outcome outcome;
	bool alone, open;
};

static struct fs_error *insert(struct fs_db *db, struct entry *entry)
{
	const Fs__Alert *alert = entry->alert;
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_pack(&alert->base, &packed));
	entry->id = new_id();
	struct fs_agent_key agent = { "" };
	if (alert->silence && !alert->closed_ns)
		agent = fs_agent_key(alert->silence->host, alert->silence->instance);
	return fs_db_run(db,
			 "INSERT INTO outbox (id, channel, event, signature, message, outcome, time,"
			 " alone, open, type, service, raised, agent)"
			 " VALUES (?, ?, ?, nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''))",
			 FS_VALUES(FS_TEXT(entry->id.text), FS_TEXT(entry->channel), FS_TEXT(entry->event),
				   FS_INT(entry->signature), FS_BLOB(packed.data, packed.size),
				   FS_INT(entry->outcome), FS_INT(entry->due), FS_BOOL(entry->alone),
				   FS_BOOL(entry->open), FS_TEXT(alert->closed_ns ? "close" : alert->type),
				   FS_TEXT(fs_alert_service(alert)),
				   FS_INT(alert->closed_ns ?: alert->time_ns), FS_TEXT(agent.text)));
}

/* Exceptions and agents take nothing from the burst of other alerts, so that a flood of them delays no crash.
 */
static struct fs_error *measure_load(struct fs_db *db, const char *channel, const Fs__Alert *alert,
				     struct fs_channel_load *load)
{
	const struct fs_value *values =
		FS_VALUES(FS_TEXT(channel), FS_INT(alert->time_ns - FS_BURST_WINDOW), FS_TEXT(alert->type));
	FS_TRY(fs_db_integer(db,
			     "SELECT count(*) FROM outbox WHERE channel = ? AND alone AND raised > ?"
			     " AND (type = ? OR type != '" FS_ALERT_EXCEPTION "' AND agent IS NULL)",
			     values, (int64_t *)&load->sent_alone));
	return fs_db_integer(
		db, "SELECT min(time) FROM outbox WHERE channel = ? AND outcome IN (3, 4) AND outcome = 3",
		values, &load->digest_due);
}

/*
 * A close that is still being retried would end the new incident, and an earlier alert of the same kind is
 * the same incident. PagerDuty has one for all kinds, so no close at all may follow.
 */
static struct fs_error *supersede(struct fs_db *db, const struct entry *entry)
{
	const Fs__Alert *alert = entry->alert;
	const struct fs_value *values =
		FS_VALUES(FS_INT(entry->signature), FS_TEXT(entry->channel), FS_TEXT(alert->type),
			  FS_TEXT(fs_alert_service(alert)), FS_INT(alert->time_ns));
	FS_TRY(fs_db_run(db,
			 "UPDATE outbox SET outcome = 6, time = ?5"
			 " WHERE signature = ?1 AND channel = ?2 AND type = 'close' AND outcome = 0",
			 values));
	return fs_db_run(db,
			 "UPDATE outbox SET open = FALSE WHERE signature = ? AND channel = ? AND type = ? "
			 "AND service = ?"
			 " AND outcome = 1",
			 values);
}

static struct fs_error *is_in_audience(struct fs_db *db, const struct fs_route *route, int64_t signature,
				       const char *service, enum fs_audience audience, bool *ret)
{
	*ret = fs_route_takes(route, service) && (audience != FS_TO_UNTOLD || route->services.count);
	if (!*ret || audience == FS_TO_ALL)
		return NULL;
	int64_t owed = 0;
	FS_TRY(fs_db_integer(db,
			     audience == FS_TO_UNTOLD
				     ? "SELECT count(*) = 0 FROM outbox WHERE signature = ? AND channel = ?"
				     : "SELECT max(raised) < (SELECT regressed FROM signatures WHERE id = ?1)"
				       " FROM outbox WHERE signature = ?1 AND channel = ?2",
			     FS_VALUES(FS_INT(signature), FS_TEXT(route->channel)), &owed));
	*ret = owed;
	return NULL;
}

struct fs_error *fs_sql_count_audience(struct fs_db *db, const struct fs_alerting *alerting,
				       int64_t signature, const char *service, enum fs_audience audience,
				       size_t *ret)
{
	*ret = 0;
	for (size_t i = 0; i < alerting->route_count; i++) {
		bool owed = false;
		FS_TRY(is_in_audience(db, &alerting->routes[i], signature, service, audience, &owed));
		*ret += owed;
	}
	return NULL;
}

struct fs_error *fs_sql_raise_alert(struct fs_db *db, const struct fs_alerting *alerting, int64_t signature,
				    const Fs__Alert *alert, enum fs_audience audience)
{
	struct id event = new_id();
	struct fs_channel_load load = { 0 };
	FS_TRY(fs_db_exclude(db));
	FS_TRY(fs_sql_baseline_end(db, fs_alert_service(alert), &load.baseline_end));
	for (size_t i = 0; i < alerting->route_count; i++) {
		const struct fs_route *route = &alerting->routes[i];
		bool owed = false;
		FS_TRY(is_in_audience(db, route, signature, fs_alert_service(alert), audience, &owed));
		if (!owed)
			continue;
		struct entry entry = { .channel = route->channel,
				       .event = event.text,
				       .alert = alert,
				       .signature = signature,
				       .open = signature && route->has_incidents };
		FS_TRY(measure_load(db, route->channel, alert, &load));
		entry.outcome = fs_alert_admit(&alerting->rules, alert, &load, &entry.due);
		entry.alone = entry.outcome == FS_ALERT_PENDING;
		if (entry.open && entry.alone)
			FS_TRY(supersede(db, &entry));
		FS_TRY(insert(db, &entry));
	}
	return NULL;
}

static struct fs_error *tell_of_agent(struct fs_db *db, const struct fs_alerting *alerting,
				      const struct fs_route *route, const struct id *event,
				      const Fs__Alert *alert)
{
	struct entry entry = {
		.channel = route->channel, .event = event->text, .alert = alert, .open = route->has_incidents
	};
	struct fs_channel_load load = { 0 };
	FS_TRY(measure_load(db, route->channel, alert, &load));
	entry.outcome = fs_alert_admit(&alerting->rules, alert, &load, &entry.due);
	entry.alone = entry.outcome == FS_ALERT_PENDING;
	return insert(db, &entry);
}

/* Sent late, it would say what is no longer so. */
static struct fs_error *withdraw(struct fs_db *db, const struct fs_agent_key *agent, const char *type,
				 int64_t now)
{
	return fs_db_run(
		db,
		"UPDATE outbox SET outcome = 6, time = ? WHERE agent = ? AND type = ? AND outcome IN (0, 3)",
		FS_VALUES(FS_INT(now), FS_TEXT(agent->text), FS_TEXT(type)));
}

struct fs_error *fs_sql_raise_silence(struct fs_db *db, const struct fs_alerting *alerting, Fs__Alert *alert)
{
	struct id event = new_id();
	struct fs_agent_key agent = fs_agent_key(alert->silence->host, alert->silence->instance);
	FS_TRY(withdraw(db, &agent, FS_ALERT_RETURNED, alert->time_ns));
	for (size_t i = 0; i < alerting->route_count; i++) {
		const struct fs_route *route = &alerting->routes[i];
		alert->evidence->workload->service = fs_route_choose_service(route, alert->silence);
		if (alert->evidence->workload->service)
			FS_TRY(tell_of_agent(db, alerting, route, &event, alert));
	}
	return NULL;
}

struct fs_error *fs_sql_raise_return(struct fs_db *db, const struct fs_alerting *alerting, Fs__Alert *alert)
{
	struct id event = new_id();
	struct fs_agent_key agent = fs_agent_key(alert->silence->host, alert->silence->instance);
	for (size_t i = 0; i < alerting->route_count; i++) {
		const struct fs_route *route = &alerting->routes[i];
		/* The last that it has or may have heard of the agent: a post that failed may have arrived.
		 */
		int64_t told = 0;
		FS_TRY(fs_db_integer(db,
				     "SELECT type = '" FS_ALERT_SILENT
				     "' FROM outbox WHERE agent = ? AND channel = ?"
				     " AND (outcome IN (0, 1, 5) OR outcome = 6 AND type = '" FS_ALERT_SILENT
				     "' AND attempts > 0)"
				     " ORDER BY rowid DESC LIMIT 1",
				     FS_VALUES(FS_TEXT(agent.text), FS_TEXT(route->channel)), &told));
		alert->evidence->workload->service = fs_route_choose_service(route, alert->silence) ?: "";
		if (told && !route->has_incidents)
			FS_TRY(tell_of_agent(db, alerting, route, &event, alert));
	}
	return NULL;
}

struct fs_error *fs_sql_broadcast_alert(struct fs_db *db, const struct fs_alerting *alerting,
					const Fs__Alert *alert)
{
	struct id event = new_id();
	for (size_t i = 0; i < alerting->route_count; i++)
		FS_TRY(insert(db, &(struct entry){ .channel = alerting->routes[i].channel,
						   .event = event.text,
						   .alert = alert }));
	return NULL;
}

#define CLOSE_COLUMNS "message, channel, event, signature, id"

/* For the alert in the current row. */
static struct fs_error *insert_close(const struct fs_rows *rows, const char *reason, int64_t time,
				     int64_t due)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Alert *alert = NULL;
	FS_TRY(fs_rows_message(rows, 0, &arena, &fs__alert__descriptor, &alert));
	struct entry entry = { .channel = fs_rows_text(rows, 1, &arena),
			       .event = fs_rows_text(rows, 2, &arena),
			       .alert = alert,
			       .signature = fs_rows_integer(rows, 3),
			       .due = due };
	FS_NEED(entry.channel && entry.event && (alert->closes = fs_rows_text(rows, 4, &arena)));
	alert->reason = reason;
	alert->closed_ns = time;
	return insert(rows->db, &entry);
}

/*
 * `rows` are the open ones. One that is still pending may have arrived all the same, so it is both withdrawn
 * and closed.
 */
static struct fs_error *close_rows(struct fs_rows *rows, const char *reason, int64_t time, size_t *count)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	while (fs_rows_next(rows)) {
		const char *id = fs_rows_text(rows, 4, &arena);
		FS_NEED(id);
		FS_TRY(insert_close(rows, reason, time, 0));
		FS_TRY(fs_db_run(rows->db,
				 "UPDATE outbox SET open = FALSE, time = iif(outcome != 0, time, ?),"
				 " outcome = iif(outcome != 0, outcome, 6) WHERE id = ?",
				 FS_VALUES(FS_INT(time), FS_TEXT(id))));
		++*count;
	}
	return fs_rows_check(rows);
}

/* A digest's incident ends with that of the last crash or silence which it lists. */
struct fs_error *fs_sql_close_incidents(struct fs_db *db, int64_t signature, const Fs__Event *event,
					size_t *ret_count)
{
	const struct fs_value *values = FS_VALUES(FS_INT(signature), FS_INT(event->time_ns));
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT " CLOSE_COLUMNS " FROM outbox"
			    " WHERE open AND outcome IN (0, 1) AND (signature = ?1"
			    "  OR id IN (SELECT digest FROM outbox WHERE signature = ?1 AND open)"
			    "  AND NOT EXISTS (SELECT 1 FROM outbox AS listed"
			    "   WHERE listed.digest = outbox.id AND listed.open AND listed.signature IS "
			    "DISTINCT FROM ?1))"
			    " ORDER BY raised, rowid",
			    values);
	*ret_count = 0;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *reason = fs_arena_printf(&arena, "It was %s by %s.", event->action,
					     event->actor ? event->actor->user : "an operator");
	FS_NEED(reason);
	FS_TRY(close_rows(&rows, reason, event->time_ns, ret_count));
	FS_TRY(fs_db_run(
		db, "UPDATE outbox SET outcome = 6, time = ?2 WHERE signature = ?1 AND outcome IN (3, 4)",
		values));
	return fs_db_run(db, "UPDATE outbox SET open = FALSE WHERE signature = ? AND open", values);
}

struct fs_error *fs_sql_end_silence(struct fs_db *db, struct fs_agent_key agent, const char *reason,
				    int64_t now, size_t *closed)
{
	const struct fs_value *values = FS_VALUES(FS_TEXT(agent.text));
	FS_TRY(fs_db_exclude(db));
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"SELECT " CLOSE_COLUMNS " FROM outbox WHERE open AND outcome IN (0, 1)"
		" AND id IN (SELECT coalesce(digest, id) FROM outbox WHERE agent = ?1 AND open)"
		" AND NOT EXISTS (SELECT 1 FROM outbox AS listed"
		"  WHERE listed.digest = outbox.id AND listed.open AND listed.agent IS DISTINCT FROM ?1)",
		values);
	FS_TRY(close_rows(&rows, reason, now, closed));
	FS_TRY(withdraw(db, &agent, FS_ALERT_SILENT, now));
	return fs_db_run(db, "UPDATE outbox SET open = FALSE WHERE agent = ? AND open", values);
}

struct fs_error *fs_sql_schedule_close(struct fs_db *db, const char *alert_id, int64_t time)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db, "SELECT " CLOSE_COLUMNS " FROM outbox WHERE id = ?",
					  FS_VALUES(FS_TEXT(alert_id)));
	if (!fs_rows_next(&rows))
		return fs_rows_check(&rows);
	return insert_close(&rows, "Its cool-down is over.", time, time);
}

/* It takes the event of its first member, so that no channel which had the members adopts it. */
static struct fs_error *put_part(struct fs_db *db, const char *channel, const struct fs_digest_part *part)
{
	struct entry entry = { .channel = channel, .event = "", .alert = part->alert, .due = part->due };
	FS_TRY(insert(db, &entry));
	for (size_t i = 0; i < part->member_count; i++) {
		FS_TRY(fs_db_run(db,
				 "UPDATE outbox SET outcome = 5, time = ?, digest = ? WHERE id = ? AND "
				 "outcome IN (3, 4)",
				 FS_VALUES(FS_INT(part->alert->time_ns), FS_TEXT(entry.id.text),
					   FS_TEXT(part->members[i].id))));
		if (!fs_db_changes(db))
			return fs_error_new(FS_UNAVAILABLE, "an alert of the digest is no longer held");
	}
	return fs_db_run(db,
			 "UPDATE outbox SET event = (SELECT event FROM outbox WHERE id = ?1),"
			 " open = EXISTS (SELECT 1 FROM outbox WHERE digest = ?2 AND open) WHERE id = ?2",
			 FS_VALUES(FS_TEXT(part->members[0].id), FS_TEXT(entry.id.text)));
}

struct fs_error *fs_sql_put_digest(struct fs_db *db, const char *channel, const fs_digest_parts *parts)
{
	FS_ARRAY_EACH(part, parts)
		FS_TRY(put_part(db, channel, part));
	return NULL;
}
