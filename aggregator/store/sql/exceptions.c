#include "aggregator/store/sql/tables.h"

struct fs_error *fs_sql_learn_throw(struct fs_db *db, const struct fs_hash *fingerprint, bool *ret_is_new)
{
	const struct fs_value *key = FS_VALUES(FS_BLOB(fingerprint, sizeof *fingerprint));
	int64_t known = 0;
	FS_TRY(fs_db_integer(db, "SELECT 1 FROM known_throws WHERE fingerprint = ?", key, &known));
	if (!known)
		FS_TRY(fs_db_exclude(db)
			       ?: fs_db_run(db, "INSERT INTO known_throws VALUES (?) ON CONFLICT DO NOTHING",
					    key));
	*ret_is_new = !known && fs_db_changes(db);
	return NULL;
}

struct fs_error *fs_sql_announce_if_new(const struct fs_arrival *arrival, const Fs__Workload *workload,
					const struct fs_delivered_throw *thrown)
{
	const struct fs_delivery *delivery = arrival->delivery;
	bool is_new = false;
	FS_TRY(fs_sql_learn_throw(arrival->db, &thrown->fingerprint, &is_new));
	if (!is_new)
		return NULL;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_news news = { .type = FS_ALERT_EXCEPTION, .subject = thrown->title };
	Fs__ThrowSignature signature = FS__THROW_SIGNATURE__INIT;
	Fs__Evidence *evidence = NULL;
	Fs__Alert *alert = NULL;
	signature.id = fs_signature_id(&thrown->fingerprint, news.id);
	signature.type = thrown->exception->type;
	FS_TRY(fs_evidence_new(&arena, delivery->batch->host->name, workload, &thrown->named, thrown->guilty,
			       &evidence));
	evidence->message = thrown->exception->message;
	FS_TRY(fs_alert_of_exception(&arena, delivery->now, delivery->time, thrown->title, &signature,
				     evidence, &alert));
	FS_NEED(fs_array_push(&arrival->receipt->news, news));
	return fs_sql_raise_alert(arrival->db, delivery->alerting, 0, alert, FS_TO_ALL);
}
