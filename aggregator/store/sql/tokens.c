#include "aggregator/store/sql/tables.h"

struct fs_error *fs_sql_add_token(struct fs_db *db, const struct fs_token_record *token)
{
	return fs_db_run(
		db,
		"INSERT INTO tokens (digest, role, name, host, created, revoked) VALUES (?, ?, ?, ?, ?, ?)"
		" ON CONFLICT (digest) DO UPDATE SET revoked = excluded.revoked"
		" WHERE tokens.revoked = 0 AND excluded.revoked != 0",
		FS_VALUES(FS_BLOB(token->digest, sizeof token->digest), FS_INT(token->role),
			  FS_TEXT(token->name), FS_TEXT(token->host), FS_INT(token->created),
			  FS_INT(token->revoked)));
}

struct fs_error *fs_sql_list_tokens(struct fs_db *db, const uint8_t *prefix, size_t size,
				    struct fs_arena *arena, fs_token_records *out)
{
	uint8_t low[FS_TOKEN_DIGEST_SIZE], high[FS_TOKEN_DIGEST_SIZE];
	for (size_t i = 0; i < FS_TOKEN_DIGEST_SIZE; i++) {
		low[i] = i < size ? prefix[i] : 0;
		high[i] = i < size ? prefix[i] : UINT8_MAX;
	}
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db,
					  "SELECT digest, role, name, host, created, revoked FROM tokens"
					  " WHERE digest BETWEEN ? AND ? ORDER BY created, digest",
					  FS_VALUES(FS_BLOB(low, sizeof low), FS_BLOB(high, sizeof high)));
	while (fs_rows_next(&rows)) {
		struct fs_token_record token = { .role = (unsigned)fs_rows_integer(&rows, 1),
						 .name = fs_rows_text(&rows, 2, arena),
						 .host = fs_rows_text(&rows, 3, arena),
						 .created = fs_rows_integer(&rows, 4),
						 .revoked = fs_rows_integer(&rows, 5) };
		ProtobufCBinaryData digest = fs_rows_blob(&rows, 0);
		if (digest.len != sizeof token.digest)
			return fs_db_damaged(
				fs_error_new(FS_MALFORMED, "a token's digest has %zu bytes", digest.len));
		memcpy(token.digest, digest.data, digest.len);
		FS_NEED(token.name && token.host && fs_array_push(out, token));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sql_revoke_token(struct fs_db *db, const uint8_t *digest, int64_t now, unsigned kept_role)
{
	const struct fs_value *values =
		FS_VALUES(FS_BLOB(digest, FS_TOKEN_DIGEST_SIZE), FS_INT(kept_role), FS_INT(now));
	int64_t is_last = 0;
	FS_TRY(fs_db_integer(db,
			     "SELECT min(iif(digest = ?1, 1, 0)) FROM tokens WHERE role = ?2 AND revoked = 0",
			     values, &is_last));
	if (is_last)
		return fs_error_new(FS_USAGE, "it is the last valid token of its role");
	return fs_db_run(db, "UPDATE tokens SET revoked = ?3 WHERE digest = ?1 AND revoked = 0", values);
}
