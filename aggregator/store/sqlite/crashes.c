#include "aggregator/store/sqlite/tables.h"
#include "common/base/text.h"

/* Of a signature's services, and of its releases. */
enum {
	NAMES_MAX = 32
};

static struct fs_error *add_signature(struct fs_db *db, const struct fs_delivered_crash *crash,
				      const char *public_id, int64_t *ret_id)
{
	FS_TRY(fs_db_intern(db, "SELECT id FROM signatures WHERE public_id = ?",
			    "INSERT INTO signatures (public_id, title, kind, first_seen, last_seen) VALUES "
			    "(?1, ?2, ?3, ?4, ?4)",
			    FS_VALUES(FS_TEXT(public_id), FS_TEXT(crash->title), FS_TEXT(crash->crash->kind),
				      FS_INT(crash->time)),
			    ret_id));
	return fs_db_run(db, "INSERT INTO fingerprints VALUES (?, ?, ?)",
			 FS_VALUES(FS_BLOB(&crash->fingerprint, sizeof crash->fingerprint),
				   FS_INT(crash->rules_version), FS_INT(*ret_id)));
}

static struct fs_error *add_occurrence(struct fs_db *db, int64_t host, const struct fs_delivered_crash *crash,
				       int64_t signature)
{
	int64_t source = 0;
	FS_AUTO(buffer) struct fs_buffer report = { 0 };
	FS_TRY(fs_message_compress(&crash->crash->base, &report));
	FS_TRY(fs_sqlite_intern_source(db, host, crash->crash->workload, &source));
	FS_TRY(fs_db_run(db, "INSERT INTO occurrences (signature, source, time) VALUES (?, ?, ?)",
			 FS_VALUES(FS_INT(signature), FS_INT(source), FS_INT(crash->time))));
	int64_t occurrence = sqlite3_last_insert_rowid(db->handle);
	FS_TRY(fs_db_run(db, "INSERT INTO reports VALUES (?, ?)",
			 FS_VALUES(FS_INT(occurrence), FS_BLOB(report.data, report.size))));
	return fs_db_run(
		db,
		"UPDATE signatures SET first_seen = min(first_seen, ?1), last_seen = max(last_seen, ?1),"
		" example = coalesce(example, ?2) WHERE id = ?3",
		FS_VALUES(FS_INT(crash->time), FS_INT(occurrence), FS_INT(signature)));
}

static struct fs_error *announce(struct fs_db *db, const struct fs_delivery *delivery, const char *public_id,
				 int64_t signature)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_signatures found = { 0 };
	struct fs_filter everything = { .terms = &(Fs__Filter)FS__FILTER__INIT,
					.until = FS_NEVER,
					.now = delivery->now };
	FS_TRY(fs_sqlite_list_signatures(db, &everything, public_id, &arena, &found));
	Fs__Alert alert = FS__ALERT__INIT;
	alert.type = "crash.new";
	alert.time_ns = delivery->now;
	FS_ARRAY_EACH(only, &found)
		alert.signature = *only;
	for (size_t i = 0; i < delivery->channels->count; i++)
		FS_TRY(fs_sqlite_put_alert(db, delivery->channels->items[i], signature, &alert));
	return NULL;
}

struct fs_error *fs_sqlite_put_crash(struct fs_db *db, int64_t host, const struct fs_delivery *delivery,
				     const struct fs_delivered_crash *crash, struct fs_receipt *receipt)
{
	int64_t signature = 0;
	FS_TRY(fs_db_integer(db, "SELECT signature FROM fingerprints WHERE hash = ?",
			     FS_VALUES(FS_BLOB(&crash->fingerprint, sizeof crash->fingerprint)), &signature));
	if (signature)
		return add_occurrence(db, host, crash, signature);
	char public_id[FS_SIGNATURE_ID_LENGTH + 1];
	FS_TRY(add_signature(db, crash, fs_signature_id(&crash->fingerprint, public_id), &signature));
	FS_TRY(add_occurrence(db, host, crash, signature));
	FS_NEED(fs_array_push(&receipt->new_crashes, crash));
	return announce(db, delivery, public_id, signature);
}

/* Keeps the list sorted, and leaves out the empty name. */
static void add_name(const char **names, size_t *count, const char *name)
{
	size_t at = 0;
	while (at < *count && strcmp(names[at], name) < 0)
		at++;
	if (!*name || *count == NAMES_MAX || (at < *count && fs_equal(names[at], name)))
		return;
	memmove(&names[at + 1], &names[at], ((*count)++ - at) * sizeof *names);
	names[at] = name;
}

