#include "aggregator/symbols/crash.h"
#include "aggregator/query/query.h"
#include "aggregator/store/lookup.h"
#include "common/base/text.h"

#define HOT_SPAN FS_MINUTE
/* How much later than its interval a profile may be sealed. */
#define FLUSH_SLACK (2 * FS_SECOND)

enum {
	SHARES_MAX = 100,
	STEPS = 48,
	HOT_STACKS = 5,
	REPORTS_LISTED = 5,
	DEATHS_LISTED_MAX = 20000, /* this many fit a message, whatever their names */
};

/* Ends with the range, in the shortest round step that reaches back to the first death. */
static struct fs_error *plan_timeline(const struct fs_query *query, const Fs__Signature *signature,
				      Fs__Timeline **ret)
{
	static const int64_t steps[] = { FS_MINUTE,   5 * FS_MINUTE, 30 * FS_MINUTE, FS_HOUR,
					 6 * FS_HOUR, FS_DAY,	     7 * FS_DAY,     30 * FS_DAY };
	int64_t first = FS_MAX(query->filter.since, signature->first_seen_ns),
		last = FS_MAX(query->filter.now, signature->last_seen_ns);
	last = FS_MIN(last, query->filter.until - 1);
	size_t choice = 0;
	while (choice + 1 < FS_COUNT(steps) && last / steps[choice] - first / steps[choice] >= STEPS)
		choice++;
	Fs__Timeline *timeline;
	FS_NEED(FS_MESSAGE_NEW(query->arena, timeline, timeline) &&
		FS_ARENA_NEW(query->arena, timeline->counts, STEPS));
	timeline->n_counts = STEPS;
	timeline->step_ns = steps[choice];
	timeline->start_ns = (last / steps[choice] - (STEPS - 1)) * steps[choice];
	*ret = timeline;
	return NULL;
}

static int compare_shares(const void *a, const void *b)
{
	const Fs__Share *left = *(Fs__Share *const *)a, *right = *(Fs__Share *const *)b;
	return FS_COMPARE(right->count, left->count) ?: strcmp(left->name, right->name);
}

static struct fs_error *sum_shares(struct fs_arena *arena, const struct fs_dossier *dossier, bool by_host,
				   Fs__Share ***ret, size_t *ret_count)
{
	FS_AUTO(map) struct fs_map by_name = { 0 };
	Fs__Share **sums;
	size_t count = 0;
	FS_NEED(FS_ARENA_NEW(arena, sums, dossier->shares.count));
	FS_ARRAY_EACH(share, &dossier->shares) {
		const char *name = by_host ? share->host->name : share->workload->release;
		Fs__Share **sum = fs_map_put(&by_name, name, strlen(name) + 1, sizeof(void *), NULL);
		FS_NEED(sum && (*sum || (sums[count++] = FS_MESSAGE_NEW(arena, *sum, share))));
		(*sum)->name = name;
		(*sum)->count += share->count;
	}
	qsort(sums, count, sizeof(void *), compare_shares);
	*ret = sums;
	*ret_count = FS_MIN(count, SHARES_MAX);
	return NULL;
}

static struct fs_error *find_longest_flush(const struct fs_query *query, const Fs__Host *host, int64_t *ret)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_host_records records = { 0 };
	FS_TRY(query->store->ops->list_hosts(query->store, &arena, &records));
	*ret = 0;
	FS_ARRAY_EACH(record, &records)
		for (size_t i = 0;
		     i < record->agent_count && fs_equal(record->summary->host->name, host->name); i++)
			*ret = FS_MAX(*ret, record->agents[i].status->flush_ms * FS_MILLISECOND);
	return NULL;
}

