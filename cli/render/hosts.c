#include <math.h>

#include "cli/render/render.h"
#include "cli/render/table.h"
#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/map.h"
#include "proto/control.pb-c.h"
#include "proto/quota.h"

/* Less than this may be the time on the wire. */
#define SKEW_WORTH_SAYING (5 * FS_SECOND)

enum {
	NAMES_SHOWN = 6
};

static const Fs__AgentStatus no_status = FS__AGENT_STATUS__INIT;

static struct fs_error *check(const Fs__HostsReply *reply)
{
	for (size_t i = 0; i < reply->n_hosts; i++)
		FS_TRY(fs_reply_needs(reply->hosts[i]->host, "host")
			       ?: fs_reply_needs(reply->hosts[i]->dropped, "losses"));
	return NULL;
}

static const char *state_of(const Fs__HostSummary *host)
{
	if (host->online)
		return "online";
	return !host->status || host->status->stopping ? "stopped" : "silent";
}

static void put_limited(struct fs_page *page, const char *host, const Fs__Limited *limited, int64_t now)
{
	static const struct fs_quota_words unknown = { "", "item", "items", "affected",
						       "upgrade fleetstack" };
	const struct fs_quota_words *words = fs_quota_find(limited->limit);
	words = words && words->one ? words : &unknown;
	fs_page_paragraph(page, 2,
			  fs_page_format(page, "%s: %s %s, past the limit '%s', last %s; fix: %s", host,
					 fs_page_count(page, limited->count, words->one, words->many),
					 words->fate, limited->limit,
					 fs_page_age(page, limited->last_ns, now), words->remedy));
}

static void put_notes(struct fs_page *page, const Fs__HostSummary *host)
{
	const Fs__AgentStatus *status = host->status ?: &no_status;
	const char *name = host->host->name;
	for (size_t i = 0; i < status->n_notes && host->online; i++)
		fs_page_paragraph(page, 2, fs_page_format(page, "%s: %s", name, status->notes[i]));
	const Fs__Budget *budget = status->budget;
	if (host->online && budget && (budget->lowerings || budget->sheddings))
		fs_page_paragraph(
			page, 2,
			fs_page_format(
				page,
				"%s: to keep its budget it has lowered its rate %s and emptied its caches %s",
				name, fs_page_count(page, budget->lowerings, "time", "times"),
				fs_page_count(page, budget->sheddings, "time", "times")));
	if (status->spool_batches > 1)
		fs_page_paragraph(
			page, 2,
			fs_page_format(page, "%s: %s on its spool when last heard", name,
				       fs_page_count(page, status->spool_batches, "batch", "batches")));
	if (host->dropped->batches || host->dropped->crashes)
		fs_page_paragraph(
			page, 2,
			fs_page_format(page, "%s: has dropped %s and %s; its log says why", name,
				       fs_page_count(page, host->dropped->samples, "sample", "samples"),
				       fs_page_count(page, host->dropped->crashes, "crash", "crashes")));
	char skew[FS_TIME_TEXT_MAX];
	int64_t size = host->clock_skew_ns < 0 ? -(host->clock_skew_ns + 1) : host->clock_skew_ns;
	if (size > SKEW_WORTH_SAYING)
		fs_page_paragraph(page, 2,
				  fs_page_format(page, "%s: its clock is %s %s; its times are corrected",
						 name, fs_format_duration(size, skew),
						 host->clock_skew_ns < 0 ? "behind" : "ahead"));
}

/* The services whose deaths are captured alike, over the whole fleet. */
struct coverage {
	const Fs__ServiceCapture *capture;
	const Fs__HostSummary *last_host;
	size_t host_count, service_count;
	const char *hosts[NAMES_SHOWN], *services[NAMES_SHOWN];
};

static struct fs_error *add_capture(struct fs_map *coverages, struct fs_map *seen,
				    const Fs__HostSummary *host, const Fs__ServiceCapture *capture)
{
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	fs_hash_put_text(&key, capture->method);
	for (size_t i = 0; i < capture->n_unseen; i++)
		fs_hash_put_text(&key, capture->unseen[i]);
	struct coverage *coverage =
		key.failed ? NULL : fs_map_put(coverages, key.data, key.size, sizeof *coverage, NULL);
	bool is_new = false;
	fs_hash_put_text(&key, capture->service);
	FS_NEED(coverage && !key.failed && fs_map_put(seen, key.data, key.size, 0, &is_new));
	if (is_new && coverage->service_count++ < NAMES_SHOWN)
		coverage->services[coverage->service_count - 1] = capture->service;
	if (coverage->last_host != host && coverage->host_count++ < NAMES_SHOWN)
		coverage->hosts[coverage->host_count - 1] = host->host->name;
	coverage->last_host = host;
	coverage->capture = capture;
	return NULL;
}

