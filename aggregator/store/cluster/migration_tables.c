/* PostgreSQL's part of a migration. Rows keep their IDs. A mark counts those of each table that are copied.
 */
#include "aggregator/store/cluster/cluster.h"
#include "aggregator/store/cluster/migration.h"
#include "aggregator/store/sqlite/database.h"
#include "common/base/text.h"

#define CHUNK_BYTES (4 * FS_MIB)

struct table {
	const char *name, *columns;
	const char *count, *select; /* of SQLite. The same rows come in the same order each time. */
	const char *serial;	    /* the column whose values PostgreSQL gives out; may be NULL */
};

#define TABLE(name, serial, columns)                                                                         \
	{                                                                                                    \
		name, columns, "SELECT count(*) FROM " name,                                                 \
			"SELECT " columns " FROM " name " LIMIT -1 OFFSET ?", serial                         \
	}

// clang-format off
static const struct table tables[] = {
	TABLE("hosts", "id", "id, name, machine_id, last_seen, clock_skew, dropped_batches, dropped_samples,"
			     " dropped_crashes, forgotten"),
	TABLE("agents", NULL, "host, instance, last_seen, message, presence"),
	TABLE("limited", NULL, "host, quota, count, last_time"),
	TABLE("allowances", NULL, "quota, host, service, since, used"),
	TABLE("batches", NULL, "run, first, last"),
	TABLE("releases", "id", "id, service, name, reported, warned"),
	TABLE("workloads", "id", "id, message, release_id"),
	TABLE("sources", "id", "id, host, workload, first_memory, last_memory, last_throw"),
	{ "series", "source, first_time, last_time", "SELECT count(DISTINCT source) FROM series",
	  "SELECT source, min(first_time), max(last_time) FROM series GROUP BY source LIMIT -1 OFFSET ?", NULL },
	TABLE("threads", "id", "id, release_id, name"),
	TABLE("footprints", "id", "id, host, pid, started, image, source, first_time, last_time, message"),
	TABLE("signatures", "id", "id, public_id, title, kind, first_seen, last_seen, example, announced, resolved,"
				  " regressed, muted_until, spiked, usual_per_day, usual_measured"),
	TABLE("fingerprints", NULL, "hash, rules_version, signature, claimed"),
	TABLE("aliases", NULL, "public_id, signature"),
	TABLE("signature_services", NULL, "signature, service"),
	TABLE("history", "rowid", "rowid, signature, time, message"),
	TABLE("grouping_rules", NULL, "text"),
	TABLE("occurrences", "id", "id, signature, source, time, death, process_start, trail, detail, skipped"),
	TABLE("reports", NULL, "occurrence, message"),
	TABLE("last_minutes", NULL, "death, time, message"),
	TABLE("baselines", NULL, "service, message"),
	TABLE("outbox", "rowid", "rowid, id, channel, signature, message, outcome, time, attempts, error, event, type,"
				 " service, raised, alone, open, digest, agent"),
	TABLE("clock_stretches", "rowid", "rowid, ran, wall"),
};
// clang-format on

/* In the text format of COPY. */
static struct fs_error *write_field(const struct fs_rows *rows, int column, struct fs_buffer *out)
{
	int type = sqlite3_column_type(rows->statement, column);
	if (type == SQLITE_NULL) {
		fs_buffer_puts(out, "\\N");
	} else if (type == SQLITE_BLOB) {
		ProtobufCBinaryData bytes = fs_rows_blob(rows, column);
		fs_buffer_puts(out, "\\\\x");
		char *digits = (char *)fs_buffer_extend(out, 2 * bytes.len);
		if (digits)
			fs_text_hex(digits, bytes.data, bytes.len);
	} else if (type == SQLITE_TEXT) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		const char *text = fs_rows_text(rows, column, &arena);
		FS_NEED(text && (text = fs_text_clean(&arena, text, INT_MAX)));
		for (; *text; text++)
			if (strchr("\\\t\n\r", *text))
				fs_buffer_printf(out, "\\%03o", *text);
			else
				fs_buffer_append(out, text, 1);
	} else {
		fs_buffer_printf(out, "%lld", (long long)fs_rows_integer(rows, column));
	}
	return fs_buffer_check(out);
}

static struct fs_error *write_row(const struct fs_rows *rows, struct fs_buffer *out)
{
	for (int i = 0, count = sqlite3_column_count(rows->statement); i < count; i++) {
		FS_TRY(write_field(rows, i, out));
		fs_buffer_puts(out, i + 1 < count ? "\t" : "\n");
	}
	return fs_buffer_check(out);
}