/* Of the minute before `hot->death_ns`, from the profiles up to `until`. `minute` may be NULL. */
static struct fs_error *rank_before(const struct fs_query *query, const Fs__Host *host,
				    const Fs__Workload *workload, const Fs__LastMinute *minute, int64_t until,
				    Fs__HotBefore *hot)
{
	struct fs_query before = *query;
	FS_NEED(FS_MESSAGE_NEW(query->arena, hot->profile, stacks_reply) &&
		FS_MESSAGE_NEW(query->arena, before.scope, scope));
	hot->host = host->name;
	hot->service = workload->service;
	hot->span_ns = minute ? minute->span_ns : HOT_SPAN;
	const char *release = workload->release;
	Fs__Filter terms = FS__FILTER__INIT;
	terms.hosts = &hot->host;
	terms.services = &hot->service;
	terms.releases = &release;
	terms.n_hosts = terms.n_services = terms.n_releases = 1;
	terms.labels = workload->labels;
	terms.n_labels = workload->n_labels;
	terms.limit = HOT_STACKS;
	before.filter.terms = &terms;
	before.last_minute = minute;
	before.scope->now_ns = query->filter.now;
	before.scope->since_ns = before.filter.since = hot->death_ns - HOT_SPAN;
	before.scope->until_ns = before.filter.until = until + 1;
	FS_TRY(fs_query_hot_stacks(&before, hot->profile));
	/* A sum over a longer span is not the minute before, unless the process's own counts narrow it. */
	if (before.scope->resolution_ns && !minute)
		hot->profile = NULL;
	return NULL;
}

/* Leaves the profile NULL if the agent has sent no samples of the process's. */
static struct fs_error *find_process_before(const struct fs_query *query, const Fs__Occurrence *occurrence,
					    Fs__HotBefore *hot)
{
	const Fs__Crash *crash = occurrence->crash;
	Fs__LastMinute *minute = NULL;
	int64_t sent = 0;
	FS_TRY(query->store->ops->get_last_minute(query->store, crash->death_id, query->arena, &minute,
						  &sent));
	if (!minute)
		return NULL;
	hot->pid = crash->pid;
	hot->death_ns = occurrence->time_ns;
	hot->reaches_death = true;
	return rank_before(query, occurrence->host, crash->workload, minute, sent + FLUSH_SLACK, hot);
}

/* A profile counts at the end of its interval, so the one with the last moments is dated after the death. */
static struct fs_error *find_workload_before(const struct fs_query *query, const struct fs_dossier *dossier,
					     Fs__HotBefore *hot)
{
	const struct fs_share *latest = NULL;
	FS_ARRAY_EACH(share, &dossier->shares)
		latest = !latest || share->last_death > latest->last_death ? share : latest;
	if (!latest)
		return NULL;
	int64_t flush = 0, next = 0;
	FS_TRY(query->store->ops->find_next_profile(query->store, dossier->latest_source, latest->last_death,
						    &next));
	FS_TRY(find_longest_flush(query, latest->host, &flush));
	hot->death_ns = latest->last_death;
	hot->reaches_death = next && next - hot->death_ns <= flush + FLUSH_SLACK;
	return rank_before(query, latest->host, latest->workload, NULL,
			   hot->reaches_death ? next : hot->death_ns, hot);
}

/* A picked death is the latest of a range that has only it. */
static struct fs_error *find_workload_before_picked(const struct fs_query *query, const Fs__CrashReply *reply,
						    Fs__HotBefore *hot)
{
	const Fs__Occurrence *picked = reply->latest;
	const char *host = picked->host->name, *service = picked->crash->workload->service;
	Fs__Filter terms = FS__FILTER__INIT;
	terms.hosts = &host;
	terms.services = &service;
	terms.n_hosts = terms.n_services = 1;
	struct fs_filter filter = { &terms, picked->time_ns, picked->time_ns + 1, query->filter.now,
				    query->filter.deadline };
	FS_AUTO(dossier) struct fs_dossier dossier = { 0 };
	FS_TRY(query->store->ops->get_dossier(query->store, &filter, reply->signature->id, query->arena,
					      &dossier));
	return find_workload_before(query, &dossier, hot);
}

static struct fs_error *find_hot_before(const struct fs_query *query, const struct fs_dossier *dossier,
					Fs__CrashReply *reply)
{
	Fs__HotBefore *hot;
	FS_NEED(FS_MESSAGE_NEW(query->arena, hot, hot_before));
	FS_TRY(find_process_before(query, reply->latest, hot));
	if (!hot->profile)
		FS_TRY(reply->latest->is_picked ? find_workload_before_picked(query, reply, hot)
						: find_workload_before(query, dossier, hot));
	reply->hot_before = hot->profile ? hot : NULL;
	return NULL;
}

