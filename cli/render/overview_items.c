#include "cli/render/overview_items.h"

#include <math.h>

#include "cli/render/cores.h"
#include "cli/render/diff.h"
#include "cli/render/frames.h"
#include "cli/render/hints.h"
#include "cli/render/render.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "proto/curve.h"

enum {
	SHORT_ID = 8
};

/* A smaller rise may be real, and is still no reason to get up. */
#define RISE_MIN 0.02
#define GROWTH_MIN (16 * FS_MIB)

struct finder {
	struct fs_page *page;
	const struct fs_overview *overview;
	struct fs_items *items;
};

void fs_cleanup_items(struct fs_items *items)
{
	for (size_t topic = 0; topic < FS_TOPIC_COUNT; topic++) {
		FS_ARRAY_EACH(item, &items->of[topic])
			json_decref(item->json);
		fs_array_fini(&items->of[topic]);
	}
}

static struct fs_error *add(const struct finder *finder, enum fs_topic topic, struct fs_item item)
{
	item.json = fs_json_merge(item.json, FS_JSON_OBJECT({ "command", json_string(item.command) }));
	if (item.json && fs_array_push(&finder->items->of[topic], item))
		return NULL;
	json_decref(item.json);
	return &fs_error_nomem;
}

/* NULL if it is no news. */
static const char *news_of(const Fs__Signature *crash, int64_t now, int64_t *ret_since)
{
	if (fs_equal(crash->state, "muted") || fs_equal(crash->state, "resolved"))
		return NULL;
	if ((*ret_since = crash->spiked_ns) > now - FS_DAY)
		return "spiked";
	if ((*ret_since = crash->regressed_ns) > now - FS_DAY)
		return "back";
	*ret_since = crash->first_seen_ns;
	return fs_equal(crash->state, "new") ? "new" : NULL;
}

static struct fs_error *find_crashes(const struct finder *finder, const Fs__CrashesReply *reply)
{
	struct fs_page *page = finder->page;
	FS_TRY(fs_reply_needs(reply->scope, "scope"));
	for (size_t i = 0; i < reply->n_signatures; i++) {
		const Fs__Signature *crash = reply->signatures[i];
		int64_t since = 0;
		const char *news = news_of(crash, FS_MAX(reply->scope->now_ns, 0), &since);
		if (!news)
			continue;
		FS_TRY(add(finder, FS_TOPIC_CRASHES,
			   (struct fs_item){
				   FS_STYLE_BAD, news,
				   fs_page_format(
					   page, "%s, %s: %s× %s",
					   fs_page_age(page, since, reply->scope->now_ns),
					   fs_page_list(page, crash->services, FS_MIN(crash->n_services, 2)),
					   fs_page_number(page, crash->count), crash->title),
				   "",
				   fs_page_format(page, "fleetstack crash %s",
						  fs_page_word(page, fs_page_format(page, "%.*s", SHORT_ID,
										    crash->id))),
				   fs_json_merge(fs_json_signature(crash),
						 FS_JSON_OBJECT({ "news", json_string(news) })) }));
	}
	return NULL;
}

static struct fs_error *find_rise(const struct finder *finder, const Fs__Comparison *comparison)
{
	struct fs_page *page = finder->page;
	FS_TRY(fs_comparison_check(comparison));
	for (size_t i = 0; i < comparison->n_changes; i++) {
		const Fs__Shift *shift = comparison->changes[i]->self;
		if (!shift->significant || shift->latest_share - shift->base_share < RISE_MIN)
			continue;
		struct fs_frame frame = fs_frame_view(comparison->changes[i]->frame);
		const char *side =
			fs_side_text(page, comparison->latest_side->filter, comparison->base_side->filter);
		json_t *json = FS_JSON_OBJECT({ "service", json_string(comparison->service) },
					      { "base_percent", json_real(100 * shift->base_share) },
					      { "new_percent", json_real(100 * shift->latest_share) });
		return add(finder, FS_TOPIC_HOTTER,
			   (struct fs_item){
				   FS_STYLE_WARNING,
				   fs_page_format(page, "%.0f%%", 100 * shift->latest_share),
				   fs_page_format(page, "%s %s%s, up from %.0f%%: ", comparison->service,
						  *side ? "with " : "lately", side, 100 * shift->base_share),
				   fs_frame_label(page, &frame), fs_comparison_command(page, comparison),
				   fs_json_merge(json, fs_json_frame(&frame)) });
	}
	return NULL;
}

