/* An empty answer says why it is empty: the first of several causes that holds. */
#include "aggregator/query/query.h"
#include "common/base/text.h"

enum {
	KNOWN_SHOWN = 8
};

struct fleet {
	fs_host_records hosts;
	fs_sources sources;
};

static void fs_cleanup_fleet(struct fleet *fleet)
{
	fs_array_fini(&fleet->hosts);
	fs_array_fini(&fleet->sources);
}

/* The values that the fleet has for one of the filters. */
struct dimension {
	const char *name;
	const char *const *globs;
	size_t glob_count;
	const char *known[KNOWN_SHOWN];
	size_t known_count;
	bool has_more, matched;
	struct fs_nearest nearest; /* to the first glob */
};

static void offer(struct dimension *dimension, const char *value)
{
	dimension->matched |= fs_filter_allows(dimension->globs, dimension->glob_count, value);
	if (dimension->glob_count && *value) {
		dimension->nearest.typed = dimension->globs[0];
		fs_nearest_offer(&dimension->nearest, value);
	}
	bool is_new = *value;
	for (size_t i = 0; i < dimension->known_count; i++)
		is_new &= !fs_equal(dimension->known[i], value);
	dimension->has_more |= is_new && dimension->known_count == KNOWN_SHOWN;
	if (is_new && dimension->known_count < KNOWN_SHOWN)
		dimension->known[dimension->known_count++] = value;
}

static bool explain_dimension(const struct dimension *dimension, struct fs_buffer *out)
{
	if (dimension->matched || !dimension->glob_count)
		return false;
	fs_buffer_printf(out, "No %s matches ", dimension->name);
	for (size_t i = 0; i < dimension->glob_count; i++)
		fs_buffer_printf(out, "%s'%s'", i ? " or " : "", dimension->globs[i]);
	fs_buffer_puts(out, dimension->known_count ? ". Known: " : ". None is known");
	for (size_t i = 0; i < dimension->known_count; i++)
		fs_buffer_printf(out, "%s%s", i ? ", " : "", dimension->known[i]);
	fs_buffer_puts(out, dimension->has_more ? " and more." : ".");
	if (dimension->nearest.name)
		fs_buffer_printf(out, " Did you mean %s?", dimension->nearest.name);
	return true;
}

static bool explain_label(const struct fleet *fleet, const Fs__Label *wanted, struct fs_buffer *out)
{
	char name[300];
	snprintf(name, sizeof name, "value of the label %s", wanted->key);
	struct dimension values = { .name = name, .globs = &wanted->value, .glob_count = 1 };
	struct dimension keys = { .name = "label's key", .globs = &wanted->key, .glob_count = 1 };
	FS_ARRAY_EACH(source, &fleet->sources) {
		for (size_t i = 0; i < source->workload->n_labels; i++) {
			offer(&keys, source->workload->labels[i]->key);
			if (fs_equal(source->workload->labels[i]->key, wanted->key))
				offer(&values, source->workload->labels[i]->value);
		}
	}
	return explain_dimension(&keys, out) || explain_dimension(&values, out);
}

static void offer_services(const struct fleet *fleet, struct dimension *services)
{
	FS_ARRAY_EACH(host, &fleet->hosts)
		for (size_t i = 0; i < host->agent_count; i++)
			for (size_t j = 0; j < host->agents[i].status->n_services; j++)
				offer(services, host->agents[i].status->services[j]);
	FS_ARRAY_EACH(source, &fleet->sources)
		offer(services, source->workload->service);
}

static bool explain_filters(const struct fleet *fleet, const Fs__Filter *terms, struct fs_buffer *out)
{
	struct dimension hosts = { .name = "host", .globs = terms->hosts, .glob_count = terms->n_hosts };
	struct dimension services = { .name = "service",
				      .globs = terms->services,
				      .glob_count = terms->n_services };
	struct dimension releases = { .name = "release",
				      .globs = terms->releases,
				      .glob_count = terms->n_releases };
	FS_ARRAY_EACH(host, &fleet->hosts)
		offer(&hosts, host->summary->host->name);
	offer_services(fleet, &services);
	FS_ARRAY_EACH(source, &fleet->sources)
		offer(&releases, source->workload->release);
	bool explained = explain_dimension(&hosts, out) || explain_dimension(&services, out) ||
			 explain_dimension(&releases, out);
	for (size_t i = 0; i < terms->n_labels && !explained; i++)
		explained = explain_label(fleet, terms->labels[i], out);
	return explained;
}

