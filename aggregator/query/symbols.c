#include "aggregator/query/query.h"
#include "aggregator/symbols/crash.h"
#include "common/base/text.h"

static int compare_files(const void *a, const void *b)
{
	return FS_COMPARE((*(Fs__SymbolFile *const *)b)->added_ns, (*(Fs__SymbolFile *const *)a)->added_ns);
}

struct fs_error *fs_query_symbols(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__SymbolsReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(array) fs_builds builds = { 0 };
	FS_TRY(fs_query_start(context, request, &query));
	FS_TRY(fs_library_list(query.library, FS_IN_USE, &builds));
	size_t count = 0;
	FS_NEED(FS_ARENA_NEW(query.arena, reply->files, builds.count));
	FS_ARRAY_EACH(build, &builds) {
		FS_TRY(fs_library_describe(query.library, build, query.arena, &reply->files[count]));
		count += reply->files[count] != NULL;
	}
	qsort(reply->files, count, sizeof(void *), compare_files);
	reply->n_files = fs_query_limit(&query, count);
	reply->scope = query.scope;
	if (!count)
		query.scope->empty_reason = "The aggregator has no symbols. 'fleetstack symbols missing' "
					    "tells which it could use.";
	return NULL;
}

struct gap {
	Fs__MissingBuild
		*message; /* NULL if the library has the build, which then has no symbol for this code */
	const struct fs_sampled_stack *last_stack;
};

struct census {
	const struct fs_query *query;
	struct fs_map gaps; /* by build, or by module for those without an ID */
};

static void fs_cleanup_census(struct census *census)
{
	fs_map_fini(&census->gaps);
}

/* Leaves *ret NULL unless the frame's symbols are missing. */
static struct fs_error *find_gap(struct census *census, const struct fs_frame *frame, struct gap **ret)
{
	struct fs_arena *arena = census->query->arena;
	if (!fs_frame_is_stripped(frame))
		return NULL;
	struct fs_build build = fs_build_of(frame->build_id, frame->build_id_size);
	bool added = false;
	struct gap *gap = build.size ? fs_map_put(&census->gaps, &build, sizeof build, sizeof *gap, &added)
				     : fs_map_put(&census->gaps, frame->module, strlen(frame->module) + 1,
						  sizeof *gap, &added);
	FS_NEED(gap);
	if (added) {
		FS_AUTO(tables)
		struct fs_tables tables = fs_tables_open(census->query->library, &build, FS_IN_USE);
		if (tables.fd >= 0)
			return NULL;
		FS_NEED(FS_MESSAGE_NEW(arena, gap->message, missing_build) &&
			(gap->message->module = fs_arena_strdup(arena, frame->module)) &&
			(gap->message->build_id.data = fs_arena_copy(arena, build.id, build.size)));
		gap->message->build_id.len = build.size;
	}
	*ret = gap->message ? gap : NULL;
	return NULL;
}

static struct fs_error *count_samples(struct census *census, uint64_t *total)
{
	const struct fs_query *query = census->query;
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	FS_TRY(query->store->ops->merge_profiles(query->store, &query->filter, query->arena, &profile));
	FS_TRY(fs_query_note_thinning(query, &profile.thinning));
	FS_ARRAY_EACH(sampled, &profile.stacks) {
		*total += sampled->samples;
		bool is_innermost = true;
		for (size_t i = 0; i < sampled->stack.frame_count; i++) {
			struct gap *gap = NULL;
			FS_TRY(find_gap(census, sampled->stack.frames[i], &gap));
			if (gap && gap->last_stack != sampled) {
				gap->last_stack = sampled;
				gap->message->samples += is_innermost ? sampled->samples : 0;
				gap->message->total_samples += sampled->samples;
			}
			is_innermost &= fs_frame_is_kernel(sampled->stack.frames[i]);
		}
	}
	return NULL;
}

/* Nearly every stack passes through a stripped C library, so a death counts only for the build that decides
 * its signature. */
static struct fs_error *count_deaths(struct census *census, const Fs__Signature *signature)
{
	const struct fs_query *query = census->query;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(namer) struct fs_namer namer = { query->library, &arena, .marks_machinery = true };
	Fs__Occurrence *latest = NULL;
	struct fs_fingerprint fingerprint;
	FS_AUTO(error)
	struct fs_error *error = query->store->ops->get_occurrence(query->store, &query->filter,
								   signature->id, &arena, &latest);
	if (error)
		return error->code == FS_GONE ? NULL : fs_take(error);
	FS_TRY(fs_crash_fingerprint_named(&namer, &arena, query->rules, latest->crash, &fingerprint));
	for (size_t i = 0; i < fingerprint.stack.frame_count; i++)
		FS_TRY(find_gap(census, fingerprint.stack.frames[i], &(struct gap *){ NULL }));
	struct gap *gap = NULL;
	if (fingerprint.stripped)
		FS_TRY(find_gap(census, fingerprint.stripped, &gap));
	if (gap)
		gap->message->crashes += signature->count;
	return NULL;
}

static int compare_builds(const void *a, const void *b)
{
	const Fs__MissingBuild *left = *(Fs__MissingBuild *const *)a, *right = *(Fs__MissingBuild *const *)b;
	int order = FS_COMPARE(right->crashes, left->crashes);
	order = order ?: FS_COMPARE(right->samples, left->samples);
	order = order ?: FS_COMPARE(right->total_samples, left->total_samples);
	return order ?: strcmp(left->module, right->module);
}

struct fs_error *fs_query_missing_symbols(struct fs_rpc_context *context, const void *request,
					  void *reply_message)
{
	Fs__MissingSymbolsReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(census) struct census census = { .query = &query };
	FS_AUTO(array) fs_signatures signatures = { 0 };
	FS_TRY(fs_query_start(context, request, &query));
	FS_TRY(count_samples(&census, &reply->samples));
	FS_TRY(query.store->ops->list_signatures(query.store, &query.filter, "", query.arena, &signatures));
	FS_ARRAY_EACH(signature, &signatures)
		FS_TRY(count_deaths(&census, *signature));

	size_t count = 0;
	FS_NEED(FS_ARENA_NEW(query.arena, reply->builds, fs_map_count(&census.gaps)));
	FS_MAP_EACH(struct gap, gap, &census.gaps)
		if (gap->message)
			reply->builds[count++] = gap->message;
	qsort(reply->builds, count, sizeof(void *), compare_builds);
	reply->n_builds = fs_query_limit(&query, count);
	reply->scope = query.scope;
	if (!reply->samples && !signatures.count)
		return fs_query_explain_empty(&query, FS_SUBJECT_SAMPLES);
	query.scope->empty_reason = count ? "" : "No build in these samples and crashes lacks its symbols.";
	return NULL;
}
