#include "aggregator/query/query.h"
#include "aggregator/signature/fingerprint.h"
#include "common/base/text.h"
#include "proto/stacks.h"

enum {
	SERVICES_MAX = 32
};

/* The stored sites that have one fingerprint. */
struct group {
	Fs__ThrowSite *message;
	const struct fs_stack *fullest;
	struct fs_strings services;
};

struct merger {
	const struct fs_query *query;
	struct fs_map groups; /* by fingerprint */
	struct fs_map hosts;  /* of each group */
	struct fs_map gaps;   /* the services that have any */
};

static void fs_cleanup_merger(struct merger *merger)
{
	fs_map_fini(&merger->groups);
	fs_map_fini(&merger->hosts);
	fs_map_fini(&merger->gaps);
}

static bool is_fuller(const struct fs_stack *a, const struct fs_stack *b)
{
	return (FS_COMPARE(a->end == FS_END_ROOT, b->end == FS_END_ROOT)
			?: FS_COMPARE(a->frame_count, b->frame_count)) > 0;
}

static struct fs_error *add_site(struct merger *merger, const struct fs_throw_site *site, struct group **ret)
{
	struct fs_arena *arena = merger->query->arena;
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	struct fs_fingerprint fingerprint;
	char id[FS_SIGNATURE_ID_LENGTH + 1];
	FS_TRY(fs_throw_fingerprint(&scratch, merger->query->rules, site->exception->type, &site->stack,
				    &fingerprint));
	struct group *group =
		fs_map_put(&merger->groups, &fingerprint.hash, sizeof fingerprint.hash, sizeof *group, NULL);
	FS_NEED(group);
	if (!group->message)
		FS_NEED(FS_MESSAGE_NEW(arena, group->message, throw_site) &&
			(group->message->id =
				 fs_arena_strdup(arena, fs_signature_id(&fingerprint.hash, id))) &&
			(group->message->title = fs_arena_strdup(arena, fingerprint.title)));
	if (!group->fullest || is_fuller(&site->stack, group->fullest))
		group->fullest = &site->stack;
	if (!group->message->exception || !*group->message->exception->message)
		group->message->exception = site->exception;
	*ret = group;
	return NULL;
}

static struct fs_error *add_count(struct merger *merger, struct group *group,
				  const struct fs_throw_site *site, const struct fs_throw_count *count)
{
	Fs__ThrowSite *message = group->message;
	const char *service = count->workload->service;
	message->count += count->count;
	message->lower_bound |= fs_map_get(&merger->gaps, service, strlen(service) + 1) != NULL;
	if (count->last_time > message->last_seen_ns && *site->exception->message)
		message->exception = site->exception;
	message->last_seen_ns = FS_MAX(message->last_seen_ns, count->last_time);

	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	bool added = false, known = false;
	fs_hash_put_text(&key, message->id);
	fs_hash_put_text(&key, count->host->name);
	fs_hash_put_text(&key, count->host->machine_id);
	FS_NEED(!key.failed && fs_map_put(&merger->hosts, key.data, key.size, 0, &added));
	message->hosts += added;
	for (size_t i = 0; i < group->services.count; i++)
		known |= fs_equal(group->services.items[i], service);
	return known || group->services.count == SERVICES_MAX
		       ? NULL
		       : fs_strings_add(&group->services, merger->query->arena, service);
}

static int compare_groups(const void *a, const void *b)
{
	const Fs__ThrowSite *left = (*(struct group *const *)a)->message,
			    *right = (*(struct group *const *)b)->message;
	return FS_COMPARE(right->count, left->count) ?: strcmp(left->id, right->id);
}

static struct fs_error *encode(const struct merger *merger, Fs__ExceptionsReply *reply)
{
	const struct fs_query *query = merger->query;
	FS_AUTO(array) FS_ARRAY(struct group *) ranked = { 0 };
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = query->arena };
	FS_MAP_EACH(struct group, group, &merger->groups)
		FS_NEED(!group->message->count || fs_array_push(&ranked, group));
	fs_array_sort(&ranked, compare_groups);
	ranked.count = fs_query_limit(query, ranked.count);
	FS_NEED(FS_ARENA_NEW(query->arena, reply->sites, ranked.count));
	FS_ARRAY_EACH(entry, &ranked) {
		Fs__ThrowSite *message = (*entry)->message;
		message->services = (*entry)->services.items;
		message->n_services = (*entry)->services.count;
		FS_TRY(fs_stack_encode(&table, (*entry)->fullest, &message->stack));
		reply->sites[reply->n_sites++] = message;
	}
	return fs_frame_table_export(&table, &reply->frames, &reply->n_frames);
}

struct fs_error *fs_query_exceptions(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__ExceptionsReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(throw_records) struct fs_throw_records records = { 0 };
	FS_AUTO(merger) struct merger merger = { .query = &query };
	FS_TRY(fs_query_start(context, request, &query));
	FS_TRY(query.store->ops->list_throws(query.store, &query.filter, query.arena, &records));
	FS_TRY(fs_query_note_thinning(&query, &records.thinning));
	FS_ARRAY_EACH(gap, &records.gaps) {
		reply->uncounted += gap->uncounted;
		reply->late_processes += gap->late_processes;
		FS_NEED(fs_map_put(&merger.gaps, gap->workload->service, strlen(gap->workload->service) + 1,
				   0, NULL));
	}
	struct group **group_of;
	FS_NEED(FS_ARENA_NEW(query.arena, group_of, records.sites.count));
	FS_AUTO(namer) struct fs_namer namer = { query.library, query.arena, .marks_machinery = true };
	for (size_t i = 0; i < records.sites.count; i++) {
		FS_TRY(fs_namer_stack(&namer, query.arena, &records.sites.items[i].stack, NULL));
		FS_TRY(add_site(&merger, &records.sites.items[i], &group_of[i]));
	}
	FS_ARRAY_EACH(count, &records.counts)
		FS_TRY(add_count(&merger, group_of[count->site], &records.sites.items[count->site], count));
	reply->scope = query.scope;
	FS_TRY(encode(&merger, reply));
	return records.counts.count ? NULL : fs_query_explain_empty(&query, FS_SUBJECT_EXCEPTIONS);
}
