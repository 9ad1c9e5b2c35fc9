#include "aggregator/store/sql/operations.h"

struct fs_error *fs_sql_do_list_hosts(struct fs_store *base, struct fs_arena *arena, fs_host_records *out)
{
	return FS_SQL_READING(base, 0, fs_sql_list_hosts(db, arena, out));
}

struct fs_error *fs_sql_do_raise_silences(struct fs_store *base, const struct fs_alerting *alerting,
					  fs_agent_records *agents, int64_t now)
{
	return FS_SQL_WRITING(base, FS_WRITE_ALL, fs_sql_raise_silences(db, alerting, agents, now));
}

struct fs_error *fs_sql_do_forget_hosts(struct fs_store *base, const Fs__Host *const *hosts, size_t count,
					const char *reason, int64_t now, size_t *ret_closed)
{
	return FS_SQL_WRITING(base, FS_WRITE_ALL,
			      fs_sql_forget_hosts(db, hosts, count, reason, now, ret_closed));
}

struct fs_error *fs_sql_do_list_sources(struct fs_store *base, struct fs_arena *arena, fs_sources *out)
{
	return FS_SQL_READING(base, 0, fs_sql_list_sources(db, arena, out));
}

struct fs_error *fs_sql_do_list_signatures(struct fs_store *base, const struct fs_filter *filter,
					   const char *prefix, struct fs_arena *arena, fs_signatures *out)
{
	return FS_SQL_READING(base, filter->deadline, fs_sql_list_signatures(db, filter, prefix, arena, out));
}

struct fs_error *fs_sql_do_get_occurrence(struct fs_store *base, const struct fs_filter *filter,
					  const char *id, struct fs_arena *arena, Fs__Occurrence **ret)
{
	return FS_SQL_READING(base, filter->deadline, fs_sql_get_occurrence(db, filter, id, arena, ret));
}

struct fs_error *fs_sql_do_pick_occurrence(struct fs_store *base, const char *id, uint64_t number,
					   struct fs_arena *arena, Fs__Occurrence **ret)
{
	return FS_SQL_READING(base, 0, fs_sql_pick_occurrence(db, id, number, arena, ret));
}

struct fs_error *fs_sql_do_list_deaths(struct fs_store *base, const struct fs_filter *filter, const char *id,
				       struct fs_arena *arena, struct fs_death_list *out)
{
	return FS_SQL_READING(base, filter->deadline, fs_sql_list_deaths(db, filter, id, arena, out));
}

struct fs_error *fs_sql_do_list_arrivals(struct fs_store *base, const struct fs_filter *filter,
					 uint64_t *position, struct fs_arena *arena, fs_arrivals *out)
{
	return FS_SQL_READING(base, filter->deadline, fs_sql_list_arrivals(db, filter, position, arena, out));
}

struct fs_error *fs_sql_do_get_last_minute(struct fs_store *base, uint64_t death_id, struct fs_arena *arena,
					   Fs__LastMinute **ret, int64_t *ret_time)
{
	return FS_SQL_READING(base, 0, fs_sql_get_last_minute(db, death_id, arena, ret, ret_time));
}

struct fs_error *fs_sql_do_visit_footprints(struct fs_store *base, const struct fs_filter *filter,
					    struct fs_arena *arena, fs_footprint_visitor *visit,
					    void *context)
{
	return FS_SQL_READING(base, filter->deadline,
			      fs_sql_visit_footprints(db, filter, arena, visit, context));
}

struct fs_error *fs_sql_do_get_footprint(struct fs_store *base, const Fs__Occurrence *death,
					 struct fs_arena *arena, Fs__Footprint **ret, fs_curve *out)
{
	return FS_SQL_READING(base, 0, fs_sql_get_footprint(db, death, arena, ret, out));
}

struct fs_error *fs_sql_do_get_dossier(struct fs_store *base, const struct fs_filter *filter, const char *id,
				       struct fs_arena *arena, struct fs_dossier *out)
{
	return FS_SQL_READING(base, filter->deadline, fs_sql_get_dossier(db, filter, id, arena, out));
}

struct fs_error *fs_sql_do_change_signature(struct fs_store *base, const char *id, const Fs__Event *event,
					    size_t *ret_closed)
{
	return FS_SQL_WRITING(base, FS_WRITE_COMMON, fs_sql_change_signature(db, id, event, ret_closed));
}

struct fs_error *fs_sql_do_get_rules(struct fs_store *base, struct fs_arena *arena, const char **ret)
{
	return FS_SQL_GLANCING(base, fs_sql_get_rules(db, arena, ret));
}

struct fs_error *fs_sql_do_visit_reports(struct fs_store *base, struct fs_report_choice choice,
					 fs_report_visitor *visit, void *context)
{
	return FS_SQL_READING(base, 0, fs_sql_visit_reports(db, choice, visit, context));
}

