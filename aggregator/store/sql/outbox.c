#include "aggregator/store/sql/tables.h"
#include "common/base/text.h"

#define PENDING_COLUMNS "id, attempts, outcome, message"

static struct fs_error *read_pending(const struct fs_rows *rows, struct fs_arena *arena,
				     struct fs_pending_alert *ret)
{
	FS_NEED(ret->id = fs_rows_text(rows, 0, arena));
	ret->attempts = (unsigned)fs_rows_integer(rows, 1);
	ret->outcome = (enum fs_alert_outcome)fs_rows_integer(rows, 2);
	return fs_rows_message(rows, 3, arena, &fs__alert__descriptor, &ret->alert);
}

static struct fs_error *read_all_pending(struct fs_rows *rows, struct fs_arena *arena, fs_pending_alerts *out)
{
	while (fs_rows_next(rows)) {
		struct fs_pending_alert pending = { 0 };
		FS_TRY(read_pending(rows, arena, &pending));
		FS_NEED(fs_array_push(out, pending));
	}
	return fs_rows_check(rows);
}

struct fs_error *fs_sql_next_alert(struct fs_db *db, const char *channel, int64_t now, struct fs_arena *arena,
				   struct fs_pending_alert *ret, int64_t *ret_due)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db,
					  "SELECT " PENDING_COLUMNS ", time FROM outbox"
					  " WHERE channel = ? AND outcome = 0 ORDER BY time, rowid LIMIT 1",
					  FS_VALUES(FS_TEXT(channel)));
	*ret_due = fs_rows_next(&rows) ? fs_rows_integer(&rows, 4) : FS_NEVER;
	return *ret_due > now ? fs_rows_check(&rows) : read_pending(&rows, arena, ret);
}

struct fs_error *fs_sql_list_held(struct fs_db *db, const char *channel, int64_t now, struct fs_arena *arena,
				  fs_pending_alerts *out, int64_t *ret_due)
{
	const struct fs_value *values = FS_VALUES(FS_TEXT(channel), FS_INT(now));
	FS_TRY(fs_db_integer(
		db, "SELECT min(time) FROM outbox WHERE channel = ? AND outcome IN (3, 4) AND time > ?",
		values, ret_due));
	*ret_due = *ret_due ?: FS_NEVER;
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT " PENDING_COLUMNS " FROM outbox"
			    " WHERE channel = ? AND outcome IN (3, 4) AND time <= ? ORDER BY outcome, rowid",
			    values);
	return read_all_pending(&rows, arena, out);
}

struct fs_error *fs_sql_list_open(struct fs_db *db, const char *channel, struct fs_arena *arena,
				  fs_pending_alerts *out)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT " PENDING_COLUMNS
			    " FROM outbox WHERE channel = ? AND open AND outcome = 1 ORDER BY rowid",
			    FS_VALUES(FS_TEXT(channel)));
	return read_all_pending(&rows, arena, out);
}

/* The end of an incident may be queued ahead. */
struct fs_error *fs_sql_measure_backlog(struct fs_db *db, const char *channel, int64_t now,
					struct fs_backlog *ret)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db,
					  "SELECT count(*), min(raised) FROM outbox INDEXED BY outbox_pending"
					  " WHERE channel = ? AND outcome = 0 AND raised <= ?",
					  FS_VALUES(FS_TEXT(channel), FS_INT(now)));
	if (fs_rows_next(&rows))
		*ret = (struct fs_backlog){ (uint64_t)fs_rows_integer(&rows, 0), fs_rows_integer(&rows, 1) };
	return fs_rows_check(&rows);
}

/* A close that has had no attempt waits for the end of a cool-down, or is due already. */
struct fs_error *fs_sql_hasten_alerts(struct fs_db *db, const char *channel, int64_t raised_after,
				      int64_t now)
{
	return fs_db_run(db,
			 "UPDATE outbox SET time = ?3 WHERE channel = ?1 AND raised > ?2 AND time > ?3"
			 " AND outcome IN (0, 3) AND (attempts > 0 OR type != 'close')",
			 FS_VALUES(FS_TEXT(channel), FS_INT(raised_after), FS_INT(now)));
}

