#include "aggregator/store/sql/room.h"

#define HASH(hash) FS_BLOB(&(hash), sizeof(hash))

struct fs_error *fs_sql_find_signature(struct fs_db *db, const char *public_id, int64_t *ret)
{
	return fs_db_integer(db,
			     "SELECT id FROM signatures WHERE public_id = ?1"
			     " UNION ALL SELECT signature FROM aliases WHERE public_id = ?1",
			     FS_VALUES(FS_TEXT(public_id)), ret);
}

struct fs_error *fs_sql_need_signature(struct fs_db *db, const char *public_id, int64_t *ret)
{
	FS_TRY(fs_sql_find_signature(db, public_id, ret));
	return *ret ? NULL : fs_error_new(FS_GONE, "no crash has the ID %s", public_id);
}

/* One crash while its deaths are filed. */
struct filing {
	const struct fs_arrival *arrival;
	struct fs_db *db;
	const struct fs_delivered_crash *crash;
	int64_t source;
	int64_t twin;	   /* the signature of the first death, if that was known */
	int64_t signature; /* 0 until a death is new */
	bool is_mixed;
	struct fs_sighting sighting;
};

static struct fs_error *add_signature(struct filing *filing)
{
	const struct fs_delivered_crash *crash = filing->crash;
	char public_id[FS_SIGNATURE_ID_LENGTH + 1];
	FS_TRY(fs_sql_find_signature(filing->db, fs_signature_id(&crash->fingerprint, public_id),
				     &filing->signature));
	if (filing->signature) /* it had this fingerprint under earlier rules */
		return NULL;
	struct fs_mixed_signature mixed;
	FS_TRY(fs_sql_place_signature(filing->arrival, crash->crash->workload->service, &mixed));
	filing->is_mixed = *mixed.title;
	if (filing->is_mixed)
		FS_TRY(fs_sql_find_signature(filing->db, fs_signature_id(&mixed.fingerprint, public_id),
					     &filing->signature));
	if (filing->signature)
		return NULL;
	filing->sighting.is_first = true;
	return fs_db_insert(
		filing->db,
		"INSERT INTO signatures (public_id, title, kind, first_seen, last_seen)"
		" VALUES (?, ?, ?, ?, 0)",
		FS_VALUES(FS_TEXT(public_id), FS_TEXT(filing->is_mixed ? mixed.title : crash->title),
			  FS_TEXT(filing->is_mixed ? FS_MIXED_KIND : crash->crash->kind), FS_INT(FS_NEVER)),
		&filing->signature);
}

/*
 * A report with more in it than before joins the signature of its plain form, and a plain one that of the
 * richer form. Several bugs can share a plain form, so only the first may claim it.
 */
static struct fs_error *find_signature(struct filing *filing)
{
	const struct fs_delivered_crash *crash = filing->crash;
	const struct fs_hash *place = crash->place_fingerprint ?: &crash->fingerprint;
	FS_TRY(fs_db_integer(filing->db,
			     "SELECT signature FROM fingerprints WHERE hash = ?1"
			     " UNION ALL SELECT signature FROM fingerprints WHERE hash = ?2",
			     FS_VALUES(HASH(crash->fingerprint), HASH(*place)), &filing->signature));
	for (size_t i = 0; !filing->signature && i < crash->plain_count; i++)
		FS_TRY(fs_db_integer(filing->db,
				     "SELECT signature FROM fingerprints WHERE hash = ? AND NOT claimed",
				     FS_VALUES(HASH(crash->plain_fingerprints[i])), &filing->signature));
	return NULL;
}

static struct fs_error *map_fingerprint(struct filing *filing, const struct fs_hash *hash, bool claims)
{
	return fs_db_run(
		filing->db,
		"INSERT INTO fingerprints VALUES (?1, ?2, ?3, ?4)"
		" ON CONFLICT (hash) DO UPDATE SET claimed = TRUE WHERE ?4 AND NOT fingerprints.claimed",
		FS_VALUES(HASH(*hash), FS_INT(filing->crash->rules_version), FS_INT(filing->signature),
			  FS_BOOL(claims)));
}

