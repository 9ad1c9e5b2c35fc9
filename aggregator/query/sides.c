#include "aggregator/query/sides.h"

#include "common/base/text.h"

struct chooser {
	const struct fs_query *query;
	const Fs__DiffRequest *request;
	fs_sources sources;
	fs_releases releases;
	fs_pairs *out;
};

static void fs_cleanup_chooser(struct chooser *chooser)
{
	fs_array_fini(&chooser->sources);
	fs_array_fini(&chooser->releases);
}

static bool has_time(const Fs__Filter *side)
{
	return side && (side->since || side->until);
}

static struct fs_error *overlay_labels(struct fs_arena *arena, Fs__Filter *filter, const Fs__Filter *side)
{
	Fs__Label **labels;
	FS_NEED(FS_ARENA_NEW(arena, labels, filter->n_labels + side->n_labels));
	size_t count = 0;
	for (; count < side->n_labels; count++)
		labels[count] = side->labels[count];
	for (size_t i = 0; i < filter->n_labels; i++) {
		bool is_replaced = false;
		for (size_t j = 0; j < side->n_labels; j++)
			is_replaced |= fs_equal(side->labels[j]->key, filter->labels[i]->key);
		if (!is_replaced)
			labels[count++] = filter->labels[i];
	}
	filter->labels = labels;
	filter->n_labels = count;
	return NULL;
}

/* The request's filter, with the terms of `side`, which may be NULL. */
static struct fs_error *overlay(const struct chooser *chooser, const Fs__Filter *side, Fs__Filter **ret)
{
	struct fs_arena *arena = chooser->query->arena;
	Fs__Filter *filter = *ret = fs_arena_copy(arena, chooser->query->filter.terms, sizeof *filter);
	FS_NEED(filter);
	filter->base.n_unknown_fields = filter->limit = 0;
	if (!side)
		return NULL;
	if (side->n_services) {
		filter->services = side->services;
		filter->n_services = side->n_services;
	}
	if (side->n_hosts) {
		filter->hosts = side->hosts;
		filter->n_hosts = side->n_hosts;
	}
	if (side->n_releases) {
		filter->releases = side->releases;
		filter->n_releases = side->n_releases;
	}
	if (has_time(side)) {
		filter->since = side->since;
		filter->until = side->until;
	}
	return overlay_labels(arena, filter, side);
}

/* A list of one glob, which fits only `name`. */
static struct fs_error *only(struct fs_arena *arena, const char *name, const char ***ret, size_t *ret_count)
{
	char *glob;
	FS_NEED(FS_ARENA_NEW(arena, glob, 2 * strlen(name) + 1) && FS_ARENA_NEW(arena, *ret, 1));
	**ret = glob;
	*ret_count = 1;
	for (; *name; name++) {
		if (strchr("*?[\\", *name))
			*glob++ = '\\';
		*glob++ = *name;
	}
	return NULL;
}

static struct fs_error *set_range(struct fs_arena *arena, Fs__Filter *filter, int64_t since, int64_t until)
{
	FS_NEED(FS_MESSAGE_NEW(arena, filter->since, moment) && FS_MESSAGE_NEW(arena, filter->until, moment));
	filter->since->ns = FS_MAX(since, 0);
	filter->until->ns = until;
	return NULL;
}

/* What the sources that a filter matches have in common. */
struct extent {
	int64_t first, last; /* of their samples; 0 if they have none */
	const char *service; /* "" if they have several */
};

static struct extent find_extent(const struct chooser *chooser, const Fs__Filter *filter)
{
	struct extent extent = { .service = "" };
	FS_ARRAY_EACH(source, &chooser->sources) {
		if (!source->last_profile || !fs_filter_matches(filter, source->host->name, source->workload))
			continue;
		const char *service = source->workload->service;
		extent.service = !extent.last || fs_equal(extent.service, service) ? service : "";
		extent.first = FS_MIN(extent.first ?: FS_NEVER, source->first_profile);
		extent.last = FS_MAX(extent.last, source->last_profile);
	}
	return extent;
}

/* A release that was replaced yesterday has nothing in the last hour, so an open range ends with its samples.
 */
static struct fs_error *settle_range(const struct chooser *chooser, Fs__Filter *filter, int64_t last_sample)
{
	int64_t now = chooser->query->filter.now, until = fs_query_settle(filter->until, now, now + 1);
	if (!filter->since && last_sample)
		until = FS_MIN(until, last_sample + 1);
	int64_t since =
		fs_query_settle(filter->since, now, filter->span_ns > 0 ? until - filter->span_ns : 0);
	char from[FS_TIME_TEXT_MAX], to[FS_TIME_TEXT_MAX];
	if (since >= until)
		return fs_error_remedy(fs_error_new(FS_USAGE,
						    "a side's range starts (%s) no earlier than it ends (%s)",
						    fs_format_time(since, from), fs_format_time(until, to)),
				       "put the earlier time first, as in time=2h..1h");
	return set_range(chooser->query->arena, filter, since, until);
}

static struct fs_error *add_pair(const struct chooser *chooser, Fs__Filter *base, Fs__Filter *latest)
{
	struct extent before = find_extent(chooser, base), after = find_extent(chooser, latest);
	FS_TRY(settle_range(chooser, base, before.last) ?: settle_range(chooser, latest, after.last));
	FS_NEED(fs_array_push(chooser->out,
			      (struct fs_pair){ fs_equal(before.service, after.service) ? after.service : "",
						base, latest }));
	return NULL;
}

