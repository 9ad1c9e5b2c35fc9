#include "aggregator/store/sql/room.h"

static struct fs_error *drop_spare_reports(struct fs_db *db, int64_t signature)
{
	FS_AUTO(array) FS_ARRAY(struct fs_kept_report) reports = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"SELECT occurrences.id, time, detail, host, release_id, trail,"
		" occurrences.id = (SELECT example FROM signatures WHERE id = ?1)"
		" FROM occurrences INDEXED BY occurrences_with_report"
		" JOIN sources ON sources.id = source JOIN workloads ON workloads.id = workload"
		" WHERE signature = ?1 AND detail > 0 AND detail < ?2 ORDER BY detail, occurrences.id",
		FS_VALUES(FS_INT(signature), FS_INT(FS_DETAIL_PERMANENT)));
	while (fs_rows_next(&rows)) {
		struct fs_kept_report report = {
			.key = (uint64_t)fs_rows_integer(&rows, 0),
			.time = fs_rows_integer(&rows, 1),
			.detail = (enum fs_detail)fs_rows_integer(&rows, 2),
			.host = (uint64_t)fs_rows_integer(&rows, 3),
			.release = (uint64_t)fs_rows_integer(&rows, 4),
			.trail = (uint64_t)fs_rows_integer(&rows, 5),
			.keep = fs_rows_integer(&rows, 6),
		};
		FS_NEED(fs_array_push(&reports, report));
	}
	FS_TRY(fs_rows_check(&rows));
	fs_reports_choose(reports.items, reports.count);
	FS_ARRAY_EACH(report, &reports) {
		if (report->keep)
			continue;
		FS_TRY(fs_db_run(db, "DELETE FROM reports WHERE occurrence = ?",
				 FS_VALUES(FS_INT(report->key))));
		FS_TRY(fs_db_run(
			db,
			"DELETE FROM last_minutes WHERE death = (SELECT death FROM occurrences WHERE id = ?)",
			FS_VALUES(FS_INT(report->key))));
		FS_TRY(fs_db_run(db, "UPDATE occurrences SET detail = 0 WHERE id = ?",
				 FS_VALUES(FS_INT(report->key))));
	}
	return NULL;
}

struct fs_error *fs_sql_put_report(struct fs_db *db, int64_t signature, int64_t occurrence,
				   const Fs__Crash *crash)
{
	FS_AUTO(buffer) struct fs_buffer report = { 0 };
	FS_TRY(fs_message_compress(&crash->base, &report));
	FS_TRY(fs_db_run(
		db, "INSERT INTO reports VALUES (?1, ?2) ON CONFLICT (occurrence) DO UPDATE SET message = ?2",
		FS_VALUES(FS_INT(occurrence), FS_BLOB(report.data, report.size))));
	FS_TRY(fs_db_run(db, "UPDATE occurrences SET detail = ? WHERE id = ?",
			 FS_VALUES(FS_INT(fs_report_detail(crash)), FS_INT(occurrence))));
	return drop_spare_reports(db, signature);
}

struct fs_error *fs_sql_read_report(struct fs_db *db, int64_t occurrence, struct fs_arena *arena,
				    Fs__Crash **ret)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db, "SELECT message FROM reports WHERE occurrence = ?",
					  FS_VALUES(FS_INT(occurrence)));
	if (!fs_rows_next(&rows))
		return fs_rows_check(&rows) ?: fs_db_damaged(fs_error_new(FS_GONE, "a report is missing"));
	ProtobufCBinaryData report = fs_rows_blob(&rows, 0);
	struct fs_error *error =
		fs_message_decompress(arena, &fs__crash__descriptor, report.data, report.len, ret);
	return error ? fs_db_damaged(error) : NULL;
}

