#include "aggregator/store/cluster/cluster.h"

#define LIVES(member) "EXISTS (SELECT 1 FROM members WHERE members.name = " member " AND lives)"
#define OWN_NAME(store) FS_TEXT(FS_CLUSTER(store)->name)

static const char *own_name(struct fs_store *store)
{
	return FS_CLUSTER(store)->name;
}

static struct fs_error *take_duty(struct fs_db *db, const struct fs_value *claim, bool *ret_leads)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db, "SELECT member = ?2 FROM duties WHERE name = ?1 AND " LIVES("member"), claim);
	if (fs_rows_next(&rows)) {
		*ret_leads = fs_rows_integer(&rows, 0);
		return NULL;
	}
	FS_TRY(fs_rows_check(&rows));
	FS_TRY(fs_db_run(
		db,
		"INSERT INTO duties SELECT ?1, ?2 WHERE " LIVES(
			"?2") " ON CONFLICT (name) DO UPDATE SET member = ?2 WHERE duties.member = ?2 OR"
			      /* Whoever has just taken it may have joined after this statement began. */
			      " duties.member = (SELECT member FROM duties WHERE name = ?1) AND NOT " LIVES(
				      "duties.member"),
		claim));
	*ret_leads = fs_db_changes(db);
	return NULL;
}

static struct fs_error *lead(struct fs_store *store, const char *duty, bool *ret_leads)
{
	*ret_leads = false;
	return FS_SQL_GLANCING(store, take_duty(db, FS_VALUES(FS_TEXT(duty), OWN_NAME(store)), ret_leads));
}

#define ADD_ENTRY "INSERT INTO shared VALUES (?1, ?2, ?3, ?4) ON CONFLICT (name) DO "
#define REPLACE_ENTRY ADD_ENTRY "UPDATE SET member = ?2, lasts = ?3, data = ?4, version = excluded.version"

static struct fs_error *share(struct fs_store *store, const char *name, ProtobufCBinaryData data,
			      enum fs_share_mode how)
{
	static const char *const statements[] = { [FS_SHARE_ONCE] = ADD_ENTRY "NOTHING",
						  [FS_SHARE_LASTING] = REPLACE_ENTRY,
						  [FS_SHARE_WHILE_ALIVE] =
							  REPLACE_ENTRY " RETURNING " FS_PG_LAZY_COMMIT };
	return FS_SQL_GLANCING(store, fs_db_run(db, statements[how],
						FS_VALUES(FS_TEXT(name), OWN_NAME(store),
							  FS_BOOL(how != FS_SHARE_WHILE_ALIVE),
							  FS_BLOB(data.data, data.len))));
}

/* Every name that starts with `prefix` sorts before this: no letter comes after U+10FFFF. */
static const char *end_of_prefix(struct fs_arena *arena, const char *prefix)
{
	return fs_arena_printf(arena, "%s\xf4\x8f\xbf\xbf", prefix);
}

static struct fs_error *copy_bytes(const struct fs_rows *rows, int column, struct fs_arena *arena,
				   ProtobufCBinaryData *ret)
{
	*ret = fs_rows_blob(rows, column);
	FS_NEED(ret->data = fs_arena_copy(arena, ret->data, ret->len));
	return NULL;
}

static struct fs_error *read_entries(struct fs_db *db, const char *first, const char *last, bool with_data,
				     struct fs_arena *arena, fs_shared_entries *out)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT name, member, version, CASE WHEN ?3 THEN data END FROM shared"
			    " WHERE name BETWEEN ?1 AND ?2 AND (lasts OR " LIVES("member") ") ORDER BY name",
			    FS_VALUES(FS_TEXT(first), FS_TEXT(last), FS_BOOL(with_data)));
	while (fs_rows_next(&rows)) {
		struct fs_shared_entry entry = { .name = fs_rows_text(&rows, 0, arena),
						 .member = fs_rows_text(&rows, 1, arena),
						 .version = (uint64_t)fs_rows_integer(&rows, 2) };
		FS_TRY(copy_bytes(&rows, 3, arena, &entry.data));
		FS_NEED(entry.name && entry.member && fs_array_push(out, entry));
	}
	return fs_rows_check(&rows);
}

static struct fs_error *get_shared(struct fs_store *store, const char *name, struct fs_arena *arena,
				   struct fs_shared_entry *ret)
{
	FS_AUTO(array) fs_shared_entries found = { 0 };
	FS_TRY(FS_SQL_GLANCING(store, read_entries(db, name, name, true, arena, &found)));
	if (!found.count)
		return fs_error_new(FS_GONE, "the aggregators share no %s", name);
	*ret = found.items[0];
	return NULL;
}

