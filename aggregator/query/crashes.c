#include <ctype.h>

#include "aggregator/query/query.h"
#include "aggregator/signature/crash.h"
#include "common/base/text.h"

enum {
	CANDIDATES_SHOWN = 4
};

/* The most frequent first. */
static int compare_signatures(const void *a, const void *b)
{
	const Fs__Signature *left = *(Fs__Signature *const *)a, *right = *(Fs__Signature *const *)b;
	int order = FS_COMPARE(right->count, left->count);
	order = order ?: FS_COMPARE(right->last_seen_ns, left->last_seen_ns);
	return order ?: strcmp(left->id, right->id);
}

struct fs_error *fs_query_crashes(struct fs_rpc_context *context, const void *request_message,
				  void *reply_message)
{
	const Fs__CrashesRequest *request = request_message;
	Fs__CrashesReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(array) fs_signatures found = { 0 };
	FS_TRY(fs_query_start(context, request->filter, &query));
	FS_TRY(query.store->ops->list_signatures(query.store, &query.filter, "", query.arena, &found));
	fs_array_sort(&found, compare_signatures);

	size_t total = 0;
	FS_NEED(FS_ARENA_NEW(query.arena, reply->signatures, found.count));
	FS_ARRAY_EACH(signature, &found)
		if (!request->only_new || fs_equal((*signature)->state, "new"))
			reply->signatures[total++] = *signature;
	reply->n_signatures = fs_query_limit(&query, total);
	reply->scope = query.scope;
	if (found.count && !total)
		query.scope->empty_reason = "No crash is new: all that match were first seen over 24 hours "
					    "ago. Leave out --new to see them.";
	return found.count ? NULL : fs_query_explain_empty(&query, FS_SUBJECT_CRASHES);
}

static struct fs_error *refuse_ambiguous(const char *prefix, const fs_signatures *found)
{
	FS_AUTO(buffer) struct fs_buffer ids = { 0 };
	for (size_t i = 0; i < FS_MIN(found->count, CANDIDATES_SHOWN); i++)
		fs_buffer_printf(&ids, "%s%s", i ? ", " : "", found->items[i]->id);
	return fs_error_remedy(fs_error_new(FS_USAGE, "%zu crashes have an ID that starts with '%s': %s%s",
					    found->count, prefix, fs_buffer_text(&ids),
					    found->count > CANDIDATES_SHOWN ? " and more" : ""),
			       "give more of the ID");
}

static struct fs_error *refuse_unknown(const struct fs_query *query, const char *prefix)
{
	struct fs_filter everything = { &(Fs__Filter)FS__FILTER__INIT, 0, FS_NEVER, query->filter.now,
					query->filter.deadline };
	FS_AUTO(array) fs_signatures found = { 0 };
	FS_TRY(query->store->ops->list_signatures(query->store, &everything, prefix, query->arena, &found));
	if (found.count)
		return fs_error_remedy(
			fs_error_new(FS_GONE, "crash %s has no occurrence that the filters match", prefix),
			"leave them out");
	return fs_error_remedy(fs_error_new(FS_GONE, "no crash has an ID that starts with '%s'", prefix),
			       "list them with 'fleetstack crashes'");
}

struct fs_error *fs_query_crash(struct fs_rpc_context *context, const void *request_message,
				void *reply_message)
{
	const Fs__CrashRequest *request = request_message;
	Fs__CrashReply *reply = reply_message;
	struct fs_query query;
	FS_TRY(fs_query_start(context, request->filter, &query));
	char *prefix = fs_arena_strdup(query.arena, request->id);
	FS_NEED(prefix);
	for (char *at = prefix; *at; at++)
		*at = (char)tolower((unsigned char)*at);

	FS_AUTO(array) fs_signatures found = { 0 };
	FS_TRY(query.store->ops->list_signatures(query.store, &query.filter, prefix, query.arena, &found));
	if (found.count != 1)
		return found.count ? refuse_ambiguous(prefix, &found) : refuse_unknown(&query, prefix);
	reply->scope = query.scope;
	reply->scope->total = 1;
	reply->signature = found.items[0];
	FS_TRY(query.store->ops->get_occurrence(query.store, &query.filter, reply->signature->id, query.arena,
						&reply->latest));

	struct fs_fingerprint fingerprint;
	FS_TRY(fs_crash_fingerprint(query.arena, NULL, reply->latest->crash, &fingerprint));
	reply->explanation = fingerprint.explanation.items;
	reply->n_explanation = fingerprint.explanation.count;
	return NULL;
}
