#include "aggregator/query/query.h"
#include "common/base/text.h"

struct sighting {
	Fs__Release *message;
	bool matches;
};

static struct fs_error *note_source(const struct fs_query *query, const struct fs_source *source,
				    bool needs_samples, struct fs_map *sightings, struct fs_map *hosts)
{
	const int64_t firsts[] = { source->first_profile, source->first_crash, source->first_memory };
	int64_t first = FS_NEVER,
		last = FS_MAX(FS_MAX(source->last_profile, source->last_crash), source->last_memory);
	for (size_t i = 0; i < FS_COUNT(firsts); i++)
		first = firsts[i] ? FS_MIN(first, firsts[i]) : first;
	if (!last)
		return NULL;
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	fs_hash_put_text(&key, source->workload->service);
	fs_hash_put_text(&key, source->workload->release);
	struct sighting *sighting =
		key.failed ? NULL : fs_map_put(sightings, key.data, key.size, sizeof *sighting, NULL);
	FS_NEED(sighting && (sighting->message || FS_MESSAGE_NEW(query->arena, sighting->message, release)));
	Fs__Release *release = sighting->message;
	release->service = source->workload->service;
	release->name = source->workload->release;
	release->first_seen_ns = FS_MIN(release->first_seen_ns ?: FS_NEVER, first);
	release->last_seen_ns = FS_MAX(release->last_seen_ns, last);

	const struct fs_filter *filter = &query->filter;
	bool has_samples = source->last_profile && source->last_profile >= filter->since &&
			   source->first_profile < filter->until;
	if (last < filter->since || first >= filter->until || (needs_samples && !has_samples) ||
	    !fs_filter_matches(filter->terms, source->host->name, source->workload))
		return NULL;
	bool added = false;
	fs_hash_put_text(&key, source->host->name);
	fs_hash_put_text(&key, source->host->machine_id);
	FS_NEED(!key.failed && fs_map_put(hosts, key.data, key.size, 0, &added));
	sighting->matches = true;
	release->hosts += added;
	release->has_samples |= has_samples;
	return NULL;
}

static int compare_releases(const void *a, const void *b)
{
	const Fs__Release *left = *(Fs__Release *const *)a, *right = *(Fs__Release *const *)b;
	int order = FS_COMPARE(right->first_seen_ns, left->first_seen_ns);
	order = order ?: strcmp(left->service, right->service);
	return order ?: strverscmp(right->name, left->name);
}

struct fs_error *fs_query_list_releases(const struct fs_query *query, const fs_sources *sources,
					bool needs_samples, fs_releases *out)
{
	FS_AUTO(map) struct fs_map sightings = { 0 };
	FS_AUTO(map) struct fs_map hosts = { 0 };
	FS_ARRAY_EACH(source, sources)
		FS_TRY(note_source(query, source, needs_samples, &sightings, &hosts));
	FS_MAP_EACH(struct sighting, sighting, &sightings)
		FS_NEED(!sighting->matches || fs_array_push(out, sighting->message));
	fs_array_sort(out, compare_releases);
	return NULL;
}

struct fs_error *fs_query_releases(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__ReleasesReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(array) fs_sources sources = { 0 };
	FS_AUTO(array) fs_releases releases = { 0 };
	FS_TRY(fs_query_start(context, request, &query));
	FS_TRY(query.store->ops->list_sources(query.store, query.arena, &sources));
	FS_TRY(fs_query_list_releases(&query, &sources, false, &releases));
	reply->scope = query.scope;
	reply->n_releases = fs_query_limit(&query, releases.count);
	FS_NEED(reply->releases =
			fs_arena_copy(query.arena, releases.items, reply->n_releases * sizeof(void *)));
	return releases.count ? NULL : fs_query_explain_empty(&query, FS_SUBJECT_SAMPLES);
}
