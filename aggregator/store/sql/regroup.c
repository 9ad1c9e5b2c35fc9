#include "aggregator/store/sql/tables.h"

struct fs_error *fs_sql_get_rules(struct fs_db *db, struct fs_arena *arena, const char **ret)
{
	FS_AUTO(rows) struct fs_rows rows = fs_db_query(db, "SELECT text FROM grouping_rules", NULL);
	FS_NEED(*ret = fs_rows_next(&rows) ? fs_rows_text(&rows, 0, arena) : "");
	return fs_rows_check(&rows);
}

struct fs_error *fs_sql_find_owner(struct fs_db *db, const struct fs_hash *fingerprint,
				   struct fs_arena *arena, const char **ret)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db, "SELECT public_id FROM fingerprints JOIN signatures ON id = signature WHERE hash = ?",
		FS_VALUES(FS_BLOB(fingerprint, sizeof *fingerprint)));
	FS_NEED(*ret = fs_rows_next(&rows) ? fs_rows_text(&rows, 0, arena) : "");
	return fs_rows_check(&rows);
}

struct occasion {
	int64_t now;
	bool by_symbols;
};

static struct fs_error *note(struct fs_db *db, int64_t signature, struct occasion occasion,
			     const char *action, const char *words, const char *other)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_buffer_printf(&text, "New %s %s %s.", occasion.by_symbols ? "symbols" : "rules", words, other);
	FS_TRY(fs_buffer_check(&text));
	Fs__Event event = FS__EVENT__INIT;
	event.action = action;
	event.time_ns = occasion.now;
	event.text = fs_buffer_text(&text);
	return fs_sql_add_event(db, signature, &event);
}

/* An alias of the same fingerprint becomes a signature again, so that undoing a rule undoes its merges. */
static struct fs_error *choose_id(struct fs_db *db, struct fs_hash hash,
				  char id[static FS_SIGNATURE_ID_LENGTH + 1])
{
	for (int64_t taken = 1; taken; hash = fs_hash_bytes(&hash, sizeof hash))
		FS_TRY(fs_db_integer(db, "SELECT 1 FROM signatures WHERE public_id = ?",
				     FS_VALUES(FS_TEXT(fs_signature_id(&hash, id))), &taken));
	return fs_db_run(db, "DELETE FROM aliases WHERE public_id = ?", FS_VALUES(FS_TEXT(id)));
}

static struct fs_error *split_off(struct fs_db *db, const struct fs_new_group *group,
				  struct occasion occasion, int64_t *ret)
{
	char id[FS_SIGNATURE_ID_LENGTH + 1];
	int64_t parent = 0;
	struct fs_standing standing;
	FS_TRY(fs_sql_need_signature(db, group->parent, &parent));
	FS_TRY(fs_sql_load_standing(db, parent, &standing));
	FS_TRY(choose_id(db, group->fingerprint, id));
	FS_TRY(fs_db_insert(db,
			    "INSERT INTO signatures (public_id, title, kind, first_seen, last_seen)"
			    " SELECT ?, ?, kind, first_seen, last_seen FROM signatures WHERE id = ?",
			    FS_VALUES(FS_TEXT(id), FS_TEXT(group->title), FS_INT(parent)), ret));
	FS_TRY(fs_sql_save_standing(db, *ret, &standing));
	return note(db, *ret, occasion, "split", "split it off", group->parent)
		       ?: note(db, parent, occasion, "split", "moved some of its deaths to", id);
}

static struct fs_error *note_naming(struct fs_db *db, int64_t signature, const char *title,
				    struct occasion occasion)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db, "SELECT title FROM signatures WHERE id = ? AND title != ?",
					  FS_VALUES(FS_INT(signature), FS_TEXT(title)));
	if (!fs_rows_next(&rows))
		return fs_rows_check(&rows);
	const char *before = fs_rows_text(&rows, 0, &arena);
	FS_NEED(before);
	return note(db, signature, occasion, "named", "replaced its title, which was:", before);
}

static struct fs_error *keep(struct fs_db *db, const struct fs_new_group *group, struct occasion occasion,
			     int64_t *ret)
{
	FS_TRY(fs_sql_need_signature(db, group->keeps, ret));
	if (occasion.by_symbols)
		FS_TRY(note_naming(db, *ret, group->title, occasion));
	const struct fs_value *values = FS_VALUES(FS_INT(*ret), FS_TEXT(group->title));
	FS_TRY(fs_db_run(db, "DELETE FROM fingerprints WHERE signature = ?", values));
	return fs_db_run(db, "UPDATE signatures SET title = ?2 WHERE id = ?1", values);
}

static struct fs_error *move(struct fs_db *db, uint64_t report, int64_t signature)
{
	const struct fs_value *values = FS_VALUES(FS_INT(report), FS_INT(signature));
	int64_t has_trail = 0;
	FS_TRY(fs_db_integer(db, "SELECT trail IS NOT NULL FROM occurrences WHERE id = ?", values,
			     &has_trail));
	if (has_trail)
		FS_TRY(fs_db_run(
			db,
			"UPDATE occurrences SET signature = ?2 WHERE detail = 0"
			" AND (signature, trail) = (SELECT signature, trail FROM occurrences WHERE id = ?1)",
			values));
	return fs_db_run(db, "UPDATE occurrences SET signature = ?2 WHERE id = ?1", values);
}

