/* The driver of sql/driver.h. Parameters and results travel in PostgreSQL's binary format. */
#include <endian.h>

#include "aggregator/store/cluster/postgres/connection.h"
#include "aggregator/store/cluster/postgres/dialect.h"
#include "common/base/meter.h"
#include "common/base/text.h"

enum {
	PARAMETERS_MAX = 24,
	FETCHED_ROWS = 256,
	BINARY = 1,
};

/* From the catalogue pg_type, where they never change. */
static const Oid type_ids[] = {
	[FS_VALUE_INTEGER] = 20, [FS_VALUE_BOOLEAN] = 16, [FS_VALUE_TEXT] = 25, [FS_VALUE_BLOB] = 17
};
static const Oid int4_id = 23;

struct parameters {
	int count;
	Oid types[PARAMETERS_MAX];
	const char *values[PARAMETERS_MAX];
	int sizes[PARAMETERS_MAX], formats[PARAMETERS_MAX];
	uint64_t numbers[PARAMETERS_MAX];
	struct fs_arena arena;
};

static void fs_cleanup_parameters(struct parameters *parameters)
{
	fs_arena_fini(&parameters->arena);
}

static struct fs_error *bind(struct parameters *out, const struct fs_value *value)
{
	int at = out->count++;
	const void *data = value->data;
	size_t size = value->size;
	if (value->type == FS_VALUE_TEXT) {
		/* PostgreSQL refuses what is not UTF-8, as a receiver's error may be. */
		if (data && !fs_text_is_clean(data, INT_MAX))
			FS_NEED(data = fs_text_clean(&out->arena, data, INT_MAX));
		size = data ? strlen(data) : 0;
	} else if (value->type == FS_VALUE_BLOB) {
		data = data ?: "";
	} else {
		size = value->type == FS_VALUE_BOOLEAN ? 1 : sizeof *out->numbers;
		out->numbers[at] = htobe64((uint64_t)value->integer);
		data = (const char *)&out->numbers[at + 1] - size;
	}
	out->types[at] = type_ids[value->type];
	out->values[at] = data;
	out->sizes[at] = (int)FS_MIN(size, INT_MAX);
	out->formats[at] = BINARY;
	return NULL;
}

static struct fs_error *bind_all(struct parameters *out, const struct fs_value *values, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (i == PARAMETERS_MAX || !values || !values[i].type)
			return fs_error_new(FS_OS, "a statement lacks its parameter %zu", i + 1);
		FS_TRY(bind(out, &values[i]));
	}
	return NULL;
}

struct prepared {
	char name[16]; /* empty until the server has it */
	size_t parameter_count;
};

static struct fs_error *execute(struct fs_pg *pg, const char *sql, const char *suffix,
				const struct fs_value *values, PGresult **ret)
{
	FS_AUTO(parameters) struct parameters bound = { 0 };
	struct prepared *prepared = fs_map_put(&pg->db.statements, &sql, sizeof sql, sizeof *prepared, NULL);
	FS_NEED(prepared);
	if (*prepared->name) {
		FS_TRY(bind_all(&bound, values, prepared->parameter_count));
	} else {
		FS_AUTO(buffer) struct fs_buffer text = { 0 };
		struct prepared fresh = { .parameter_count = fs_pg_translate(sql, &text) };
		fs_buffer_puts(&text, suffix);
		snprintf(fresh.name, sizeof fresh.name, "s%u", pg->names++);
		FS_TRY(fs_buffer_check(&text) ?: bind_all(&bound, values, fresh.parameter_count));
		FS_TRY(fs_pg_await(pg,
				   PQsendPrepare(pg->db.handle, fresh.name, fs_buffer_text(&text),
						 bound.count, bound.types),
				   NULL));
		*prepared = fresh;
	}
	FS_TRY(fs_pg_await(pg,
			   PQsendQueryPrepared(pg->db.handle, prepared->name, bound.count, bound.values,
					       bound.sizes, bound.formats, BINARY),
			   ret));
	pg->changes = strtoul(PQcmdTuples(*ret), NULL, 10);
	return NULL;
}

struct answer {
	PGresult *result;
	int row;
	char cursor[16]; /* empty if `result` has all the rows */
	struct fs_error *error;
};

/* Without memory for it, the rows have no answer. */
static struct fs_rows new_rows(struct fs_db *db)
{
	struct answer *answer = malloc(sizeof *answer);
	if (answer)
		*answer = (struct answer){ .row = -1 };
	return (struct fs_rows){ .db = db, .statement = answer };
}

/* The bytes of another type would be taken for a wrong number. */
static struct fs_error *check_types(const PGresult *result)
{
	for (int column = 0; column < PQnfields(result); column++) {
		bool is_known = PQftype(result, column) == int4_id;
		for (size_t i = 0; i < FS_COUNT(type_ids); i++)
			is_known |= PQftype(result, column) == type_ids[i];
		if (!is_known)
			return fs_error_new(FS_OS, "PostgreSQL gives the column %s the type %u",
					    PQfname(result, column), PQftype(result, column));
	}
	return NULL;
}