/* Leaves `out` as it is if the filter matches no report. */
static struct fs_error *read_best(struct fs_db *db, const struct fs_filter *filter, int64_t signature,
				  struct fs_arena *arena, Fs__Occurrence *out)
{
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = filter->terms, .arena = arena };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT source, time, id FROM occurrences INDEXED BY occurrences_with_report"
			    " WHERE signature = ? AND detail > 0 AND time >= ? AND time < ?"
			    " ORDER BY detail = ?, time DESC, id DESC",
			    FS_VALUES(FS_INT(signature), FS_INT(filter->since), FS_INT(filter->until),
				      FS_INT(FS_DETAIL_ABRIDGED)));
	const struct fs_matched_source *source = NULL;
	while (!source && fs_rows_next(&rows))
		FS_TRY(fs_sql_match_source(&matcher, fs_rows_integer(&rows, 0), &source));
	if (!source)
		return fs_rows_check(&rows);
	out->host = source->host;
	out->time_ns = fs_rows_integer(&rows, 1);
	FS_TRY(fs_sql_number_death(db, signature, fs_rows_integer(&rows, 2), (int64_t *)&out->number));
	return fs_sql_read_report(db, fs_rows_integer(&rows, 2), arena, &out->crash);
}

static struct fs_error *count_later(struct fs_db *db, const struct fs_filter *filter, int64_t signature,
				    struct fs_arena *arena, Fs__Occurrence *out)
{
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = filter->terms, .arena = arena };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT +source, count(*) FROM occurrences"
			    " WHERE signature = ? AND time > ? AND time < ? GROUP BY 1",
			    FS_VALUES(FS_INT(signature), FS_INT(FS_MAX(out->time_ns, filter->since - 1)),
				      FS_INT(filter->until)));
	while (fs_rows_next(&rows)) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sql_match_source(&matcher, fs_rows_integer(&rows, 0), &source));
		out->later_deaths += source ? (uint64_t)fs_rows_integer(&rows, 1) : 0;
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sql_get_occurrence(struct fs_db *db, const struct fs_filter *filter, const char *id,
				       struct fs_arena *arena, Fs__Occurrence **ret)
{
	struct fs_filter everything = fs_filter_everything(filter->now, filter->deadline);
	int64_t signature = 0;
	Fs__Occurrence *occurrence;
	FS_NEED(FS_MESSAGE_NEW(arena, occurrence, occurrence));
	FS_TRY(fs_sql_need_signature(db, id, &signature));
	FS_TRY(read_best(db, filter, signature, arena, occurrence));
	occurrence->outside_filter = !occurrence->crash;
	if (!occurrence->crash)
		FS_TRY(read_best(db, &everything, signature, arena, occurrence));
	if (!occurrence->crash)
		return fs_error_new(FS_GONE, "crash %s has no report", id);
	*ret = occurrence;
	return count_later(db, filter, signature, arena, occurrence);
}

#define REPORT_COLUMNS "occurrence, public_id, first_seen, time, message"

struct fs_error *fs_sql_visit_reports(struct fs_db *db, struct fs_report_choice choice,
				      fs_report_visitor *visit, void *context)
{
	const char *of_all = "SELECT " REPORT_COLUMNS " FROM reports"
			     " CROSS JOIN occurrences ON occurrences.id = occurrence"
			     " CROSS JOIN signatures ON signatures.id = signature"
			     " WHERE occurrence > ? AND kind <> '" FS_MIXED_KIND "' ORDER BY occurrence";
	const char *of_one =
		"SELECT " REPORT_COLUMNS " FROM signatures"
		" CROSS JOIN occurrences INDEXED BY occurrences_with_report ON signature = signatures.id"
		" CROSS JOIN reports ON occurrence = occurrences.id"
		" WHERE occurrence > ? AND public_id = ? AND detail > 0"
		" AND kind <> '" FS_MIXED_KIND "' ORDER BY occurrence";
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_scan(db, choice.signature ? of_one : of_all,
					 FS_VALUES(FS_INT(choice.after), FS_TEXT(choice.signature)));
	while (fs_rows_next(&rows)) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		struct fs_stored_report report = { (uint64_t)fs_rows_integer(&rows, 0),
						   fs_rows_text(&rows, 1, &arena), fs_rows_integer(&rows, 2),
						   fs_rows_integer(&rows, 3), NULL };
		ProtobufCBinaryData packed = fs_rows_blob(&rows, 4);
		FS_AUTO(error)
		struct fs_error *error = fs_message_decompress(&arena, &fs__crash__descriptor, packed.data,
							       packed.len, &report.crash);
		FS_NEED(report.signature && error != &fs_error_nomem);
		FS_TRY(visit(context, &report));
	}
	return fs_rows_check(&rows);
}