static struct fs_error *find_outliers(const struct finder *finder, const Fs__OutliersReply *reply)
{
	struct fs_page *page = finder->page;
	FS_TRY(fs_reply_needs(reply->scope, "scope"));
	for (size_t i = 0; i < reply->n_outliers; i++) {
		const Fs__Outlier *outlier = reply->outliers[i];
		FS_TRY(fs_reply_needs(
			isfinite(100 * (outlier->share - outlier->typical_share)) ? outlier->frame : NULL,
			"figures"));
		struct fs_frame frame = fs_frame_view(outlier->frame);
		json_t *json = FS_JSON_OBJECT({ "host", json_string(outlier->host) },
					      { "service", json_string(outlier->service) },
					      { "percent", json_real(100 * outlier->share) },
					      { "usual_percent", json_real(100 * outlier->typical_share) });
		FS_TRY(add(finder, FS_TOPIC_OUTLIERS,
			   (struct fs_item){
				   FS_STYLE_WARNING, fs_page_format(page, "%.0f%%", 100 * outlier->share),
				   fs_page_format(page, "%s on %s, usually %.0f%%: ", outlier->service,
						  outlier->host, 100 * outlier->typical_share),
				   fs_frame_label(page, &frame),
				   fs_outlier_command(page, outlier, reply->scope),
				   fs_json_merge(json, fs_json_frame(&frame)) }));
	}
	return NULL;
}

static struct fs_error *find_growth(const struct finder *finder, const Fs__MemoryReply *reply)
{
	struct fs_page *page = finder->page;
	for (size_t i = 0; i < reply->n_processes; i++) {
		const Fs__ProcessMemory *row = reply->processes[i];
		FS_TRY(fs_reply_needs(row->host, "host") ?: fs_reply_needs(row->workload, "service"));
		if (!row->steady || !fs_equal(row->state, FS_STATE_RUNNING) ||
		    row->growth_bytes < (int64_t)GROWTH_MIN)
			continue;
		FS_TRY(add(
			finder, FS_TOPIC_GROWING,
			(struct fs_item){
				FS_STYLE_WARNING,
				fs_page_format(page, "+%s", fs_page_size(page, (uint64_t)row->growth_bytes)),
				fs_page_format(page, "%s on %s, now %s", row->workload->service,
					       row->host->name, fs_page_size(page, row->size_bytes)),
				"",
				fs_page_format(page, "fleetstack heap why --host %s %u",
					       fs_page_word(page, row->host->name), row->pid),
				FS_JSON_OBJECT({ "host", json_string(row->host->name) },
					       { "service", json_string(row->workload->service) },
					       { "pid", fs_json_count(row->pid) },
					       { "size_bytes", fs_json_count(row->size_bytes) },
					       { "growth_bytes", json_integer(row->growth_bytes) }) }));
	}
	return NULL;
}

/* NULL unless the host is in that state. */
static const char *trouble_of(struct fs_page *page, const Fs__HostSummary *host, const char *state,
			      int64_t now)
{
	const Fs__AgentStatus *status = host->status;
	if (!status || !fs_equal(state, host->online ? "degraded" : status->stopping ? "stopped" : "silent"))
		return NULL;
	const char *age = fs_page_age(page, host->last_seen_ns, now);
	/* An agent stops with its process, or for good when its host is retired. */
	if (status->stopping)
		return host->last_seen_ns > FS_MAX(now, 0) - FS_HOUR
			       ? fs_page_format(page, "its agent ended %s", age)
			       : NULL;
	if (!host->online)
		return fs_page_format(page, "last heard %s", age);
	if (status->n_notes)
		return status->notes[0];
	if (host->dropped && host->dropped->crashes)
		return fs_page_format(page, "has dropped %s",
				      fs_page_count(page, host->dropped->crashes, "crash", "crashes"));
	return NULL;
}