static struct fs_rows query(struct fs_db *db, const char *sql, const struct fs_value *values)
{
	struct fs_rows rows = new_rows(db);
	struct answer *answer = rows.statement;
	if (answer)
		answer->error = execute((struct fs_pg *)db, sql, "", values, &answer->result)
					?: check_types(answer->result);
	return rows;
}

static struct fs_error *fetch(struct fs_pg *pg, struct answer *answer)
{
	char sql[64];
	snprintf(sql, sizeof sql, "FETCH %d FROM %s", FETCHED_ROWS, answer->cursor);
	PQclear(fs_take(answer->result));
	FS_TRY(fs_pg_await(pg, PQsendQueryParams(pg->db.handle, sql, 0, NULL, NULL, NULL, NULL, BINARY),
			   &answer->result));
	return check_types(answer->result);
}

/* The cursor ends with the transaction. */
static struct fs_error *declare(struct fs_pg *pg, const char *sql, const struct fs_value *values,
				struct answer *answer)
{
	FS_AUTO(parameters) struct parameters bound = { 0 };
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	snprintf(answer->cursor, sizeof answer->cursor, "c%u", pg->names++);
	fs_buffer_printf(&text, "DECLARE %s NO SCROLL CURSOR FOR ", answer->cursor);
	FS_TRY(bind_all(&bound, values, fs_pg_translate(sql, &text)) ?: fs_buffer_check(&text));
	FS_TRY(fs_pg_await(pg,
			   PQsendQueryParams(pg->db.handle, fs_buffer_text(&text), bound.count, bound.types,
					     bound.values, bound.sizes, bound.formats, BINARY),
			   NULL));
	return fetch(pg, answer);
}

static struct fs_rows scan(struct fs_db *db, const char *sql, const struct fs_value *values)
{
	struct fs_rows rows = new_rows(db);
	struct answer *answer = rows.statement;
	if (answer)
		answer->error = declare((struct fs_pg *)db, sql, values, answer);
	return rows;
}

static bool next_row(struct fs_rows *rows)
{
	struct answer *answer = rows->statement;
	if (!answer || answer->error)
		return false;
	if (++answer->row == FETCHED_ROWS && *answer->cursor) {
		answer->error = fetch((struct fs_pg *)rows->db, answer);
		answer->row = 0;
	}
	if (answer->error || answer->row >= PQntuples(answer->result))
		return false;
	if (!fs_meter_take_row())
		answer->error = fs_db_late();
	return !answer->error;
}

static struct fs_error *check_rows(const struct fs_rows *rows)
{
	const struct answer *answer = rows->statement;
	FS_NEED(answer && answer->error != &fs_error_nomem);
	const struct fs_error *error = answer->error; /* it has no cause, and may be asked for again */
	return error ? fs_error_remedy(fs_error_new(error->code, "%s", error->message), error->remedy) : NULL;
}

static void end_rows(struct fs_rows *rows)
{
	struct answer *answer = rows->statement;
	if (!answer)
		return;
	PQclear(answer->result);
	fs_error_free(answer->error);
	free(answer);
}

static ProtobufCBinaryData get_cell(const PGresult *result, int row, int column)
{
	return fs_bytes(PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column));
}

/* Big-endian and signed, of any width. A NULL has no bytes. */
static int64_t decode(ProtobufCBinaryData cell)
{
	uint64_t value = cell.len && cell.data[0] & 0x80 ? UINT64_MAX : 0;
	for (size_t i = 0; i < cell.len; i++)
		value = value << 8 | cell.data[i];
	return (int64_t)value;
}

static ProtobufCBinaryData get_blob(const struct fs_rows *rows, int column)
{
	const struct answer *answer = rows->statement;
	return get_cell(answer->result, answer->row, column);
}

static int64_t get_integer(const struct fs_rows *rows, int column)
{
	return decode(get_blob(rows, column));
}

static struct fs_error *insert(struct fs_db *db, const char *sql, const struct fs_value *values,
			       int64_t *ret_id)
{
	PGresult *result = NULL;
	FS_TRY(execute((struct fs_pg *)db, sql, " RETURNING id", values, &result));
	*ret_id = PQntuples(result) ? decode(get_cell(result, 0, 0)) : 0;
	PQclear(result);
	return NULL;
}

static size_t count_changes(const struct fs_db *db)
{
	return ((const struct fs_pg *)db)->changes;
}

static struct fs_error *exclude(struct fs_db *db)
{
	struct fs_pg *pg = (struct fs_pg *)db;
	if (!pg->excludes)
		FS_TRY(fs_pg_script(pg, "SELECT pg_advisory_xact_lock(%d, %d)", pg->lock_space,
				    FS_PG_LOCK_COMMON));
	pg->excludes = true;
	return NULL;
}

static void close_db(struct fs_db *db)
{
	fs_pg_close((struct fs_pg *)db);
}

const struct fs_db_driver fs_pg_driver = {
	.close = close_db,
	.query = query,
	.scan = scan,
	.insert = insert,
	.count_changes = count_changes,
	.exclude = exclude,
	.next_row = next_row,
	.check_rows = check_rows,
	.end_rows = end_rows,
	.get_integer = get_integer,
	.get_blob = get_blob,
};
