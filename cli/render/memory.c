#include <math.h>

#include "cli/render/render.h"
#include "cli/render/sizes.h"
#include "cli/render/table.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "proto/curve.h"

/* Less than this is drawn as flat, and suggests no leak. */
#define CHANGE_MIN FS_MIB

enum {
	SLICES_MAX = 64
};

static struct fs_error *check(const Fs__MemoryReply *reply)
{
	for (size_t i = 0; i < reply->n_processes; i++) {
		const Fs__ProcessMemory *row = reply->processes[i];
		FS_TRY(fs_reply_needs(row->host, "host") ?: fs_reply_needs(row->workload, "workload"));
		if (!isfinite(row->bytes_per_second) || row->n_slices > SLICES_MAX || row->first_ns < 0 ||
		    row->last_ns < row->first_ns || row->limit_reached_ns < 0)
			return fs_error_new(FS_MALFORMED,
					    "the aggregator's answer has a figure out of range");
	}
	return NULL;
}

/* Scaled to at least a tenth of the size, so that noise does not look like a trend. */
static const char *sparkline(struct fs_page *page, const Fs__ProcessMemory *row)
{
	uint64_t low = UINT64_MAX, high = 0;
	for (size_t i = 0; i < row->n_slices; i++) {
		low = FS_MIN(low, row->slices[i]);
		high = FS_MAX(high, row->slices[i]);
	}
	uint64_t least = FS_MAX(high / 10, CHANGE_MIN);
	double scale = (double)FS_MAX(high - low, least);
	const char *line = "";
	for (size_t i = 0; i < row->n_slices; i++)
		line = fs_page_format(page, "%s%s", line, fs_bar((double)(row->slices[i] - low) / scale));
	return line;
}

static const char *change_text(struct fs_page *page, double bytes, const char *unit)
{
	double amount = FS_MIN(bytes < 0 ? -bytes : bytes, (double)FS_MEMORY_BYTES_MAX);
	if (amount < 1)
		return "0";
	return fs_page_format(page, "%c%s%s", bytes < 0 ? '-' : '+', fs_page_size(page, (uint64_t)amount),
			      unit);
}

static const char *outlook(struct fs_page *page, const Fs__ProcessMemory *row, int64_t now)
{
	if (!fs_equal(row->state, FS_STATE_RUNNING))
		return row->parts ? fs_page_format(page, "%s %s",
						   fs_equal(row->state, FS_STATE_UNSEEN) ? "last seen"
											 : row->state,
						   fs_page_age(page, row->last_ns, now))
				  : row->state;
	if (!row->limit_reached_ns)
		return row->steady ? "steady growth" : "running";
	char text[FS_TIME_TEXT_MAX];
	int64_t left = row->limit_reached_ns - FS_MAX(now, 0);
	int64_t unit = left < FS_MINUTE ? FS_SECOND : left < 10 * FS_HOUR ? FS_MINUTE : FS_HOUR;
	return left < FS_SECOND
		       ? "at its limit"
		       : fs_page_format(page, "limit in ~%s", fs_format_duration(left - left % unit, text));
}

static void put_table(struct fs_page *page, const Fs__MemoryReply *reply)
{
	static const struct fs_column columns[] = {
		{ .title = "HOST", .shrinks_to = 12 },
		{ .title = "SERVICE", .shrinks_to = 10 },
		{ .title = "RELEASE", .yields = 3, .shrinks_to = 7 },
		{ .title = "PID", .right_aligned = true },
		{ .title = "SIZE", .right_aligned = true },
		{ .title = "GROWTH", .right_aligned = true },
		{ .title = "RATE", .right_aligned = true, .yields = 2 },
		{ .title = "CURVE", .yields = 1 },
		{ .title = "LIMIT" },
		{ .title = "STATE" },
		{ 0 },
	};
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_processes; i++) {
		const Fs__ProcessMemory *row = reply->processes[i];
		FS_TABLE_ROW(&table, row->host->name, row->workload->service,
			     *row->workload->release ? row->workload->release : "-",
			     fs_page_format(page, "%u", row->pid), fs_page_size(page, row->size_bytes),
			     row->judged_ns ? change_text(page, (double)row->growth_bytes, "") : "-",
			     row->judged_ns ? change_text(page, row->bytes_per_second * 3600, "/h") : "-",
			     sparkline(page, row), fs_limit_text(page, row->limit),
			     outlook(page, row, reply->scope->now_ns));
	}
	fs_table_finish(&table);
}

static void put_gap(struct fs_page *page, uint64_t count, const char *one, const char *many, const char *rest)
{
	if (count)
		fs_page_paragraph(page, 2,
				  fs_page_format(page, "%s %s", fs_page_count(page, count, one, many), rest));
}