static struct fs_error *add_dossier(const struct fs_query *query, Fs__CrashReply *reply)
{
	FS_TRY(plan_timeline(query, reply->signature, &reply->timeline));
	FS_AUTO(dossier) struct fs_dossier dossier = { .timeline = reply->timeline };
	FS_TRY(query->store->ops->get_dossier(query->store, &query->filter, reply->signature->id,
					      query->arena, &dossier));
	FS_TRY(sum_shares(query->arena, &dossier, true, &reply->hosts, &reply->n_hosts));
	FS_TRY(sum_shares(query->arena, &dossier, false, &reply->releases, &reply->n_releases));
	FS_NEED(reply->history = fs_arena_copy(query->arena, dossier.history.items,
					       dossier.history.count * sizeof(void *)));
	reply->n_history = dossier.history.count;
	reply->aliases = dossier.aliases.items;
	reply->n_aliases = dossier.aliases.count;
	FS_AUTO(error) struct fs_error *error = find_hot_before(query, &dossier, reply);
	if (!error || error->code != FS_UNAVAILABLE || !query->store->ops->peers)
		return fs_take(error);
	/* A cluster's samples are in another database than its crashes, of which alerts still tell. */
	char text[FS_ERROR_TEXT_MAX];
	const char *note = fs_arena_printf(query->arena, "What was hot before the death is left out: %s.",
					   fs_error_format(error, text));
	FS_NEED(note);
	return fs_query_add_note(query, note);
}

static struct fs_error *list_deaths(const struct fs_query *query, bool all, Fs__CrashReply *reply)
{
	size_t limit = query->filter.terms->limit ?: DEATHS_LISTED_MAX;
	struct fs_death_list list = { .only_reported = !all,
				      .limit = all ? FS_MIN(limit, DEATHS_LISTED_MAX) : REPORTS_LISTED };
	struct fs_error *error = query->store->ops->list_deaths(query->store, &query->filter,
								reply->signature->id, query->arena, &list);
	reply->occurrences =
		fs_arena_copy(query->arena, list.deaths.items, list.deaths.count * sizeof(void *));
	reply->n_occurrences = list.deaths.count;
	reply->listable = list.total;
	fs_array_fini(&list.deaths);
	return error ?: reply->occurrences ? NULL : &fs_error_nomem;
}

struct fs_error *fs_query_crash(struct fs_rpc_context *context, const void *request_message,
				void *reply_message)
{
	const Fs__CrashRequest *request = request_message;
	Fs__CrashReply *reply = reply_message;
	struct fs_query query;
	FS_TRY(fs_query_start(context, request->filter, &query));
	FS_TRY(fs_store_look_up(query.store, &query.filter, request->id, query.arena, &reply->signature));
	reply->scope = query.scope;
	reply->scope->total = 1;
	FS_TRY(fs_query_note_removal(&query, FS_REMOVED_DEATHS, reply->signature->first_seen_ns));
	const struct fs_store_ops *ops = query.store->ops;
	const char *id = reply->signature->id;
	FS_TRY(request->occurrence
		       ? ops->pick_occurrence(query.store, id, request->occurrence, query.arena,
					      &reply->latest)
		       : ops->get_occurrence(query.store, &query.filter, id, query.arena, &reply->latest));
	FS_TRY(list_deaths(&query, request->lists_all, reply));

	FS_AUTO(namer) struct fs_namer namer = { query.library, query.arena, .marks_machinery = true };
	const Fs__Crash *named = NULL;
	FS_TRY(fs_crash_name(&namer, query.arena, reply->latest->crash, &named));
	reply->latest->crash = (Fs__Crash *)named;
	struct fs_fingerprint fingerprint;
	FS_TRY(fs_crash_fingerprint(query.arena, query.rules, reply->latest->crash, &fingerprint));
	reply->explanation = fingerprint.explanation.items;
	reply->n_explanation = fingerprint.explanation.count;
	if (fs_equal(reply->latest->crash->kind, "oom-kill"))
		FS_TRY(fs_query_victim(&query, reply->latest, &reply->victim));
	return add_dossier(&query, reply);
}