static struct fs_error *choose_signature(struct filing *filing)
{
	const struct fs_delivered_crash *crash = filing->crash;
	FS_TRY(find_signature(filing));
	if (!filing->signature && filing->twin) {
		filing->signature = filing->twin;
		return NULL;
	}
	if (!filing->signature)
		FS_TRY(add_signature(filing));
	if (filing->is_mixed) /* once there is room, the crash is new again */
		return NULL;
	FS_TRY(map_fingerprint(filing, &crash->fingerprint, false));
	if (crash->place_fingerprint)
		FS_TRY(map_fingerprint(filing, crash->place_fingerprint, false));
	for (size_t i = 0; i < crash->plain_count; i++)
		FS_TRY(map_fingerprint(filing, &crash->plain_fingerprints[i], true));
	return NULL;
}

/* What the signature was before these deaths. */
static struct fs_error *note_past(struct filing *filing)
{
	FS_TRY(fs_db_integer(filing->db, "SELECT last_seen FROM signatures WHERE id = ?",
			     FS_VALUES(FS_INT(filing->signature)), &filing->sighting.last_seen_before));
	filing->sighting.last_seen = filing->sighting.last_seen_before;
	FS_TRY(fs_db_run(
		filing->db, "INSERT INTO signature_services VALUES (?, ?) ON CONFLICT DO NOTHING",
		FS_VALUES(FS_INT(filing->signature), FS_TEXT(filing->crash->crash->workload->service))));
	filing->sighting.is_first_in_service = fs_db_changes(filing->db);
	return NULL;
}

static struct fs_error *add_death(struct filing *filing, const struct fs_delivered_death *death)
{
	struct fs_db *db = filing->db;
	if (!filing->signature)
		FS_TRY(choose_signature(filing) ?: note_past(filing));
	int64_t occurrence = 0;
	FS_TRY(fs_db_insert(
		db,
		"INSERT INTO occurrences (signature, source, time, death, process_start, trail, detail)"
		" VALUES (?, ?, ?, nullif(?, 0), ?, ?, 0)",
		FS_VALUES(FS_INT(filing->signature), FS_INT(filing->source), FS_INT(death->time),
			  FS_INT(death->id), FS_INT(death->process_start), FS_INT(filing->crash->trail)),
		&occurrence));
	filing->sighting.process_start = FS_MAX(filing->sighting.process_start, death->process_start);
	filing->sighting.last_seen = FS_MAX(filing->sighting.last_seen, death->time);
	filing->sighting.deaths++;
	filing->arrival->limited[FS_QUOTA_SIGNATURES] += filing->is_mixed;
	FS_TRY(fs_db_run(
		db,
		"UPDATE signatures SET first_seen = min(first_seen, ?1), last_seen = max(last_seen, ?1),"
		" example = coalesce(example, ?2) WHERE id = ?3",
		FS_VALUES(FS_INT(death->time), FS_INT(occurrence), FS_INT(filing->signature))));
	return death == filing->crash->deaths
		       ? fs_sql_put_report(db, filing->signature, occurrence, filing->crash->crash)
		       : NULL;
}

static struct fs_error *put_death(struct filing *filing, const struct fs_delivered_death *death)
{
	FS_AUTO(rows)
	struct fs_rows known =
		fs_db_query(filing->db, "SELECT id, signature, detail FROM occurrences WHERE death = ?",
			    FS_VALUES(FS_INT(death->id)));
	if (!fs_rows_next(&known))
		return fs_rows_check(&known) ?: add_death(filing, death);
	if (death != filing->crash->deaths)
		return NULL;
	filing->twin = fs_rows_integer(&known, 1);
	if (fs_report_detail(filing->crash->crash) <= fs_rows_integer(&known, 2))
		return NULL;
	return fs_sql_put_report(filing->db, filing->twin, fs_rows_integer(&known, 0), filing->crash->crash);
}

struct fs_error *fs_sql_put_crash(const struct fs_arrival *arrival, const struct fs_delivered_crash *crash)
{
	struct filing filing = { .arrival = arrival, .db = arrival->db, .crash = crash };
	FS_TRY(fs_db_exclude(arrival->db));
	FS_TRY(fs_sql_place_source(arrival, crash->crash->workload, &filing.source));

	for (size_t i = 0; i < crash->death_count; i++)
		FS_TRY(put_death(&filing, &crash->deaths[i]));
	return filing.signature ? fs_sql_judge(arrival, filing.signature, crash, filing.sighting) : NULL;
}