static struct fs_error *pair_as_given(const struct chooser *chooser)
{
	const Fs__DiffRequest *request = chooser->request;
	Fs__Filter *base = NULL, *latest = NULL;
	FS_TRY(overlay(chooser, request->base_side, &base)
		       ?: overlay(chooser, request->latest_side, &latest));
	if (!request->base_side && has_time(request->latest_side)) {
		FS_TRY(settle_range(chooser, latest, 0));
		int64_t start = latest->since->ns;
		FS_TRY(set_range(chooser->query->arena, base, start - (latest->until->ns - start), start));
	}
	return add_pair(chooser, base, latest);
}

/* The service's latest release from position `from` on that `side` names, or with `named` false does not. */
static size_t find_release(const struct chooser *chooser, const char *service, size_t from,
			   const Fs__Filter *side, bool named)
{
	for (; from < chooser->releases.count; from++) {
		const Fs__Release *release = chooser->releases.items[from];
		if (*release->name && fs_equal(release->service, service) &&
		    (!side || fs_filter_allows(side->releases, side->n_releases, release->name) == named))
			break;
	}
	return from;
}

static struct fs_error *pair_in_time(const struct chooser *chooser, Fs__Filter *base, Fs__Filter *latest)
{
	const struct fs_filter *range = &chooser->query->filter;
	struct extent extent = find_extent(chooser, latest);
	int64_t since = FS_MAX(range->since, extent.first), until = FS_MIN(range->until, extent.last + 1);
	int64_t middle = until - (until - since) / 4;
	/* The command that repeats the comparison names whole seconds. */
	if (until - middle < FS_SECOND)
		return NULL;
	FS_TRY(set_range(chooser->query->arena, base, since, middle)
		       ?: set_range(chooser->query->arena, latest, middle, until));
	return add_pair(chooser, base, latest);
}

static struct fs_error *pair_service(const struct chooser *chooser, const char *service)
{
	const Fs__DiffRequest *request = chooser->request;
	const struct fs_filter *range = &chooser->query->filter;
	struct fs_arena *arena = chooser->query->arena;
	Fs__Filter *base = NULL, *latest = NULL;
	FS_TRY(overlay(chooser, request->base_side, &base)
		       ?: overlay(chooser, request->latest_side, &latest));
	FS_TRY(only(arena, service, &base->services, &base->n_services)
		       ?: only(arena, service, &latest->services, &latest->n_services));
	size_t newer = find_release(chooser, service, 0, request->base_side ?: request->latest_side,
				    !request->base_side);
	size_t older =
		find_release(chooser, service, request->base_side ? 0 : newer + 1, request->base_side, true);
	Fs__Release *const *releases = chooser->releases.items;
	bool has_both = FS_MAX(newer, older) < chooser->releases.count;
	if (request->lately && find_extent(chooser, latest).last < range->since)
		return NULL;
	if (request->lately && (!has_both || releases[newer]->first_seen_ns < range->now - FS_DAY ||
				releases[newer]->last_seen_ns < range->since))
		return pair_in_time(chooser, base, latest);
	if (!has_both)
		return NULL;
	base->since = request->lately ? NULL : base->since;
	FS_TRY(only(arena, releases[older]->name, &base->releases, &base->n_releases)
		       ?: only(arena, releases[newer]->name, &latest->releases, &latest->n_releases));
	return add_pair(chooser, base, latest);
}

static struct fs_error *explain_no_pair(const struct chooser *chooser)
{
	const Fs__DiffRequest *request = chooser->request;
	if (!chooser->releases.count || request->lately)
		return fs_query_explain_empty(chooser->query, FS_SUBJECT_SAMPLES);
	chooser->query->scope->empty_reason =
		request->base_side || request->latest_side
			? "No service has samples of that release and of another to compare it with. "
			  "'fleetstack releases' lists them."
			: "No service has samples of two releases; 'fleetstack releases' lists them. To "
			  "compare times instead, "
			  "give --new time=15m, or both sides: --base time=2h..1h --new time=1h..now.";
	return NULL;
}

struct fs_error *fs_query_pairs(const struct fs_query *query, const Fs__DiffRequest *request, fs_pairs *out)
{
	FS_AUTO(chooser) struct chooser chooser = { .query = query, .request = request, .out = out };
	FS_TRY(query->store->ops->list_sources(query->store, query->arena, &chooser.sources));
	const Fs__Filter *given = request->base_side ?: request->latest_side;
	if ((request->base_side && request->latest_side) || (given && !given->n_releases))
		return pair_as_given(&chooser);

	struct fs_query wider = *query;
	wider.filter.since = query->filter.terms->since && !request->lately ? query->filter.since : 0;
	FS_TRY(fs_query_list_releases(&wider, &chooser.sources, true, &chooser.releases));
	FS_AUTO(map) struct fs_map services = { 0 };
	FS_ARRAY_EACH(release, &chooser.releases) {
		const char *service = (*release)->service;
		bool added = false;
		FS_NEED(fs_map_put(&services, service, strlen(service) + 1, 0, &added));
		if (added && (!given || fs_filter_allows(given->services, given->n_services, service)))
			FS_TRY(pair_service(&chooser, service));
	}
	return out->count ? NULL : explain_no_pair(&chooser);
}
