#include "aggregator/store/sql/driver.h"

const char *fs_rows_text(const struct fs_rows *rows, int column, struct fs_arena *arena)
{
	ProtobufCBinaryData text = fs_rows_blob(rows, column);
	return fs_arena_copy(arena, text.data, text.len);
}

struct fs_error *fs_rows_message(const struct fs_rows *rows, int column, struct fs_arena *arena,
				 const ProtobufCMessageDescriptor *type, void *ret)
{
	ProtobufCBinaryData packed = fs_rows_blob(rows, column);
	struct fs_error *error = fs_message_unpack(arena, type, packed.data, packed.len, ret);
	return error ? fs_db_damaged(error) : NULL;
}

struct fs_error *fs_db_integer(struct fs_db *db, const char *sql, const struct fs_value *values, int64_t *ret)
{
	FS_AUTO(rows) struct fs_rows rows = fs_db_query(db, sql, values);
	*ret = fs_rows_next(&rows) ? fs_rows_integer(&rows, 0) : 0;
	return fs_rows_check(&rows);
}

struct fs_error *fs_db_run(struct fs_db *db, const char *sql, const struct fs_value *values)
{
	int64_t ignored = 0;
	return fs_db_integer(db, sql, values, &ignored);
}

struct fs_error *fs_db_find_or_exclude(struct fs_db *db, const char *select, const struct fs_value *values,
				       int64_t *ret)
{
	FS_TRY(fs_db_integer(db, select, values, ret));
	return *ret || !db->driver->exclude ? NULL : fs_db_exclude(db) ?: fs_db_integer(db, select, values, ret);
}

struct fs_error *fs_db_intern(struct fs_db *db, const char *select, const char *insert,
			      const struct fs_value *values, int64_t *ret)
{
	FS_TRY(fs_db_find_or_exclude(db, select, values, ret));
	return *ret ? NULL : fs_db_insert(db, insert, values, ret);
}

struct fs_error *fs_db_intern_own(struct fs_db *db, const char *select, const char *insert,
				  const struct fs_value *values, int64_t *ret)
{
	FS_TRY(fs_db_integer(db, select, values, ret));
	return *ret ? NULL : fs_db_insert(db, insert, values, ret);
}