struct fs_error *fs_sql_do_find_owner(struct fs_store *base, const struct fs_hash *fingerprint,
				      struct fs_arena *arena, const char **ret)
{
	return FS_SQL_GLANCING(base, fs_sql_find_owner(db, fingerprint, arena, ret));
}

struct fs_error *fs_sql_do_regroup(struct fs_store *base, const struct fs_regrouping *regrouping, int64_t now)
{
	/* One of its statements may move millions of deaths. */
	return FS_SQL_TRANSACTION(base, FS_WRITE_COMMON, fs_clock_boot() + FS_HOUR,
				  fs_sql_regroup(db, regrouping, now));
}

struct fs_error *fs_sql_do_set_baseline(struct fs_store *base, const Fs__Baseline *baseline)
{
	return FS_SQL_WRITING(base, FS_WRITE_COMMON, fs_sql_set_baseline(db, baseline));
}

struct fs_error *fs_sql_do_list_baselines(struct fs_store *base, int64_t now, struct fs_arena *arena,
					  fs_baselines *out)
{
	return FS_SQL_READING(base, 0, fs_sql_list_baselines(db, now, arena, out));
}

struct fs_error *fs_sql_do_broadcast_alert(struct fs_store *base, const struct fs_alerting *alerting,
					   const Fs__Alert *alert)
{
	return FS_SQL_WRITING(base, FS_WRITE_COMMON, fs_sql_broadcast_alert(db, alerting, alert));
}

struct fs_error *fs_sql_do_list_alerts(struct fs_store *base, const struct fs_filter *filter,
				       struct fs_arena *arena, fs_alert_records *out)
{
	return FS_SQL_READING(base, filter->deadline, fs_sql_list_alerts(db, filter, arena, out));
}

struct fs_error *fs_sql_do_list_held(struct fs_store *base, const char *channel, int64_t now,
				     struct fs_arena *arena, fs_pending_alerts *out, int64_t *ret_due)
{
	return FS_SQL_READING(base, 0, fs_sql_list_held(db, channel, now, arena, out, ret_due));
}

struct fs_error *fs_sql_do_put_digest(struct fs_store *base, const char *channel,
				      const fs_digest_parts *parts)
{
	return FS_SQL_WRITING(base, FS_WRITE_COMMON, fs_sql_put_digest(db, channel, parts));
}

struct fs_error *fs_sql_do_list_open(struct fs_store *base, const char *channel, struct fs_arena *arena,
				     fs_pending_alerts *out)
{
	return FS_SQL_GLANCING(base, fs_sql_list_open(db, channel, arena, out));
}

struct fs_error *fs_sql_do_next_alert(struct fs_store *base, const char *channel, int64_t now,
				      struct fs_arena *arena, struct fs_pending_alert *ret, int64_t *ret_due)
{
	return FS_SQL_GLANCING(base, fs_sql_next_alert(db, channel, now, arena, ret, ret_due));
}

struct fs_error *fs_sql_do_measure_backlog(struct fs_store *base, const char *channel, int64_t now,
					   struct fs_backlog *ret)
{
	return FS_SQL_GLANCING(base, fs_sql_measure_backlog(db, channel, now, ret));
}

struct fs_error *fs_sql_do_hasten_alerts(struct fs_store *base, const char *channel, int64_t raised_after,
					 int64_t now)
{
	return FS_SQL_WRITING(base, FS_WRITE_COMMON, fs_sql_hasten_alerts(db, channel, raised_after, now));
}

struct fs_error *fs_sql_do_record_attempt(struct fs_store *base, const char *alert_id,
					  const struct fs_alert_attempt *attempt)
{
	return FS_SQL_WRITING(base, FS_WRITE_COMMON, fs_sql_record_attempt(db, alert_id, attempt));
}

struct fs_error *fs_sql_do_adopt_alerts(struct fs_store *base, const struct fs_alerting *alerting,
					const struct fs_strings *served, size_t *ret_count)
{
	return FS_SQL_WRITING(base, FS_WRITE_COMMON, fs_sql_adopt_alerts(db, alerting, served, ret_count));
}

struct fs_error *fs_sql_do_add_token(struct fs_store *base, const struct fs_token_record *token)
{
	return FS_SQL_WRITING(base, FS_WRITE_COMMON, fs_sql_add_token(db, token));
}

struct fs_error *fs_sql_do_list_tokens(struct fs_store *base, const uint8_t *prefix, size_t size,
				       struct fs_arena *arena, fs_token_records *out)
{
	return FS_SQL_GLANCING(base, fs_sql_list_tokens(db, prefix, size, arena, out));
}

struct fs_error *fs_sql_do_revoke_token(struct fs_store *base, const uint8_t *digest, int64_t now,
					unsigned kept_role)
{
	return FS_SQL_WRITING(base, FS_WRITE_COMMON, fs_sql_revoke_token(db, digest, now, kept_role));
}
