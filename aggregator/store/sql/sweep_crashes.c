/* Old deaths and what was said of them. A signature stays, with all that later decisions rest on. */
#include "aggregator/store/sql/sweep.h"

enum {
	DEATHS_AT_ONCE = 128
};

/* The deaths of one signature that stay. */
struct spared {
	struct fs_map ids;
	struct fs_map services; /* when the earliest of its releases that was spared so far was reported */
};

static void fs_cleanup_spared(struct spared *spared)
{
	fs_map_fini(&spared->ids);
	fs_map_fini(&spared->services);
}

/*
 * The example. The last to arrive, which carries the numbering on and keeps row IDs from being used twice.
 * And a report of each way into the crash, as regrouping knows only the fingerprints of the reports.
 */
static struct fs_error *find_spared(struct fs_db *db, int64_t signature, struct spared *out)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT example FROM signatures WHERE id = ?1"
			    " UNION ALL SELECT max(id) FROM occurrences WHERE signature = ?1"
			    " UNION ALL SELECT max(id) FROM occurrences INDEXED BY occurrences_with_report"
			    " WHERE signature = ?1 AND detail > 0 GROUP BY trail, detail",
			    FS_VALUES(FS_INT(signature)));
	while (fs_rows_next(&rows)) {
		int64_t id = fs_rows_integer(&rows, 0);
		FS_NEED(fs_map_put(&out->ids, &id, sizeof id, 0, NULL));
	}
	return fs_rows_check(&rows);
}

typedef FS_ARRAY(int64_t) ids;

/* Each service keeps a death in the earliest release that had the crash, so that no later one is blamed. */
static struct fs_error *choose_deaths(const struct fs_sweep *sweep, int64_t signature, ids *out)
{
	FS_AUTO(spared) struct spared spared = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_scan(
		sweep->db,
		"SELECT occurrences.id, service, reported FROM occurrences INDEXED BY "
		"occurrences_by_signature"
		" CROSS JOIN sources ON sources.id = source CROSS JOIN workloads ON workloads.id = workload"
		" CROSS JOIN releases ON releases.id = release_id WHERE signature = ? AND time < ? ORDER BY "
		"time, source, occurrences.id",
		FS_VALUES(FS_INT(signature), FS_INT(sweep->horizons.of[FS_TIER_CRASHES])));
	while (out->count < DEATHS_AT_ONCE && fs_rows_next(&rows)) {
		int64_t id = fs_rows_integer(&rows, 0), reported = fs_rows_integer(&rows, 2);
		ProtobufCBinaryData service = fs_rows_blob(&rows, 1);
		bool added = false;
		int64_t *earliest =
			fs_map_put(&spared.services, service.len ? service.data : (const uint8_t *)"",
				   service.len ?: 1, sizeof *earliest, &added);
		FS_NEED(earliest);
		if (added || reported < *earliest) {
			*earliest = reported;
			continue;
		}
		if (!fs_map_count(&spared.ids))
			FS_TRY(find_spared(sweep->db, signature, &spared));
		FS_NEED(fs_map_get(&spared.ids, &id, sizeof id) || fs_array_push(out, id));
	}
	return fs_rows_check(&rows);
}

static struct fs_error *remove_death(struct fs_db *db, int64_t signature, int64_t id)
{
	static const char *const statements[] = {
		"UPDATE occurrences SET skipped = skipped + 1 + (SELECT skipped FROM occurrences WHERE id = "
		"?1)"
		" WHERE id = (SELECT min(id) FROM occurrences WHERE signature = ?2 AND id > ?1)",
		"DELETE FROM reports WHERE occurrence = ?1",
		"DELETE FROM occurrences WHERE id = ?1",
	};
	for (size_t i = 0; i < FS_COUNT(statements); i++)
		FS_TRY(fs_db_run(db, statements[i], FS_VALUES(FS_INT(id), FS_INT(signature))));
	return NULL;
}

struct fs_error *fs_sweep_deaths(struct fs_sweep *sweep, bool *ret_done)
{
	int64_t signature = 0, horizon = sweep->horizons.of[FS_TIER_CRASHES];
	if (horizon)
		FS_TRY(fs_db_integer(sweep->db, "SELECT min(id) FROM signatures WHERE id > ?",
				     FS_VALUES(FS_INT(sweep->cursor)), &signature));
	*ret_done = !signature;
	if (*ret_done)
		return NULL;
	FS_AUTO(array) ids chosen = { 0 };
	FS_TRY(choose_deaths(sweep, signature, &chosen));
	FS_ARRAY_EACH(id, &chosen)
		FS_TRY(remove_death(sweep->db, signature, *id));
	sweep->cursor = chosen.count < DEATHS_AT_ONCE ? signature : sweep->cursor;
	return chosen.count ? fs_sql_raise_mark(sweep->db, FS_MARK_DEATHS, horizon) : NULL;
}

/* One names its stacks by their hashes, and is of no use without the profile. */
struct fs_error *fs_sweep_last_minutes(struct fs_sweep *sweep, bool *ret_done)
{
	return fs_sweep_page(sweep, FS_PAGE_BY("last_minutes", "death"),
			     "DELETE FROM last_minutes WHERE death BETWEEN ? AND ? AND time < ?",
			     FS_MAX(sweep->horizons.of[FS_TIER_CRASHES], sweep->horizons.of[FS_TIER_DAYS]),
			     ret_done);
}

/* The last 32 events of a signature stay, however old. */
struct fs_error *fs_sweep_history(struct fs_sweep *sweep, bool *ret_done)
{
	return fs_sweep_page(sweep, FS_PAGE_OF("history"),
			     "DELETE FROM history WHERE rowid BETWEEN ? AND ? AND time < ? AND time < ("
			     " SELECT time FROM history AS later WHERE later.signature = history.signature"
			     " ORDER BY time DESC LIMIT 1 OFFSET 31)",
			     sweep->horizons.of[FS_TIER_CRASHES], ret_done);
}

/*
 * These stay: an open incident; all copies of an alert while one is unsent, lest a channel adopt what it had;
 * a digest and what it lists, until it is delivered; and the last that a channel was told of each signature.
 */
struct fs_error *fs_sweep_outbox(struct fs_sweep *sweep, bool *ret_done)
{
	int64_t horizon = sweep->horizons.of[FS_TIER_CRASHES];
	FS_TRY(fs_sweep_page(sweep, FS_PAGE_OF("outbox"),
			     "DELETE FROM outbox WHERE rowid BETWEEN ?1 AND ?2 AND raised < ?3 AND NOT open"
			     " AND NOT EXISTS (SELECT 1 FROM outbox AS copy"
			     "  WHERE copy.event = outbox.event AND copy.outcome IN (0, 3, 4))"
			     " AND NOT EXISTS (SELECT 1 FROM outbox AS whole WHERE whole.id = outbox.digest "
			     "AND whole.outcome = 0)"
			     " AND (outcome = 1 OR type != '" FS_ALERT_DIGEST "')"
			     " AND (signature IS NULL OR EXISTS (SELECT 1 FROM outbox AS later INDEXED BY "
			     "outbox_by_signature"
			     "  WHERE later.signature = outbox.signature AND later.channel = outbox.channel"
			     "  AND later.raised > outbox.raised))",
			     horizon, ret_done));
	return horizon && fs_db_changes(sweep->db) ? fs_sql_raise_mark(sweep->db, FS_MARK_ALERTS, horizon)
						   : NULL;
}
