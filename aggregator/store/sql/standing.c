#include "aggregator/store/sql/tables.h"
#include "common/base/text.h"

struct fs_error *fs_sql_load_standing(struct fs_db *db, int64_t signature, struct fs_standing *ret)
{
	*ret = (struct fs_standing){ 0 };
	int64_t *fields[] = { &ret->first_seen,	 &ret->announced, &ret->resolved,      &ret->regressed,
			      &ret->muted_until, &ret->spiked,	  &ret->usual_per_day, &ret->usual_measured };
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"SELECT first_seen, announced, resolved, regressed, muted_until, spiked, usual_per_day,"
		" usual_measured FROM signatures WHERE id = ?",
		FS_VALUES(FS_INT(signature)));
	if (!fs_rows_next(&rows))
		return fs_rows_check(&rows) ?: fs_db_damaged(fs_error_new(FS_GONE, "a signature is missing"));
	for (size_t i = 0; i < FS_COUNT(fields); i++)
		*fields[i] = FS_MAX(fs_rows_integer(&rows, (int)i), 0);
	return NULL;
}

struct fs_error *fs_sql_save_standing(struct fs_db *db, int64_t signature, const struct fs_standing *standing)
{
	return fs_db_run(db,
			 "UPDATE signatures SET announced = ?, resolved = ?, regressed = ?,"
			 " muted_until = ?, spiked = ?, usual_per_day = ?, usual_measured = ? WHERE id = ?",
			 FS_VALUES(FS_INT(standing->announced), FS_INT(standing->resolved),
				   FS_INT(standing->regressed), FS_INT(standing->muted_until),
				   FS_INT(standing->spiked), FS_INT(standing->usual_per_day),
				   FS_INT(standing->usual_measured), FS_INT(signature)));
}

struct fs_error *fs_sql_add_event(struct fs_db *db, int64_t signature, const Fs__Event *event)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_pack(&event->base, &packed));
	return fs_db_run(
		db, "INSERT INTO history VALUES (?, ?, ?)",
		FS_VALUES(FS_INT(signature), FS_INT(event->time_ns), FS_BLOB(packed.data, packed.size)));
}

struct counter {
	struct fs_db *db;
	int64_t signature;
};

static struct fs_error *count_deaths(void *context, int64_t since, int64_t until, int64_t *ret)
{
	const struct counter *counter = context;
	return fs_db_integer(
		counter->db,
		"SELECT count(*) FROM occurrences WHERE signature = ? AND time >= ? AND time < ?",
		FS_VALUES(FS_INT(counter->signature), FS_INT(since), FS_INT(until)), ret);
}

static struct fs_error *announce(const struct fs_arrival *arrival, int64_t id,
				 const struct fs_delivered_crash *crash, const struct fs_verdict *verdict)
{
	const struct fs_delivery *delivery = arrival->delivery;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Signature *signature = NULL;
	Fs__Alert *alert = NULL;
	size_t channels = 1;
	/* Asked for every death of a regressed crash, so before anything is counted. */
	if (verdict->audience != FS_TO_ALL)
		FS_TRY(fs_sql_count_audience(arrival->db, delivery->alerting, id,
					     crash->crash->workload->service, verdict->audience, &channels));
	if (!channels)
		return NULL;
	FS_TRY(fs_sql_get_signature(arrival->db, id, delivery->now, &arena, &signature));
	FS_TRY(fs_alert_of_crash(&arena, verdict->alert, delivery->now, signature, crash->evidence, &alert));
	bool is_first = !*verdict->reason && fs_equal(verdict->alert, FS_ALERT_NEW);
	alert->reason = is_first ? crash->evidence->doubt : verdict->reason;
	FS_TRY(fs_sql_raise_alert(arrival->db, delivery->alerting, id, alert, verdict->audience));
	struct fs_news news = { .type = verdict->alert, .subject = crash->title };
	snprintf(news.id, sizeof news.id, "%s", signature->id);
	FS_NEED(fs_array_push(&arrival->receipt->news, news));
	return NULL;
}

struct fs_error *fs_sql_judge(const struct fs_arrival *arrival, int64_t signature,
			      const struct fs_delivered_crash *crash, struct fs_sighting sighting)
{
	struct fs_db *db = arrival->db;
	Fs__Workload *workload = crash->crash->workload;
	sighting.now = arrival->delivery->now;
	sighting.workload = workload;
	sighting.count = count_deaths;
	sighting.context = &(struct counter){ db, signature };
	FS_TRY(fs_db_integer(db, "SELECT reported FROM releases WHERE service = ? AND name = ?",
			     FS_VALUES(FS_TEXT(workload->service), FS_TEXT(workload->release)),
			     &sighting.release_reported));
	/* A release for which there was no room counts as new. */
	sighting.release_reported = sighting.release_reported ?: sighting.now;
	struct fs_standing standing;
	struct fs_verdict verdict;
	FS_TRY(fs_sql_load_standing(db, signature, &standing));
	FS_TRY(fs_standing_judge(&standing, &arrival->delivery->alerting->rules, &sighting, &verdict));
	FS_TRY(fs_sql_save_standing(db, signature, &standing));
	if (verdict.action) {
		Fs__Event event = FS__EVENT__INIT;
		event.action = verdict.action;
		event.time_ns = sighting.now;
		event.text = verdict.reason;
		event.workload = workload;
		FS_TRY(fs_sql_add_event(db, signature, &event));
	}
	return verdict.alert ? announce(arrival, signature, crash, &verdict) : NULL;
}

struct fs_error *fs_sql_change_signature(struct fs_db *db, const char *id, const Fs__Event *event,
					 size_t *ret_closed)
{
	int64_t signature = 0;
	struct fs_standing standing;
	*ret_closed = 0;
	FS_TRY(fs_sql_need_signature(db, id, &signature));
	FS_TRY(fs_sql_load_standing(db, signature, &standing));
	if (fs_standing_apply(&standing, event))
		FS_TRY(fs_sql_close_incidents(db, signature, event, ret_closed));
	return fs_sql_save_standing(db, signature, &standing) ?: fs_sql_add_event(db, signature, event);
}