static struct fs_error *find_hosts(const struct finder *finder, const Fs__HostsReply *reply,
				   const char *state, enum fs_style style)
{
	struct fs_page *page = finder->page;
	FS_TRY(fs_reply_needs(reply->scope, "scope"));
	for (size_t i = 0; i < reply->n_hosts; i++) {
		const Fs__HostSummary *host = reply->hosts[i];
		FS_TRY(fs_reply_needs(host->host, "host"));
		const char *trouble = trouble_of(page, host, state, reply->scope->now_ns);
		if (!trouble)
			continue;
		FS_TRY(add(finder, FS_TOPIC_HOSTS,
			   (struct fs_item){
				   style, state, fs_page_format(page, "%s: %s", host->host->name, trouble),
				   "",
				   fs_page_format(page, "fleetstack hosts --host %s",
						  fs_page_word(page, host->host->name)),
				   FS_JSON_OBJECT({ "name", json_string(host->host->name) },
						  { "state", json_string(state) },
						  { "note", json_string(trouble) },
						  { "last_seen", fs_json_time(host->last_seen_ns) }) }));
	}
	return NULL;
}

static struct fs_error *find_services(const struct finder *finder, const Fs__GroupsReply *reply)
{
	struct fs_page *page = finder->page;
	FS_TRY(fs_reply_needs(reply->coverage, "coverage"));
	for (size_t i = 0; i < reply->n_groups; i++) {
		const Fs__Group *group = reply->groups[i];
		FS_TRY(fs_reply_needs(group->hottest, "functions"));
		struct fs_frame frame = fs_frame_view(group->hottest);
		FS_TRY(add(finder, FS_TOPIC_SERVICES,
			   (struct fs_item){
				   FS_STYLE_PLAIN,
				   fs_page_cores(page, group->cpu_ns, reply->coverage->span_ns),
				   fs_page_format(page, "%s on %s; %.0f%% in ", group->name,
						  fs_page_count(page, group->hosts, "host", "hosts"),
						  fs_percent(group->hottest_ns, group->cpu_ns)),
				   fs_frame_label(page, &frame),
				   fs_page_format(page, "fleetstack top --service %s%s",
						  fs_page_word(page, group->name), finder->overview->options),
				   FS_JSON_OBJECT({ "service", json_string(group->name) },
						  { "cores",
						    fs_cores_json(group->cpu_ns, reply->coverage->span_ns) },
						  { "hosts", fs_json_count(group->hosts) },
						  { "hottest", fs_json_frame(&frame) }) }));
	}
	return NULL;
}

struct fs_error *fs_items_find(struct fs_page *page, const struct fs_overview *overview, struct fs_items *out)
{
	const struct finder *finder = &(struct finder){ page, overview, out };
	FS_TRY(find_crashes(finder, overview->crashes));
	FS_TRY(find_hosts(finder, overview->hosts, "silent", FS_STYLE_BAD));
	FS_TRY(find_hosts(finder, overview->hosts, "degraded", FS_STYLE_WARNING));
	FS_TRY(find_hosts(finder, overview->hosts, "stopped", FS_STYLE_PLAIN));
	if (overview->memory)
		FS_TRY(find_growth(finder, overview->memory));
	for (size_t i = 0; overview->changes && i < overview->changes->n_comparisons; i++)
		FS_TRY(find_rise(finder, overview->changes->comparisons[i]));
	if (overview->outliers)
		FS_TRY(find_outliers(finder, overview->outliers));
	return overview->services ? find_services(finder, overview->services) : NULL;
}