static struct fs_error *list_shared(struct fs_store *store, const char *prefix, bool with_data,
				    struct fs_arena *arena, fs_shared_entries *out)
{
	const char *end = end_of_prefix(arena, prefix);
	FS_NEED(end);
	return FS_SQL_GLANCING(store, read_entries(db, prefix, end, with_data, arena, out));
}

static struct fs_error *unshare_entries(struct fs_store *store, const char *prefix)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *end = end_of_prefix(&arena, prefix);
	FS_NEED(end);
	return FS_SQL_GLANCING(
		store,
		fs_db_run(db, "DELETE FROM shared WHERE name BETWEEN ? AND ? AND (lasts OR member = ?)",
			  FS_VALUES(FS_TEXT(prefix), FS_TEXT(end), OWN_NAME(store))));
}

static struct fs_error *post(struct fs_store *store, const char *member, ProtobufCBinaryData letter)
{
	int64_t sent = 0;
	FS_TRY(FS_SQL_GLANCING(
		store,
		fs_db_integer(db,
			      "WITH sent AS (INSERT INTO letters (member, data) SELECT ?1, ?2 WHERE " LIVES(
				      "?1") " RETURNING member)"
					    " SELECT count(pg_notify(member, '')), " FS_PG_LAZY_COMMIT
					    " FROM sent",
			      FS_VALUES(FS_TEXT(member), FS_BLOB(letter.data, letter.len)), &sent)));
	return sent ? NULL : fs_error_new(FS_GONE, "the aggregator %s is gone", member);
}

static struct fs_error *take_letters(struct fs_cluster *cluster, struct fs_arena *arena, fs_letters *out)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		&cluster->mailbox->db,
		"WITH taken AS (DELETE FROM letters WHERE id IN"
		" (SELECT id FROM letters WHERE member = ? ORDER BY id LIMIT 64) RETURNING id, data)"
		" SELECT data, " FS_PG_LAZY_COMMIT " FROM taken ORDER BY id",
		FS_VALUES(OWN_NAME(cluster)));
	while (fs_rows_next(&rows)) {
		ProtobufCBinaryData letter;
		FS_TRY(copy_bytes(&rows, 0, arena, &letter));
		FS_NEED(fs_array_push(out, letter));
	}
	return fs_rows_check(&rows);
}

static struct fs_error *await_letters(struct fs_cluster *cluster, int64_t deadline, struct fs_arena *arena,
				      fs_letters *out)
{
	if (!cluster->mailbox) {
		FS_TRY(fs_postgres_take(cluster->postgres, &cluster->mailbox));
		FS_TRY(fs_pg_script(cluster->mailbox, "LISTEN \"%s\"", cluster->name));
	}
	for (size_t before = out->count;;) {
		FS_TRY(fs_pg_await_notice(cluster->mailbox, 0) ?: take_letters(cluster, arena, out));
		if (out->count > before || fs_clock_boot() >= deadline)
			return NULL;
		FS_TRY(fs_pg_await_notice(cluster->mailbox, deadline));
	}
}

static struct fs_error *collect(struct fs_store *store, int64_t deadline, struct fs_arena *arena,
				fs_letters *out)
{
	struct fs_cluster *cluster = FS_CLUSTER(store);
	FS_LOCK(&cluster->mailbox_mutex);
	struct fs_error *error = await_letters(cluster, deadline, arena, out);
	if (error)
		fs_pg_close(fs_take(cluster->mailbox));
	return error;
}

static struct fs_error *lock(struct fs_store *store, const char *name, bool is_exclusive,
			     struct fs_store_lock **ret)
{
	struct fs_pg *holder = NULL;
	FS_TRY(fs_postgres_lock(FS_CLUSTER(store)->postgres, name, is_exclusive, &holder));
	*ret = (struct fs_store_lock *)holder;
	return NULL;
}

static void unlock(struct fs_store *store, struct fs_store_lock *held)
{
	fs_postgres_unlock(FS_CLUSTER(store)->postgres, (struct fs_pg *)held);
}

const struct fs_peer_ops fs_cluster_peers = {
	.own_name = own_name,
	.lead = lead,
	.share = share,
	.get_shared = get_shared,
	.list_shared = list_shared,
	.unshare = unshare_entries,
	.post = post,
	.collect = collect,
	.lock = lock,
	.unlock = unlock,
};