static void put_gaps(struct fs_page *page, const Fs__MemoryReply *reply)
{
	put_gap(page, reply->unjudged, "process has", "processes have",
		"too few readings in this range to tell growth.");
	put_gap(page, reply->left_out, "smaller process is", "smaller processes are",
		"left out: an agent reports only its largest.");
	put_gap(page, reply->older_hosts, "host has", "hosts have",
		"an older agent, which reports no memory.");
	put_gap(page, reply->silent_hosts, "host has", "hosts have", "gone silent.");
}

/* The line is for pasting, and a host chooses its own name. */
static const char *shell_word(struct fs_page *page, const char *text)
{
	if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")])
		return text;
	FS_AUTO(buffer) struct fs_buffer word = { 0 };
	for (; *text; text++)
		fs_buffer_append(&word, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
	page->text.failed |= word.failed;
	return fs_page_format(page, "'%s'", fs_buffer_text(&word));
}

static void put_next_step(struct fs_page *page, const Fs__MemoryReply *reply)
{
	for (size_t i = 0; i < reply->n_processes; i++) {
		const Fs__ProcessMemory *row = reply->processes[i];
		if (!fs_equal(row->state, FS_STATE_RUNNING))
			continue;
		fs_page_line(page, "%s: fleetstack heap why --host %s %u",
			     row->growth_bytes >= (int64_t)CHANGE_MIN
				     ? "Next, see what holds it"
				     : "None that runs has grown much. To look inside one",
			     shell_word(page, row->host->name), row->pid);
		return;
	}
	fs_page_line(page, "None of these runs now. For one that does: fleetstack heap why --host HOST PID");
}

static struct fs_error *memory_text(struct fs_page *page, const void *message)
{
	const Fs__MemoryReply *reply = message;
	FS_TRY(check(reply));
	if (!reply->n_processes)
		return NULL;
	put_table(page, reply);
	fs_page_more(page, reply->n_processes, reply->scope, "processes");
	fs_page_blank_line(page);
	fs_page_paragraph(
		page, 2,
		"SIZE is anonymous memory and swap. LIMIT is the cgroup's, and its use less page cache.");
	put_gaps(page, reply);
	put_next_step(page, reply);
	return NULL;
}

static json_t *row_json(const Fs__ProcessMemory *row)
{
	json_t *slices = json_array();
	for (size_t i = 0; i < row->n_slices; i++)
		slices = fs_json_append(slices, fs_json_count(row->slices[i]));
	bool has_ended = !fs_equal(row->state, FS_STATE_RUNNING) && !fs_equal(row->state, FS_STATE_UNSEEN);
	return FS_JSON_OBJECT(
		{ "host", json_string(row->host->name) }, { "service", json_string(row->workload->service) },
		{ "release", json_string(row->workload->release) }, { "pid", fs_json_count(row->pid) },
		{ "program", json_string(row->program) }, { "started", fs_json_time(row->began_ns) },
		{ "state", json_string(row->state) }, { "ended", json_boolean(has_ended) },
		{ "size_bytes", fs_json_count(row->size_bytes) }, { "parts", fs_parts_json(row->parts) },
		{ "growth_bytes", row->judged_ns ? json_integer(row->growth_bytes) : json_null() },
		{ "bytes_per_second", row->judged_ns ? json_real(row->bytes_per_second) : json_null() },
		{ "judged_seconds", fs_json_seconds(row->judged_ns) },
		{ "steady", json_boolean(row->steady) }, { "limit", fs_limit_json(row->limit) },
		{ "limit_known", json_boolean(row->limit != NULL) },
		{ "limit_reached", fs_json_optional_time(row->limit_reached_ns) },
		{ "first_reading", fs_json_time(row->first_ns) },
		{ "last_reading", fs_json_time(row->last_ns) }, { "curve_bytes", slices });
}

static struct fs_error *memory_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__MemoryReply *reply = message;
	FS_TRY(check(reply));
	json_t *list = json_array();
	for (size_t i = 0; i < reply->n_processes; i++)
		list = fs_json_append(list, row_json(reply->processes[i]));
	*ret = FS_JSON_OBJECT({ "processes", list }, { "unjudged", fs_json_count(reply->unjudged) },
			      { "left_out", fs_json_count(reply->left_out) },
			      { "older_hosts", fs_json_count(reply->older_hosts) },
			      { "silent_hosts", fs_json_count(reply->silent_hosts) },
			      { "interval_seconds", fs_json_seconds(reply->interval_ms * FS_MILLISECOND) });
	return NULL;
}

const struct fs_renderer fs_memory_renderer = { memory_text, memory_json };
