#include "aggregator/query/query.h"
#include "common/base/text.h"

/* An agent is offline once it has missed three calls, and this long for the last to arrive. */
#define ONLINE_SLACK (5 * FS_SECOND)

bool fs_agent_is_online(const struct fs_agent_record *agent, int64_t now)
{
	return !agent->status->stopping &&
	       now - agent->last_seen <= 3 * FS_MILLISECOND * agent->status->flush_ms + ONLINE_SLACK;
}

static struct fs_error *merge_names(struct fs_arena *arena, const char ***names, size_t *count,
				    const char **more, size_t more_count)
{
	const char **merged;
	FS_NEED(FS_ARENA_NEW(arena, merged, *count + more_count));
	size_t used = 0;
	for (; used < *count; used++)
		merged[used] = (*names)[used];
	for (size_t i = 0; i < more_count; i++) {
		const char *name = more[i];
		size_t at = 0;
		while (at < used && !fs_equal(merged[at], name))
			at++;
		merged[at] = name;
		used += at == used;
	}
	*names = merged;
	*count = used;
	return NULL;
}

static struct fs_error *merge_captures(struct fs_arena *arena, Fs__AgentStatus *sum,
				       const Fs__AgentStatus *status)
{
	Fs__ServiceCapture **merged;
	FS_NEED(FS_ARENA_NEW(arena, merged, sum->n_captures + status->n_captures));
	for (size_t i = 0; i < sum->n_captures; i++)
		merged[i] = sum->captures[i];
	sum->captures = merged;
	for (size_t i = 0; i < status->n_captures; i++) {
		Fs__ServiceCapture *more = status->captures[i];
		size_t at = 0;
		while (at < sum->n_captures && !(fs_equal(merged[at]->service, more->service) &&
						 fs_equal(merged[at]->method, more->method)))
			at++;
		if (at == sum->n_captures) {
			merged[sum->n_captures++] = more;
			continue;
		}
		merged[at]->processes += more->processes;
		FS_TRY(merge_names(arena, &merged[at]->unseen, &merged[at]->n_unseen, more->unseen,
				   more->n_unseen));
	}
	return NULL;
}

/* Beside an agent that is online, one that has died would go unnoticed. */
static struct fs_error *note_silent_agents(const struct fs_query *query, const struct fs_host_record *record)
{
	Fs__AgentStatus *sum = record->summary->status;
	for (size_t i = 0; i < record->agent_count; i++) {
		const struct fs_agent_record *agent = &record->agents[i];
		if (agent->status->stopping || fs_agent_is_online(agent, query->filter.now))
			continue;
		char age[FS_TIME_TEXT_MAX];
		const char *note =
			fs_arena_printf(query->arena, "the agent for %.255s went silent %s ago",
					agent->status->n_services ? agent->status->services[0] : "no process",
					fs_format_duration(query->filter.now - agent->last_seen, age));
		FS_NEED(note);
		FS_TRY(merge_names(query->arena, &sum->notes, &sum->n_notes, &note, 1));
	}
	return NULL;
}

static struct fs_error *summarise(const struct fs_query *query, const struct fs_host_record *record)
{
	Fs__HostSummary *summary = record->summary;
	summary->status = record->agent_count ? record->agents[0].status : NULL;
	for (size_t i = 0; i < record->agent_count; i++) {
		Fs__AgentStatus *sum = summary->status, *status = record->agents[i].status;
		if (!fs_agent_is_online(&record->agents[i], query->filter.now))
			continue;
		if (!summary->online) {
			summary->online = true;
			summary->status = status;
			continue;
		}
		sum->processes += status->processes;
		sum->spool_batches += status->spool_batches;
		sum->spool_bytes += status->spool_bytes;
		if (status->budget && *status->budget->lowered_for)
			sum->budget = status->budget;
		sum->exceptions |= status->exceptions;
		sum->memory_left_out += status->memory_left_out;
		sum->memory_interval_ms = FS_MAX(sum->memory_interval_ms, status->memory_interval_ms);
		FS_TRY(merge_captures(query->arena, sum, status));
		FS_TRY(merge_names(query->arena, &sum->services, &sum->n_services, status->services,
				   status->n_services));
		FS_TRY(merge_names(query->arena, &sum->notes, &sum->n_notes, status->notes, status->n_notes));
	}
	return summary->online ? note_silent_agents(query, record) : NULL;
}

/* An idle service has no data yet, but its agent names it. */
static bool reports_service(const Fs__Filter *terms, const Fs__AgentStatus *status)
{
	for (size_t i = 0; status && !terms->n_releases && !terms->n_labels && i < status->n_services; i++)
		if (fs_filter_allows(terms->services, terms->n_services, status->services[i]))
			return true;
	return false;
}

static const struct fs_buffer *key_of(const Fs__Host *host, struct fs_buffer *key)
{
	fs_buffer_truncate(key, 0);
	fs_hash_put_text(key, host->name);
	fs_hash_put_text(key, host->machine_id);
	return key;
}

static struct fs_error *find_hosts_with_data(const struct fs_query *query, struct fs_map *out)
{
	FS_AUTO(array) fs_sources sources = { 0 };
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	FS_TRY(query->store->ops->list_sources(query->store, query->arena, &sources));
	FS_ARRAY_EACH(source, &sources)
		if (fs_filter_matches(query->filter.terms, source->host->name, source->workload))
			FS_NEED(!key_of(source->host, &key)->failed &&
				fs_map_put(out, key.data, key.size, 0, NULL));
	return NULL;
}

struct fs_error *fs_query_matching_hosts(const struct fs_query *query, fs_host_summaries *out)
{
	const Fs__Filter *terms = query->filter.terms;
	bool by_workload = terms->n_services || terms->n_releases || terms->n_labels;
	FS_AUTO(array) fs_host_records records = { 0 };
	FS_AUTO(map) struct fs_map with_data = { 0 };
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	FS_TRY(query->store->ops->list_hosts(query->store, query->arena, &records));
	if (by_workload)
		FS_TRY(find_hosts_with_data(query, &with_data));
	FS_ARRAY_EACH(record, &records) {
		Fs__HostSummary *summary = record->summary;
		if (record->forgotten)
			continue;
		FS_TRY(summarise(query, record));
		FS_TRY(fs_buffer_check(key_of(summary->host, &key)));
		if (fs_filter_allows(terms->hosts, terms->n_hosts, summary->host->name) &&
		    (!by_workload || reports_service(terms, summary->status) ||
		     fs_map_get(&with_data, key.data, key.size)))
			FS_NEED(fs_array_push(out, summary));
	}
	return NULL;
}

struct fs_error *fs_query_hosts(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__HostsReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(array) fs_host_summaries hosts = { 0 };
	FS_TRY(fs_query_start(context, request, &query));
	FS_TRY(fs_query_matching_hosts(&query, &hosts));
	FS_NEED(FS_ARENA_NEW(query.arena, reply->hosts, hosts.count));
	size_t total = 0;
	FS_ARRAY_EACH(host, &hosts)
		if ((*host)->last_seen_ns >= query.filter.since && (*host)->last_seen_ns < query.filter.until)
			reply->hosts[total++] = *host;
	reply->n_hosts = fs_query_limit(&query, total);
	reply->scope = query.scope;
	return total ? NULL : fs_query_explain_empty(&query, FS_SUBJECT_HOSTS);
}