static const char *some_names(struct fs_page *page, const char *const *names, size_t count)
{
	const char *shown = fs_page_list(page, names, FS_MIN(count, NAMES_SHOWN));
	return count > NAMES_SHOWN ? fs_page_format(page, "%s and %zu more", shown, count - NAMES_SHOWN)
				   : shown;
}

/* One entry for each distinct set-up, however many hosts share it. */
static struct fs_error *put_captures(struct fs_page *page, const Fs__HostsReply *reply)
{
	FS_AUTO(map) struct fs_map coverages = { 0 };
	FS_AUTO(map) struct fs_map seen = { 0 };
	for (size_t i = 0; i < reply->n_hosts; i++) {
		const Fs__HostSummary *host = reply->hosts[i];
		for (size_t j = 0; host->online && host->status && j < host->status->n_captures; j++)
			FS_TRY(add_capture(&coverages, &seen, host, host->status->captures[j]));
	}
	FS_MAP_EACH(struct coverage, coverage, &coverages) {
		const Fs__ServiceCapture *capture = coverage->capture;
		fs_page_blank_line(page);
		fs_page_paragraph(
			page, 4,
			fs_page_format(page, "Crash capture is '%s' for %s on %s", capture->method,
				       some_names(page, coverage->services, coverage->service_count),
				       some_names(page, coverage->hosts, coverage->host_count)));
		for (size_t i = 0; i < capture->n_unseen; i++)
			fs_page_paragraph(page, 4,
					  fs_page_format(page, "  cannot see %s", capture->unseen[i]));
	}
	return NULL;
}

static const char *sampler_text(struct fs_page *page, const Fs__AgentStatus *status)
{
	if (!strcmp(status->sampler, "off"))
		return "off";
	if (status->budget && *status->budget->lowered_for)
		return fs_page_format(page, "%s %.0f/%u Hz", status->sampler,
				      FS_MIN(FS_MAX(status->budget->hz, 0), status->hz), status->hz);
	return fs_page_format(page, "%s %u Hz", status->sampler, status->hz);
}

static struct fs_error *hosts_text(struct fs_page *page, const void *message)
{
	static const struct fs_column columns[] = {
		{ .title = "HOST", .shrinks_to = 20 },
		{ .title = "STATE" },
		{ .title = "LAST SEEN" },
		{ .title = "PROCS", .right_aligned = true },
		{ .title = "SAMPLER" },
		{ .title = "CRASHES" },
		{ .title = "SERVICES", .shrinks_to = 8 },
		{ 0 },
	};
	const Fs__HostsReply *reply = message;
	FS_TRY(check(reply));
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_hosts; i++) {
		const Fs__HostSummary *host = reply->hosts[i];
		const Fs__AgentStatus *status = host->status ?: &no_status;
		FS_TABLE_ROW(&table, host->host->name, state_of(host),
			     fs_page_age(page, host->last_seen_ns, reply->scope->now_ns),
			     host->online ? fs_page_number(page, status->processes) : "-",
			     host->status ? sampler_text(page, status) : "-",
			     host->status ? status->crash_capture : "-",
			     fs_page_list(page, status->services, status->n_services));
		fs_table_style(&table, 1, fs_state_style(state_of(host)));
	}
	if (reply->n_hosts)
		fs_table_finish(&table);
	fs_page_more(page, reply->n_hosts, reply->scope, "hosts");
	for (size_t i = 0; i < reply->n_hosts; i++) {
		const Fs__HostSummary *host = reply->hosts[i];
		put_notes(page, host);
		for (size_t j = 0; j < host->n_limited; j++)
			put_limited(page, host->host->name, host->limited[j], reply->scope->now_ns);
	}
	return put_captures(page, reply);
}

static json_t *captures_json(const Fs__AgentStatus *status)
{
	json_t *list = json_array();
	for (size_t i = 0; i < status->n_captures; i++) {
		const Fs__ServiceCapture *capture = status->captures[i];
		json_t *item =
			FS_JSON_OBJECT({ "service", json_string(capture->service) },
				       { "method", json_string(capture->method) },
				       { "processes", fs_json_count(capture->processes) },
				       { "unseen", fs_json_strings(capture->unseen, capture->n_unseen) });
		list = fs_json_append(list, item);
	}
	return list;
}