static struct fs_error *store_chunk(struct fs_db *db, const struct table *table,
				    const struct fs_buffer *chunk, const char *mark, int64_t done)
{
	struct fs_pg *pg = (struct fs_pg *)db;
	FS_TRY(fs_pg_copy(pg, table->name, table->columns, chunk));
	if (table->serial)
		FS_TRY(fs_pg_script(pg, "SELECT setval(pg_get_serial_sequence('%s', '%s'), max(%s)) FROM %s",
				    table->name, table->serial, table->serial, table->name));
	return fs_sql_raise_mark(db, mark, done);
}

static struct fs_error *copy_table(struct fs_store *store, struct fs_db *from, const struct table *table,
				   const struct fs_migration *migration)
{
	char mark[64];
	snprintf(mark, sizeof mark, "migration.rows.%s", table->name);
	int64_t done = 0, total = 0;
	FS_TRY(fs_db_integer(from, table->count, NULL, &total));
	FS_TRY(FS_SQL_GLANCING(store, fs_sql_get_mark(db, mark, &done)));
	if (done >= total)
		return NULL;
	FS_AUTO(rows) struct fs_rows rows = fs_db_query(from, table->select, FS_VALUES(FS_INT(done)));
	FS_AUTO(buffer) struct fs_buffer chunk = { 0 };
	while (fs_rows_next(&rows)) {
		FS_TRY(write_row(&rows, &chunk));
		if (++done < total && chunk.size < CHUNK_BYTES)
			continue;
		FS_TRY(FS_SQL_WRITING(store, FS_WRITE_ALL, store_chunk(db, table, &chunk, mark, done)));
		fs_buffer_truncate(&chunk, 0);
		migration->report(migration->context, table->name, (uint64_t)done, (uint64_t)total);
	}
	return fs_rows_check(&rows);
}

static struct fs_error *copy_tokens(struct fs_db *db, struct fs_db *from)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_token_records tokens = { 0 };
	FS_TRY(fs_sql_list_tokens(from, NULL, 0, &arena, &tokens));
	FS_ARRAY_EACH(token, &tokens)
		FS_TRY(fs_sql_add_token(db, token));
	return NULL;
}

static struct fs_error *copy_marks(struct fs_db *db, struct fs_db *from)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		from, "SELECT name, value FROM marks WHERE name GLOB 'clock.*' OR name GLOB 'removed.*'",
		NULL);
	while (fs_rows_next(&rows)) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		const char *name = fs_rows_text(&rows, 0, &arena);
		FS_NEED(name);
		FS_TRY(fs_sql_set_mark(db, name, fs_rows_integer(&rows, 1)));
	}
	return fs_rows_check(&rows);
}

/* One that never had a count is as new as the newest. */
static struct fs_error *copy_sites(struct fs_db *db, struct fs_db *from)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(from,
			    "SELECT type, hash, iif(last_time, last_time, (SELECT max(last_seen) FROM hosts))"
			    " FROM throw_sites JOIN stacks ON stacks.id = stack",
			    NULL);
	while (fs_rows_next(&rows)) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		const char *type = fs_rows_text(&rows, 0, &arena);
		ProtobufCBinaryData stack = fs_rows_blob(&rows, 1);
		FS_NEED(type);
		if (stack.len != sizeof(struct fs_hash))
			return fs_db_damaged(
				fs_error_new(FS_MALFORMED, "a stack's hash has %zu bytes", stack.len));
		struct fs_hash key = fs_cluster_site_key(type, (const struct fs_hash *)stack.data);
		FS_TRY(fs_db_run(db, "INSERT INTO throw_sites VALUES (?, max(?, 1)) ON CONFLICT DO NOTHING",
				 FS_VALUES(FS_BLOB(&key, sizeof key), FS_INT(fs_rows_integer(&rows, 2)))));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_cluster_copy_tables(struct fs_store *store, struct fs_db *from,
					const struct fs_migration *migration)
{
	for (size_t i = 0; i < FS_COUNT(tables); i++)
		FS_TRY(copy_table(store, from, &tables[i], migration));
	return FS_SQL_WRITING(store, FS_WRITE_ALL, copy_tokens(db, from) ?: copy_marks(db, from) ?: copy_sites(db, from));
}