static struct fs_error *count_occurrences(struct fs_source_matcher *matcher, const struct fs_filter *filter,
					  int64_t id, Fs__Signature *signature)
{
	FS_NEED(FS_ARENA_NEW(matcher->arena, signature->services, NAMES_MAX) &&
		FS_ARENA_NEW(matcher->arena, signature->releases, NAMES_MAX));
	FS_AUTO(map) struct fs_map hosts = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(matcher->db,
			    "SELECT source, count(*), max(time) FROM occurrences"
			    " WHERE signature = ? AND time >= ? AND time < ? GROUP BY +source",
			    FS_VALUES(FS_INT(id), FS_INT(filter->since), FS_INT(filter->until)));
	while (fs_rows_next(&rows)) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sqlite_match_source(matcher, fs_rows_integer(&rows, 0), &source));
		if (!source)
			continue;
		FS_NEED(fs_map_put(&hosts, &source->host_id, sizeof source->host_id, 0, NULL));
		signature->count += (uint64_t)fs_rows_integer(&rows, 1);
		int64_t last = fs_rows_integer(&rows, 2);
		signature->last_seen_ns = FS_MAX(signature->last_seen_ns, last);
		add_name(signature->services, &signature->n_services, source->workload->service);
		add_name(signature->releases, &signature->n_releases, source->workload->release);
	}
	signature->hosts = (uint32_t)fs_map_count(&hosts);
	return fs_rows_check(&rows);
}

struct fs_error *fs_sqlite_list_signatures(struct fs_db *db, const struct fs_filter *filter,
					   const char *prefix, struct fs_arena *arena, fs_signatures *out)
{
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = filter->terms, .arena = arena };
	/* IDs are hexadecimal, so all that start with the prefix sort before the prefix and a "g". */
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"SELECT id, public_id, title, kind, first_seen FROM signatures"
		" WHERE public_id >= ?1 AND public_id < ?1 || 'g' AND last_seen >= ?2 AND first_seen < ?3",
		FS_VALUES(FS_TEXT(prefix), FS_INT(filter->since), FS_INT(filter->until)));
	while (fs_rows_next(&rows)) {
		Fs__Signature *signature;
		FS_NEED(FS_MESSAGE_NEW(arena, signature, signature) &&
			(signature->id = fs_rows_text(&rows, 1, arena)) &&
			(signature->title = fs_rows_text(&rows, 2, arena)) &&
			(signature->kind = fs_rows_text(&rows, 3, arena)));
		signature->first_seen_ns = fs_rows_integer(&rows, 4);

		signature->state = fs_signature_state(signature->first_seen_ns, filter->now);
		FS_TRY(count_occurrences(&matcher, filter, fs_rows_integer(&rows, 0), signature));
		FS_NEED(!signature->count || fs_array_push(out, signature));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sqlite_get_occurrence(struct fs_db *db, const struct fs_filter *filter, const char *id,
					  struct fs_arena *arena, Fs__Occurrence **ret)
{
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = filter->terms, .arena = arena };
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"SELECT source, time, message FROM occurrences JOIN reports ON occurrence = occurrences.id"
		" WHERE signature = (SELECT id FROM signatures WHERE public_id = ?) AND time >= ? AND time < "
		"? ORDER BY time DESC",
		FS_VALUES(FS_TEXT(id), FS_INT(filter->since), FS_INT(filter->until)));
	const struct fs_matched_source *source = NULL;
	while (!source && fs_rows_next(&rows))
		FS_TRY(fs_sqlite_match_source(&matcher, fs_rows_integer(&rows, 0), &source));
	if (!source)
		return fs_rows_check(&rows)
			       ?: fs_error_new(FS_GONE, "crash %s has no report that the filter matches", id);
	FS_NEED(FS_MESSAGE_NEW(arena, *ret, occurrence));
	(*ret)->host = source->host;
	(*ret)->time_ns = fs_rows_integer(&rows, 1);
	ProtobufCBinaryData report = fs_rows_blob(&rows, 2);
	struct fs_error *error =
		fs_message_decompress(arena, &fs__crash__descriptor, report.data, report.len, &(*ret)->crash);
	return error ? fs_db_damaged(error) : NULL;
}
