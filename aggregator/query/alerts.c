#include "aggregator/query/query.h"

static bool matches(const Fs__Filter *terms, const Fs__Alert *alert)
{
	Fs__Workload workload = FS__WORKLOAD__INIT;
	if (alert->evidence && alert->evidence->workload)
		workload = *alert->evidence->workload;
	workload.service = fs_alert_service(alert);
	workload.release = fs_alert_release(alert);
	return fs_filter_matches(terms, fs_alert_host(alert), &workload);
}

struct fs_error *fs_query_alerts(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__AlertsReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(array) fs_alert_records records = { 0 };
	FS_AUTO(array) fs_baselines baselines = { 0 };
	FS_TRY(fs_query_start(context, request, &query));
	FS_TRY(query.store->ops->list_alerts(query.store, &query.filter, query.arena, &records));
	FS_TRY(fs_query_note_removal(&query, FS_REMOVED_ALERTS, 0));
	FS_TRY(query.store->ops->list_baselines(query.store, query.filter.now, query.arena, &baselines));
	FS_NEED(FS_ARENA_NEW(query.arena, reply->alerts, records.count) &&
		(reply->baselines =
			 fs_arena_copy(query.arena, baselines.items, baselines.count * sizeof(void *))));
	reply->n_baselines = baselines.count;
	size_t total = 0;
	FS_ARRAY_EACH(record, &records)
		if (matches(query.filter.terms, (*record)->alert))
			reply->alerts[total++] = *record;
	reply->n_alerts = fs_query_limit(&query, total);
	reply->scope = query.scope;
	if (!total)
		query.scope->empty_reason = records.count ? "No alert in this range matches the filters."
							  : "No alert was owed to any channel in this range. "
							    "'fleetstack alerts test' tries each channel.";
	return NULL;
}
