#include "aggregator/query/query.h"
#include "aggregator/store/lookup.h"
#include "common/base/text.h"

enum {
	ARRIVALS_MAX = 10000
};

/* The most frequent first. */
static int compare_signatures(const void *a, const void *b)
{
	const Fs__Signature *left = *(Fs__Signature *const *)a, *right = *(Fs__Signature *const *)b;
	int order = FS_COMPARE(right->count, left->count);
	order = order ?: FS_COMPARE(right->last_seen_ns, left->last_seen_ns);
	return order ?: strcmp(left->id, right->id);
}

static bool is_of_release(const Fs__Filter *terms, const Fs__Workload *workload)
{
	return workload && fs_filter_allows(terms->services, terms->n_services, workload->service) &&
	       fs_filter_allows(terms->releases, terms->n_releases, workload->release);
}

/* Whether no release that its service reported earlier has the crash. */
static bool is_origin(const struct fs_dossier *dossier, const struct fs_share *share)
{
	FS_ARRAY_EACH(other, &dossier->shares)
		if (other->release_reported < share->release_reported &&
		    fs_equal(other->workload->service, share->workload->service))
			return false;
	return true;
}

/* Over all time and hosts: a crash that an older release has anywhere is not the fault of this one. */
static struct fs_error *blames_release(const struct fs_query *query, const Fs__Signature *signature,
				       bool *ret)
{
	struct fs_filter everything = fs_filter_everything(query->filter.now, query->filter.deadline);
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(dossier) struct fs_dossier dossier = { 0 };
	FS_TRY(query->store->ops->get_dossier(query->store, &everything, signature->id, &arena, &dossier));
	*ret = false;
	FS_ARRAY_EACH(share, &dossier.shares)
		*ret = *ret ||
		       (is_of_release(query->filter.terms, share->workload) && is_origin(&dossier, share));
	FS_ARRAY_EACH(event, &dossier.history)
		*ret |= fs_equal((*event)->action, "regressed") &&
			is_of_release(query->filter.terms, (*event)->workload);
	return NULL;
}

static struct fs_error *is_new(const struct fs_query *query, const Fs__Signature *signature, bool *ret)
{
	if (query->filter.terms->n_releases && !fs_equal(signature->state, "muted"))
		return blames_release(query, signature, ret);
	*ret = fs_equal(signature->state, "new") || query->filter.now - signature->regressed_ns < FS_NEW_FOR;
	return NULL;
}

struct fs_error *fs_query_crashes(struct fs_rpc_context *context, const void *request_message,
				  void *reply_message)
{
	const Fs__CrashesRequest *request = request_message;
	Fs__CrashesReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(array) fs_signatures found = { 0 };
	FS_TRY(fs_query_start(context, request->filter, &query));
	bool by_release = query.filter.terms->n_releases;
	FS_TRY(query.store->ops->list_signatures(query.store, &query.filter, "", query.arena, &found));
	FS_TRY(fs_query_note_removal(&query, FS_REMOVED_DEATHS, 0));
	fs_array_sort(&found, compare_signatures);

	size_t total = 0;
	FS_NEED(FS_ARENA_NEW(query.arena, reply->signatures, found.count));
	FS_ARRAY_EACH(signature, &found) {
		bool wanted = true;
		if (request->only_new)
			FS_TRY(is_new(&query, *signature, &wanted));
		if (wanted)
			reply->signatures[total++] = *signature;
	}
	reply->n_signatures = fs_query_limit(&query, total);
	reply->scope = query.scope;
	if (!total && request->is_check && by_release)
		FS_TRY(fs_query_require_services(&query));
	if (found.count && !total)
		query.scope->empty_reason =
			by_release ? "No crash is new in this release: all that match are muted, or in an "
				     "earlier release too. Leave out --new to see them."
				   : "No crash is new: all that match are resolved, muted, or were first "
				     "seen over 24 hours ago. Leave out --new to see them.";
	return found.count ? NULL : fs_query_explain_empty(&query, FS_SUBJECT_CRASHES);
}

/* Gives the signature's index in the reply, or -1 if it is not wanted. `known` remembers that by ID. */
static struct fs_error *place_signature(const struct fs_query *query, const char *id, bool only_new,
					struct fs_map *known, Fs__ArrivalsReply *reply, int64_t *ret)
{
	bool added = false;
	int64_t *index = fs_map_put(known, id, strlen(id), sizeof *index, &added);
	FS_NEED(index);
	if (added) {
		struct fs_filter everything = fs_filter_everything(query->filter.now, query->filter.deadline);
		Fs__Signature *signature = NULL;
		bool wanted = true;
		FS_TRY(fs_store_look_up(query->store, &everything, id, query->arena, &signature));
		if (only_new)
			FS_TRY(is_new(query, signature, &wanted));
		*index = wanted ? (int64_t)reply->n_signatures : -1;
		if (wanted)
			reply->signatures[reply->n_signatures++] = signature;
	}
	*ret = *index;
	return NULL;
}

struct fs_error *fs_query_arrivals(struct fs_rpc_context *context, const void *request_message,
				   void *reply_message)
{
	static const Fs__CrashesRequest all = FS__CRASHES_REQUEST__INIT;
	const Fs__ArrivalsRequest *request = request_message;
	const Fs__CrashesRequest *crashes = request->crashes ?: &all;
	Fs__ArrivalsReply *reply = reply_message;
	struct fs_query query;
	FS_TRY(fs_query_start(context, crashes->filter, &query));
	reply->scope = query.scope;
	if (request->from_now && crashes->is_check && query.filter.terms->n_releases)
		FS_TRY(fs_query_require_services(&query));
	reply->position = request->from_now ? UINT64_MAX : request->after;
	FS_AUTO(array) fs_arrivals found = { 0 };
	FS_TRY(query.store->ops->list_arrivals(query.store, &query.filter, &reply->position, query.arena,
					       &found));

	FS_AUTO(map) struct fs_map known = { 0 };
	FS_NEED(FS_ARENA_NEW(query.arena, reply->signatures, found.count) &&
		FS_ARENA_NEW(query.arena, reply->arrivals, found.count));
	FS_ARRAY_EACH(arrival, &found) {
		int64_t index = -1;
		FS_TRY(place_signature(&query, arrival->signature, crashes->only_new, &known, reply, &index));
		arrival->message->signature = (uint32_t)index;
		if (index >= 0)
			reply->arrivals[query.scope->total++] = arrival->message;
	}
	reply->n_arrivals = FS_MIN(query.scope->total, ARRIVALS_MAX);
	reply->arrivals += query.scope->total - reply->n_arrivals;
	return NULL;
}