/* Tells an open signature of the fix that its twin got, as if the two had always been one. */
static struct fs_error *share_fix(struct fs_db *db, int64_t signature, struct fs_standing *open,
				  int64_t resolved, int64_t now)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"SELECT message FROM occurrences JOIN sources ON sources.id = source"
		" JOIN workloads ON workloads.id = workload JOIN releases ON releases.id = release_id"
		" WHERE signature = ? AND iif(name = '', process_start, reported) > ? ORDER BY time LIMIT 1",
		FS_VALUES(FS_INT(signature), FS_INT(resolved)));
	Fs__Event event = FS__EVENT__INIT;
	event.time_ns = now;
	if (fs_rows_next(&rows))
		FS_TRY(fs_rows_message(&rows, 0, &arena, &fs__workload__descriptor, &event.workload));
	FS_TRY(fs_rows_check(&rows));
	if (!fs_standing_share_fix(open, resolved, &event))
		return NULL;
	size_t closed = 0;
	return open->regressed ? fs_sql_add_event(db, signature, &event)
			       : fs_sql_close_incidents(db, signature, &event, &closed);
}

static struct fs_error *merge(struct fs_db *db, const char *id, int64_t survivor, struct occasion occasion)
{
	static const char *const statements[] = {
		"UPDATE occurrences SET signature = ?2 WHERE signature = ?1",
		"UPDATE history SET signature = ?2 WHERE signature = ?1",
		"UPDATE outbox SET signature = ?2 WHERE signature = ?1",
		"UPDATE aliases SET signature = ?2 WHERE signature = ?1",
		"INSERT INTO aliases SELECT public_id, ?2 FROM signatures WHERE id = ?1",
		"DELETE FROM fingerprints WHERE signature = ?1",
		"DELETE FROM signature_services WHERE signature = ?1",
		"DELETE FROM signatures WHERE id = ?1",
	};
	int64_t other = 0;
	struct fs_standing merged, others;
	FS_TRY(fs_sql_need_signature(db, id, &other));
	FS_TRY(fs_sql_load_standing(db, survivor, &merged));
	FS_TRY(fs_sql_load_standing(db, other, &others));
	if (occasion.by_symbols && merged.resolved && !merged.regressed && !others.resolved)
		FS_TRY(share_fix(db, other, &others, merged.resolved, occasion.now));
	else if (occasion.by_symbols && others.resolved && !others.regressed && !merged.resolved)
		FS_TRY(share_fix(db, survivor, &merged, others.resolved, occasion.now));
	fs_standing_merge(&merged, &others);
	for (size_t i = 0; i < FS_COUNT(statements); i++)
		FS_TRY(fs_db_run(db, statements[i], FS_VALUES(FS_INT(other), FS_INT(survivor))));
	return fs_sql_save_standing(db, survivor, &merged)
		       ?: note(db, survivor, occasion, "merged", "merged it with", id);
}

/* Computes anew all that follows from its occurrences. */
static struct fs_error *settle(struct fs_db *db, int64_t signature)
{
	const struct fs_value *values = FS_VALUES(FS_INT(signature));
	FS_TRY(fs_db_run(db, "DELETE FROM signature_services WHERE signature = ?", values));
	FS_TRY(fs_db_run(
		db,
		"INSERT INTO signature_services SELECT DISTINCT ?1, service FROM sources"
		" JOIN workloads ON workloads.id = workload JOIN releases ON releases.id = release_id"
		" WHERE sources.id IN (SELECT source FROM occurrences WHERE signature = ?1)",
		values));
	return fs_db_run(db,
			 "UPDATE signatures SET usual_measured = 0,"
			 " first_seen = (SELECT min(time) FROM occurrences WHERE signature = ?1),"
			 " last_seen = (SELECT max(time) FROM occurrences WHERE signature = ?1),"
			 " example = (SELECT min(+id) FROM occurrences WHERE signature = ?1 AND detail > 0)"
			 " WHERE id = ?1",
			 values);
}

struct fs_error *fs_sql_regroup(struct fs_db *db, const struct fs_regrouping *regrouping, int64_t now)
{
	FS_AUTO(free) int64_t *ids = calloc(regrouping->groups.count + 1, sizeof *ids);
	FS_NEED(ids);
	struct occasion occasion = { now, !regrouping->rules };
	for (size_t i = 0; i < regrouping->groups.count; i++) {
		const struct fs_new_group *group = &regrouping->groups.items[i];
		FS_TRY(group->keeps ? keep(db, group, occasion, &ids[i])
				    : split_off(db, group, occasion, &ids[i]));
	}
	FS_ARRAY_EACH(moved, &regrouping->moves)
		FS_TRY(move(db, moved->report, ids[moved->group]));
	FS_ARRAY_EACH(merged, &regrouping->merges)
		FS_TRY(merge(db, merged->id, ids[merged->group], occasion));
	FS_ARRAY_EACH(mapping, &regrouping->mappings)
		FS_TRY(fs_db_run(db,
				 "INSERT INTO fingerprints VALUES (?1, ?2, ?3, ?4) ON CONFLICT (hash)"
				 " DO UPDATE SET rules_version = ?2, signature = ?3, claimed = ?4",
				 FS_VALUES(FS_BLOB(&mapping->fingerprint, sizeof mapping->fingerprint),
					   FS_INT(regrouping->rules_version), FS_INT(ids[mapping->group]),
					   FS_BOOL(mapping->claimed))));
	for (size_t i = 0; i < regrouping->groups.count; i++)
		FS_TRY(settle(db, ids[i]));
	if (occasion.by_symbols)
		return NULL;
	FS_TRY(fs_db_run(db, "DELETE FROM grouping_rules", NULL));
	return fs_db_run(db, "INSERT INTO grouping_rules VALUES (?)", FS_VALUES(FS_TEXT(regrouping->rules)));
}
