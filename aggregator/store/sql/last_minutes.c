#include "aggregator/store/sql/tables.h"

struct fs_error *fs_sql_put_last_minute(struct fs_db *db, const Fs__LastMinute *minute, int64_t time)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_compress(&minute->base, &packed));
	return fs_db_run(
		db, "INSERT INTO last_minutes VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
		FS_VALUES(FS_INT(minute->death_id), FS_INT(time), FS_BLOB(packed.data, packed.size)));
}

struct fs_error *fs_sql_get_last_minute(struct fs_db *db, uint64_t death_id, struct fs_arena *arena,
					Fs__LastMinute **ret, int64_t *ret_time)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db, "SELECT message, time FROM last_minutes WHERE death = ?",
					  FS_VALUES(FS_INT(death_id)));
	*ret = NULL;
	if (!fs_rows_next(&rows))
		return fs_rows_check(&rows);
	*ret_time = fs_rows_integer(&rows, 1);
	ProtobufCBinaryData packed = fs_rows_blob(&rows, 0);
	struct fs_error *error =
		fs_message_decompress(arena, &fs__last_minute__descriptor, packed.data, packed.len, ret);
	return error ? fs_db_damaged(error) : NULL;
}