static json_t *limited_json(const Fs__HostSummary *host)
{
	json_t *list = json_array();
	for (size_t i = 0; i < host->n_limited; i++)
		list = fs_json_append(list,
				      FS_JSON_OBJECT({ "limit", json_string(host->limited[i]->limit) },
						     { "count", fs_json_count(host->limited[i]->count) },
						     { "last", fs_json_time(host->limited[i]->last_ns) }));
	return list;
}

/* An agent may send any bits, and JSON has only finite numbers. */
static json_t *number_json(double number)
{
	return json_real(isfinite(number) ? number : 0);
}

static json_t *budget_json(const Fs__Budget *budget)
{
	if (!budget)
		return json_null();
	return FS_JSON_OBJECT({ "cpu_percent", number_json(budget->cpu_percent) },
			      { "memory_bytes", fs_json_count(budget->memory_bytes) },
			      { "hz", number_json(budget->hz) },
			      { "lowered_for", fs_json_optional(budget->lowered_for) },
			      { "lowerings", fs_json_count(budget->lowerings) },
			      { "sheddings", fs_json_count(budget->sheddings) });
}

static json_t *host_json(const Fs__HostSummary *host)
{
	const Fs__AgentStatus *status = host->status ?: &no_status;
	json_t *spool = FS_JSON_OBJECT({ "batches", fs_json_count(status->spool_batches) },
				       { "bytes", fs_json_count(status->spool_bytes) });
	json_t *dropped = FS_JSON_OBJECT({ "batches", fs_json_count(host->dropped->batches) },
					 { "samples", fs_json_count(host->dropped->samples) },
					 { "crashes", fs_json_count(host->dropped->crashes) });
	return FS_JSON_OBJECT(
		{ "name", json_string(host->host->name) }, { "online", json_boolean(host->online) },
		{ "last_seen", fs_json_time(host->last_seen_ns) }, { "state", json_string(state_of(host)) },
		{ "machine_id", json_string(host->host->machine_id) },
		{ "clock_skew_seconds", fs_json_seconds(host->clock_skew_ns) },
		{ "version", json_string(status->version) },
		{ "processes", fs_json_count(status->processes) },
		{ "services", fs_json_strings(status->services, status->n_services) },
		{ "sampler", json_string(status->sampler) }, { "hz", fs_json_count(status->hz) },
		{ "crash_capture", json_string(status->crash_capture) },
		{ "captures", captures_json(status) }, { "exceptions", json_boolean(status->exceptions) },
		{ "notes", fs_json_strings(status->notes, status->n_notes) }, { "spool", spool },
		{ "dropped", dropped }, { "limited", limited_json(host) },
		{ "budget", budget_json(status->budget) });
}

static struct fs_error *hosts_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__HostsReply *reply = message;
	FS_TRY(check(reply));
	json_t *hosts = json_array();
	for (size_t i = 0; i < reply->n_hosts; i++)
		hosts = fs_json_append(hosts, host_json(reply->hosts[i]));
	*ret = FS_JSON_OBJECT({ "hosts", hosts });
	return NULL;
}

const struct fs_renderer fs_hosts_renderer = { hosts_text, hosts_json };

static struct fs_error *list_forgotten(struct fs_page *page, const Fs__ForgetHostsReply *reply,
				       const char ***ret)
{
	FS_NEED(FS_ARENA_NEW(page->arena, *ret, reply->n_hosts));
	for (size_t i = 0; i < reply->n_hosts; i++)
		(*ret)[i] = reply->hosts[i]->name;
	return NULL;
}

static struct fs_error *forgotten_text(struct fs_page *page, const void *message)
{
	const Fs__ForgetHostsReply *reply = message;
	const char **names = NULL;
	FS_TRY(list_forgotten(page, reply, &names));
	fs_page_paragraph(
		page, 0,
		fs_page_format(page,
			       "Forgot %s, and closed %s. The data stays. A host whose agent still runs is "
			       "back with its next report.",
			       some_names(page, names, reply->n_hosts),
			       fs_page_count(page, reply->closed_incidents, "incident", "incidents")));
	return NULL;
}

static struct fs_error *forgotten_json(struct fs_page *page, const void *message, json_t **ret)
{
	const Fs__ForgetHostsReply *reply = message;
	const char **names = NULL;
	FS_TRY(list_forgotten(page, reply, &names));
	*ret = FS_JSON_OBJECT({ "forgotten", fs_json_strings(names, reply->n_hosts) },
			      { "closed_incidents", fs_json_count(reply->closed_incidents) });
	return NULL;
}

const struct fs_renderer fs_forgotten_renderer = { forgotten_text, forgotten_json };
