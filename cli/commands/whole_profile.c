#include "cli/commands/whole_profile.h"

#include "cli/commands/invocation.h"

struct fetching {
	const struct fs_invocation *invocation;
	struct fs_rpc_client *client;
	struct fs_whole_profile *profile;
	enum fs_path_side side;
	Fs__AllStacksRequest request;
	Fs__Moment since, until;
	struct fs_hash from;
};

/* Later parts must be of the same range, though "now" moves on. */
static struct fs_error *take_first(struct fetching *fetching, const Fs__AllStacksReply *reply)
{
	const Fs__StacksReply *part = reply->part;
	struct fs_whole_profile *profile = fetching->profile;
	struct fs_arena *arena = fetching->invocation->arena;
	FS_TRY(fs_invocation_check_understood(fetching->invocation, part->scope));
	FS_TRY(fs_reply_needs(part->coverage, "coverage"));
	if (!(reply->tree ? reply->tree->n_outer : part->n_stacks))
		return fs_error_new(FS_GONE, "nothing to write: %s", part->scope->empty_reason);
	FS_TRY(fs_message_dup(arena, &part->scope->base, &profile->scopes[fetching->side]));
	FS_TRY(fs_message_dup(arena, &part->coverage->base, &profile->coverages[fetching->side]));
	profile->paths.excluded[fetching->side] =
		(struct fs_weight){ part->coverage->excluded_samples, part->coverage->excluded_ns };
	fetching->since.ns = part->scope->since_ns;
	fetching->until.ns = part->scope->until_ns;
	fetching->request.filter->since = &fetching->since;
	fetching->request.filter->until = &fetching->until;
	return NULL;
}

static struct fs_error *fetch_part(struct fetching *fetching)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_rpc_call call = { .service = &fs__query__descriptor,
				    .method = "AllStacks",
				    .request = &fetching->request.base,
				    .timeout = fetching->invocation->timeout,
				    .arena = &arena };
	FS_TRY(fs_rpc_call(fetching->client, &call));
	const Fs__AllStacksReply *reply = call.reply;
	FS_TRY(fs_reply_needs(reply->part, "stacks"));
	if (!fetching->request.from.len)
		FS_TRY(take_first(fetching, reply));
	if (reply->next.len && (reply->next.len != sizeof fetching->from ||
				memcmp(reply->next.data, &fetching->from, reply->next.len) <= 0))
		return fs_error_new(FS_MALFORMED, "the parts of the aggregator's answer are out of order");
	if (reply->next.len)
		memcpy(&fetching->from, reply->next.data, reply->next.len);
	fetching->request.from = fs_bytes(&fetching->from, reply->next.len);
	return fs_paths_add(&fetching->profile->paths, reply->part, reply->tree, fetching->side);
}

struct fs_error *fs_whole_profile_fetch(const struct fs_invocation *invocation, const Fs__Filter *filter,
					enum fs_path_side side, struct fs_whole_profile *profile)
{
	FS_AUTO(rpc_client) struct fs_rpc_client *client = NULL;
	FS_TRY(fs_invocation_open_client(invocation, FS_ROLE_READER, &client));
	Fs__Filter terms = *filter;
	struct fetching fetching = { .invocation = invocation,
				     .client = client,
				     .profile = profile,
				     .side = side,
				     .request = FS__ALL_STACKS_REQUEST__INIT,
				     .since = FS__MOMENT__INIT,
				     .until = FS__MOMENT__INIT };
	fetching.request.filter = &terms;
	fetching.request.takes_tree = true;
	do
		FS_TRY(fetch_part(&fetching));
	while (fetching.request.from.len);
	return NULL;
}

static const char *add_term(struct fs_page *page, const char *text, const char *name,
			    const char *const *values, size_t count)
{
	if (!count)
		return text;
	return fs_page_format(page, "%s; %s %s", text, name, fs_page_list(page, values, count));
}

const char *fs_filter_title(struct fs_page *page, const Fs__Filter *filter)
{
	const char *text = filter->n_services ? fs_page_list(page, filter->services, filter->n_services)
					      : "all services";
	text = add_term(page, text, "host", filter->hosts, filter->n_hosts);
	text = add_term(page, text, "release", filter->releases, filter->n_releases);
	for (size_t i = 0; i < filter->n_labels; i++)
		text = add_term(page, text, filter->labels[i]->key, &filter->labels[i]->value, 1);
	text = add_term(page, text, "focus", filter->focus, filter->n_focus);
	return add_term(page, text, "ignore", filter->ignore, filter->n_ignore);
}

const char *fs_whole_profile_text(struct fs_page *page, const struct fs_whole_profile *profile,
				  enum fs_path_side side)
{
	const Fs__Scope *scope = profile->scopes[side];
	struct fs_weight total = profile->paths.totals[side];
	return fs_page_format(page, "%s to %s: %s, %s, %s of CPU", fs_page_time(page, scope->since_ns),
			      fs_page_time(page, scope->until_ns),
			      fs_page_count(page, profile->coverages[side]->hosts, "host", "hosts"),
			      fs_page_count(page, total.samples, "sample", "samples"),
			      fs_page_seconds(page, total.cpu_ns));
}

void fs_cleanup_whole_profile(struct fs_whole_profile *profile)
{
	fs_paths_fini(&profile->paths);
}
