#include "aggregator/store/sqlite/tables.h"
#include "common/base/random.h"
#include "common/base/text.h"

struct fs_error *fs_sqlite_put_alert(struct fs_db *db, const char *channel, int64_t signature,
				     const Fs__Alert *alert)
{
	uint8_t random[16];
	char id[sizeof "msg_" + 2 * sizeof random] = "msg_";
	fs_random_bytes(random, sizeof random);
	fs_text_hex(id + strlen(id), random, sizeof random);
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_pack(&alert->base, &packed));
	/* Due at time 0: at once, whatever the clock does meanwhile. */
	return fs_db_run(db,
			 "INSERT INTO outbox (id, channel, signature, message, time) VALUES (?, ?, ?, ?, 0)",
			 FS_VALUES(FS_TEXT(id), FS_TEXT(channel), FS_INT(signature),
				   FS_BLOB(packed.data, packed.size)));
}

struct fs_error *fs_sqlite_next_alert(struct fs_db *db, const char *channel, int64_t now,
				      struct fs_arena *arena, struct fs_pending_alert *ret, int64_t *ret_due)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db,
					  "SELECT time, id, attempts, message FROM outbox WHERE channel = ? "
					  "AND outcome = 0 ORDER BY time, rowid LIMIT 1",
					  FS_VALUES(FS_TEXT(channel)));
	*ret_due = fs_rows_next(&rows) ? fs_rows_integer(&rows, 0) : FS_NEVER;
	if (*ret_due > now)
		return fs_rows_check(&rows);
	FS_NEED(ret->id = fs_rows_text(&rows, 1, arena));
	ret->attempts = (unsigned)fs_rows_integer(&rows, 2);
	return fs_rows_message(&rows, 3, arena, &fs__alert__descriptor, &ret->alert);
}

struct fs_error *fs_sqlite_record_attempt(struct fs_db *db, const char *alert_id,
					  const struct fs_alert_attempt *attempt)
{
	return fs_db_run(
		db,
		"UPDATE outbox SET outcome = ?, time = ?, error = ?, attempts = attempts + 1 WHERE id = ?",
		FS_VALUES(FS_INT(attempt->outcome), FS_INT(attempt->time), FS_TEXT(attempt->error),
			  FS_TEXT(alert_id)));
}

struct fs_error *fs_sqlite_adopt_alerts(struct fs_db *db, const struct fs_strings *channels,
					size_t *ret_count)
{
	FS_AUTO(buffer) struct fs_buffer all = { 0 };
	for (size_t i = 0; i < channels->count; i++)
		fs_buffer_printf(&all, " %s ", channels->items[i]);
	FS_TRY(fs_buffer_check(&all));
	*ret_count = 0;
	for (size_t i = 0; i < channels->count; i++) {
		FS_TRY(fs_db_run(db,
				 "UPDATE outbox SET channel = ?1, time = 0, attempts = 0 WHERE rowid IN ("
				 " SELECT min(rowid) FROM outbox WHERE outcome = 0"
				 " AND NOT instr(?2, ' ' || channel || ' ')"
				 " AND signature NOT IN (SELECT signature FROM outbox WHERE channel = ?1)"
				 " GROUP BY signature)",
				 FS_VALUES(FS_TEXT(channels->items[i]), FS_TEXT(fs_buffer_text(&all)))));
		*ret_count += (size_t)sqlite3_changes(db->handle);
	}
	return NULL;
}