static bool explain_range(const struct fleet *fleet, const struct fs_filter *filter, enum fs_subject subject,
			  struct fs_buffer *out)
{
	int64_t first = FS_NEVER, last = 0;
	FS_ARRAY_EACH(source, &fleet->sources) {
		bool of_crashes = subject == FS_SUBJECT_CRASHES;
		int64_t from = of_crashes ? source->first_crash : source->first_profile;
		int64_t to = of_crashes ? source->last_crash : source->last_profile;
		if (subject == FS_SUBJECT_MEMORY) {
			from = source->first_memory;
			to = source->last_memory;
		}
		if (to && fs_filter_matches(filter->terms, source->host->name, source->workload)) {
			first = FS_MIN(first, from);
			last = FS_MAX(last, to);
		}
	}
	const char *things = subject == FS_SUBJECT_CRASHES  ? "crashes"
			     : subject == FS_SUBJECT_MEMORY ? "readings of memory"
							    : "samples";
	char time[FS_TIME_TEXT_MAX], age[FS_TIME_TEXT_MAX];
	bool too_late = last && last < filter->since, too_early = last && first >= filter->until;
	if (too_late || too_early)
		fs_buffer_printf(out, "No %s in this range. The %s that match are from %s, %s ago; try %s.",
				 things, too_late ? "latest" : "earliest",
				 fs_format_time(too_late ? last : first, time),
				 fs_format_duration(filter->now - (too_late ? last : first), age),
				 too_late ? "a longer --since" : "a later --until");
	return too_late || too_early;
}

static void explain_hosts(const fs_host_summaries *hosts, enum fs_subject subject, struct fs_buffer *out)
{
	size_t online = 0, blind = 0, with_notes = 0;
	uint32_t flush_ms = 0;
	FS_ARRAY_EACH(entry, hosts) {
		const Fs__AgentStatus *status = (*entry)->online ? (*entry)->status : NULL;
		if (!status)
			continue;
		online++;
		blind += fs_equal(subject == FS_SUBJECT_CRASHES ? status->crash_capture : status->sampler,
				  "off");
		with_notes += status->n_notes > 0;
		flush_ms = FS_MAX(flush_ms, status->flush_ms);
	}
	char flush[FS_TIME_TEXT_MAX];
	fs_buffer_printf(out, "No %s in this range. %zu of %zu %s online.",
			 subject == FS_SUBJECT_CRASHES ? "crashes" : "samples", online, hosts->count,
			 hosts->count == 1 ? "host is" : "hosts are");
	if (subject == FS_SUBJECT_SAMPLES && online > blind)
		fs_buffer_printf(out,
				 " Only processes that use CPU are sampled, and samples arrive every %s.",
				 fs_format_duration(flush_ms * FS_MILLISECOND, flush));
	if (blind)
		fs_buffer_printf(out, " On %zu, %s is off.", blind,
				 subject == FS_SUBJECT_CRASHES ? "crash capture" : "sampling");
	if (with_notes)
		fs_buffer_printf(out, " On %zu there is a problem: see 'fleetstack hosts'.", with_notes);
}

static void explain_exceptions(const fs_host_summaries *hosts, struct fs_buffer *out)
{
	size_t counting = 0;
	FS_ARRAY_EACH(host, hosts)
		counting += (*host)->status && (*host)->status->exceptions;
	if (counting)
		fs_buffer_printf(out, "No exceptions in this range. They are counted on %zu of %zu %s.",
				 counting, hosts->count, hosts->count == 1 ? "host" : "hosts");
	else
		fs_buffer_puts(out, "No agent counts exceptions. For C++, start fleetstack-agent with "
				    "--exceptions; for .NET, without --no-exceptions.");
}

