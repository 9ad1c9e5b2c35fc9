#include "aggregator/store/sql/tables.h"

struct fs_error *fs_sql_list_baselines(struct fs_db *db, int64_t now, struct fs_arena *arena,
				       fs_baselines *out)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db, "SELECT message FROM baselines ORDER BY service", NULL);
	while (fs_rows_next(&rows)) {
		Fs__Baseline *baseline = NULL;
		FS_TRY(fs_rows_message(&rows, 0, arena, &fs__baseline__descriptor, &baseline));
		FS_NEED(baseline->until_ns <= now || fs_array_push(out, baseline));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sql_baseline_end(struct fs_db *db, const char *service, int64_t *ret)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_baselines all = { 0 };
	FS_TRY(fs_sql_list_baselines(db, 0, &arena, &all));
	*ret = 0;
	FS_ARRAY_EACH(baseline, &all)
		if (fs_service_fits((*baseline)->service, service))
			*ret = FS_MAX(*ret, (*baseline)->until_ns);
	return NULL;
}

struct fs_error *fs_sql_set_baseline(struct fs_db *db, const Fs__Baseline *baseline)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_pack(&baseline->base, &packed));
	FS_TRY(fs_db_run(
		db, "INSERT INTO baselines VALUES (?1, ?2) ON CONFLICT (service) DO UPDATE SET message = ?2",
		FS_VALUES(FS_TEXT(baseline->service), FS_BLOB(packed.data, packed.size))));
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db, "SELECT service FROM outbox WHERE outcome IN (3, 4) AND outcome = 4 GROUP BY service",
		NULL);
	while (fs_rows_next(&rows)) {
		const char *service = fs_rows_text(&rows, 0, &arena);
		int64_t end = 0;
		FS_NEED(service);
		FS_TRY(fs_sql_baseline_end(db, service, &end));
		FS_TRY(fs_db_run(
			db,
			"UPDATE outbox SET time = ? WHERE outcome IN (3, 4) AND outcome = 4 AND service = ?",
			FS_VALUES(FS_INT(end), FS_TEXT(service))));
	}
	return fs_rows_check(&rows);
}
