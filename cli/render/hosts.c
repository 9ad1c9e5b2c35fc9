#include "cli/render/render.h"
#include "cli/render/table.h"
#include "common/base/clock.h"

/* Less than this may be the time on the wire. */
#define SKEW_WORTH_SAYING (5 * FS_SECOND)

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

static void put_notes(struct fs_page *page, const Fs__HostSummary *host)
{
	const Fs__AgentStatus *status = host->status ?: &no_status;
	const char *name = host->host->name;
	for (size_t i = 0; i < status->n_notes && host->online; i++)
		fs_page_paragraph(page, 2, fs_page_format(page, "%s: %s", name, status->notes[i]));
	if (status->spool_batches > 1)
		fs_page_line(page, "%s: %s on its spool when last heard", name,
			     fs_page_count(page, status->spool_batches, "batch", "batches"));
	if (host->dropped->batches || host->dropped->crashes)
		fs_page_line(page, "%s: has dropped %s and %s; its log says why", name,
			     fs_page_count(page, host->dropped->samples, "sample", "samples"),
			     fs_page_count(page, host->dropped->crashes, "crash", "crashes"));
	char skew[FS_TIME_TEXT_MAX];
	int64_t size = host->clock_skew_ns < 0 ? -(host->clock_skew_ns + 1) : host->clock_skew_ns;
	if (size > SKEW_WORTH_SAYING)
		fs_page_line(page, "%s: its clock is %s %s; its times are corrected", name,
			     fs_format_duration(size, skew), host->clock_skew_ns < 0 ? "behind" : "ahead");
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
		const char *sampler = strcmp(status->sampler, "off")
					      ? fs_page_format(page, "%s %u Hz", status->sampler, status->hz)
					      : "off";
		FS_TABLE_ROW(&table, host->host->name, state_of(host),
			     fs_page_age(page, host->last_seen_ns, reply->scope->now_ns),
			     host->online ? fs_page_number(page, status->processes) : "-",
			     host->status ? sampler : "-", host->status ? status->crash_capture : "-",
			     fs_page_list(page, status->services, status->n_services));
	}
	if (reply->n_hosts)
		fs_table_finish(&table);
	fs_page_more(page, reply->n_hosts, reply->scope, "hosts");
	for (size_t i = 0; i < reply->n_hosts; i++)
		put_notes(page, reply->hosts[i]);
	return NULL;
}

static json_t *host_json(const Fs__HostSummary *host)
{
	const Fs__AgentStatus *status = host->status ?: &no_status;
	json_t *identity = json_pack("{ss sb so ss ss sf}", "name", host->host->name, "online", host->online,
				     "last_seen", fs_json_time(host->last_seen_ns), "state", state_of(host),
				     "machine_id", host->host->machine_id, "clock_skew_seconds",
				     (double)host->clock_skew_ns / FS_SECOND);
	json_t *agent =
		json_pack("{ss sI so ss sI ss so}", "version", status->version, "processes",
			  (json_int_t)status->processes, "services",
			  fs_json_strings(status->services, status->n_services), "sampler", status->sampler,
			  "hz", (json_int_t)status->hz, "crash_capture", status->crash_capture, "notes",
			  fs_json_strings(status->notes, status->n_notes));
	json_t *delivery = json_pack(
		"{s{sI sI} s{sI sI sI}}", "spool", "batches", (json_int_t)status->spool_batches, "bytes",
		(json_int_t)status->spool_bytes, "dropped", "batches", (json_int_t)host->dropped->batches,
		"samples", (json_int_t)host->dropped->samples, "crashes", (json_int_t)host->dropped->crashes);
	return fs_json_merge(fs_json_merge(identity, agent), delivery);
}

static struct fs_error *hosts_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__HostsReply *reply = message;
	FS_TRY(check(reply));
	json_t *hosts = json_array();
	for (size_t i = 0; i < reply->n_hosts; i++)
		hosts = fs_json_append(hosts, host_json(reply->hosts[i]));
	*ret = json_pack("{so}", "hosts", hosts);
	return NULL;
}

const struct fs_renderer fs_hosts_renderer = { hosts_text, hosts_json };