static void explain_memory(const fs_host_summaries *hosts, struct fs_buffer *out)
{
	size_t older = 0, online = 0;
	FS_ARRAY_EACH(host, hosts) {
		older += (*host)->status && !(*host)->status->memory_interval_ms;
		online += (*host)->online;
	}
	if (older == hosts->count) {
		fs_buffer_puts(out, "No agent reports memory, as all are of an older version. Upgrade them.");
		return;
	}
	fs_buffer_printf(
		out,
		"No readings of memory in this range. %zu of %zu %s online. A process is reported once it "
		"has run for 5s, with its agent's next flush.",
		online, hosts->count, hosts->count == 1 ? "host is" : "hosts are");
	if (older)
		fs_buffer_printf(out, " On %zu the agent is an older one, which reports none.", older);
}

static bool are_forgotten(const struct fleet *fleet, const Fs__Filter *terms)
{
	FS_ARRAY_EACH(host, &fleet->hosts)
		if (!host->forgotten &&
		    fs_filter_allows(terms->hosts, terms->n_hosts, host->summary->host->name))
			return false;
	return true;
}

static struct fs_error *explain(const struct fs_query *query, enum fs_subject subject, struct fs_buffer *out)
{
	FS_AUTO(fleet) struct fleet fleet = { 0 };
	FS_AUTO(array) fs_host_summaries matching = { 0 };
	FS_TRY(query->store->ops->list_hosts(query->store, query->arena, &fleet.hosts));
	FS_TRY(query->store->ops->list_sources(query->store, query->arena, &fleet.sources));
	FS_TRY(fs_query_matching_hosts(query, &matching));
	if (!fleet.hosts.count)
		fs_buffer_puts(out, "No agent has reported yet. Start fleetstack-agent with this --server "
				    "and agent.token.");
	else if (explain_filters(&fleet, query->filter.terms, out))
		return NULL;
	else if (!matching.count && are_forgotten(&fleet, query->filter.terms))
		fs_buffer_puts(out,
			       "Nothing is in this range, and the hosts were retired by 'hosts forget'.");
	else if (!matching.count)
		fs_buffer_puts(out, "Each filter matches something, but nothing matches them all.");
	else if (subject == FS_SUBJECT_HOSTS)
		fs_buffer_puts(out,
			       "No host was last heard within this range; leave out --since and --until.");
	else if (subject == FS_SUBJECT_EXCEPTIONS)
		explain_exceptions(&matching, out);
	else if (subject == FS_SUBJECT_MEMORY && !explain_range(&fleet, &query->filter, subject, out))
		explain_memory(&matching, out);
	else if (subject != FS_SUBJECT_MEMORY && !explain_range(&fleet, &query->filter, subject, out))
		explain_hosts(&matching, subject, out);
	return NULL;
}

struct fs_error *fs_query_explain_empty(const struct fs_query *query, enum fs_subject subject)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_TRY(explain(query, subject, &text));
	FS_NEED(!text.failed && (query->scope->empty_reason =
					 fs_text_clean(query->arena, fs_buffer_text(&text), FS_STRING_MAX)));
	return NULL;
}

struct fs_error *fs_query_require_services(const struct fs_query *query)
{
	const Fs__Filter *terms = query->filter.terms;
	FS_AUTO(fleet) struct fleet fleet = { 0 };
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_TRY(query->store->ops->list_hosts(query->store, query->arena, &fleet.hosts));
	FS_TRY(query->store->ops->list_sources(query->store, query->arena, &fleet.sources));
	for (size_t i = 0; i < terms->n_services; i++) {
		struct dimension services = { .name = "service",
					      .globs = &terms->services[i],
					      .glob_count = 1 };
		offer_services(&fleet, &services);
		if (explain_dimension(&services, &text))
			return fs_error_remedy(
				fs_error_new(FS_GONE, "%s Nothing was checked", fs_buffer_text(&text)),
				"correct --service, or start its agent");
	}
	return NULL;
}