/* One that was withdrawn while it was being sent is not tried again. */
struct fs_error *fs_sql_record_attempt(struct fs_db *db, const char *alert_id,
				       const struct fs_alert_attempt *attempt)
{
	if (attempt->closes_at)
		FS_TRY(fs_sql_schedule_close(db, alert_id, attempt->closes_at));
	return fs_db_run(db,
			 "UPDATE outbox SET outcome = ?1, time = ?2, error = ?3, attempts = attempts + 1"
			 " WHERE id = ?4 AND (outcome = 0 OR ?1 = 1)",
			 FS_VALUES(FS_INT(attempt->outcome), FS_INT(attempt->time), FS_TEXT(attempt->error),
				   FS_TEXT(alert_id)));
}

static struct fs_error *adopt(struct fs_db *db, const struct fs_alerting *alerting,
			      const struct fs_strings *served, const struct fs_route *route, size_t *count)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db, "SELECT rowid, channel, service FROM outbox WHERE outcome IN (0, 3, 4) ORDER BY rowid",
		NULL);
	while (fs_rows_next(&rows)) {
		const char *channel = fs_rows_text(&rows, 1, &arena),
			   *service = fs_rows_text(&rows, 2, &arena);
		FS_NEED(channel && service);
		if (!fs_route_may_adopt(alerting, served, route, channel, service))
			continue;
		FS_TRY(fs_db_run(
			db,
			"UPDATE outbox SET channel = ?1, time = iif(outcome != 0, time, 0), attempts = 0"
			" WHERE rowid = ?2 AND NOT EXISTS (SELECT 1 FROM outbox AS owed"
			" WHERE owed.event = outbox.event AND owed.channel = ?1)",
			FS_VALUES(FS_TEXT(route->channel), FS_INT(fs_rows_integer(&rows, 0)))));
		*count += fs_db_changes(db);
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sql_adopt_alerts(struct fs_db *db, const struct fs_alerting *alerting,
				     const struct fs_strings *served, size_t *ret_count)
{
	*ret_count = 0;
	for (size_t i = 0; i < alerting->route_count; i++)
		FS_TRY(adopt(db, alerting, served, &alerting->routes[i], ret_count));
	return NULL;
}

struct fs_error *fs_sql_list_alerts(struct fs_db *db, const struct fs_filter *filter, struct fs_arena *arena,
				    fs_alert_records *out)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_scan(db,
			   "SELECT " PENDING_COLUMNS ", channel, time, error,"
			   " outcome = 1 OR coalesce((SELECT outcome = 1 FROM outbox AS whole WHERE "
			   "whole.id = outbox.digest),"
			   "  outcome = 5)" /* retention removes only a digest that was delivered */
			   " FROM outbox WHERE raised >= ? AND raised < ? ORDER BY raised DESC, rowid DESC",
			   FS_VALUES(FS_INT(filter->since), FS_INT(filter->until)));
	while (fs_rows_next(&rows)) {
		struct fs_pending_alert pending = { 0 };
		Fs__AlertRecord *record;
		FS_TRY(read_pending(&rows, arena, &pending));
		FS_NEED(FS_MESSAGE_NEW(arena, record, alert_record) &&
			(record->channel = fs_rows_text(&rows, 4, arena)) &&
			(record->error = fs_rows_text(&rows, 6, arena)) && fs_array_push(out, record));
		record->id = pending.id;
		record->alert = (Fs__Alert *)pending.alert;
		record->alert->n_digest = 0;
		record->attempts = pending.attempts;
		record->state = fs_alert_outcome_name(pending.outcome);
		record->time_ns = fs_rows_integer(&rows, 5);
		record->delivered = fs_rows_integer(&rows, 7);
	}
	return fs_rows_check(&rows);
}
