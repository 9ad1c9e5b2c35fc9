#include "cli/render/deaths.h"

#include <inttypes.h>
#include <limits.h>

#include "cli/render/output.h"
#include "cli/render/render.h"
#include "cli/render/table.h"
#include "common/base/text.h"

void fs_deaths_text(struct fs_page *page, const Fs__CrashReply *reply, uint64_t shown)
{
	static const struct fs_column columns[] = {
		{ .title = "N", .right_aligned = true },
		{ .title = "TIME" },
		{ .title = "HOST", .shrinks_to = 12 },
		{ .title = "RELEASE", .shrinks_to = 8 },
		{ .title = "PID", .right_aligned = true },
		{ .title = "REPORT" },
		{ 0 },
	};
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_occurrences; i++) {
		const Fs__ListedDeath *death = reply->occurrences[i];
		FS_TABLE_ROW(&table, fs_page_format(page, "%" PRIu64, death->number),
			     fs_page_time(page, death->time_ns), death->host,
			     *death->release ? death->release : "-",
			     death->pid ? fs_page_format(page, "%u", death->pid) : "-",
			     death->number == shown ? "above" : death->report);
	}
	fs_table_finish(&table);
}

json_t *fs_deaths_json(const Fs__CrashReply *reply)
{
	json_t *list = json_array();
	for (size_t i = 0; i < reply->n_occurrences; i++) {
		const Fs__ListedDeath *death = reply->occurrences[i];
		list = fs_json_append(
			list, FS_JSON_OBJECT({ "number", fs_json_count(death->number) },
					     { "time", fs_json_time(death->time_ns) },
					     { "host", json_string(death->host) },
					     { "service", json_string(death->service) },
					     { "release", json_string(death->release) },
					     { "pid", death->pid ? fs_json_count(death->pid) : json_null() },
					     { "report", json_string(death->report) }));
	}
	return list;
}

static void put_arrival(struct fs_page *page, const Fs__Arrival *arrival, const Fs__Signature *signature)
{
	bool alarms = arrival->is_first || fs_equal(signature->state, "regressed");
	fs_page_put(page, FS_STYLE_PLAIN, "%s  %.*s  ", fs_page_time(page, arrival->time_ns),
		    page->width ? 8 : INT_MAX, signature->id);
	fs_page_put(page, alarms ? FS_STYLE_BAD : FS_STYLE_PLAIN, "%-9s",
		    arrival->is_first ? "first" : signature->state);
	fs_page_put(page, FS_STYLE_PLAIN, "  %s", fs_page_count(page, arrival->deaths, "death", "deaths"));
	/* One line is for grep, and two are for people. */
	if (page->width)
		fs_page_blank_line(page);
	fs_page_paragraph(page, 4,
			  fs_page_format(page, "  %s (%s%s%s on %s)", signature->title, arrival->service,
					 *arrival->release ? " " : "", arrival->release, arrival->host));
}

static json_t *arrival_json(const Fs__Arrival *arrival, const Fs__Signature *signature)
{
	return fs_json_merge(fs_json_signature(signature),
			     FS_JSON_OBJECT({ "time", fs_json_time(arrival->time_ns) },
					    { "host", json_string(arrival->host) },
					    { "service", json_string(arrival->service) },
					    { "release", json_string(arrival->release) },
					    { "deaths", fs_json_count(arrival->deaths) },
					    { "first", json_boolean(arrival->is_first) }));
}

struct fs_error *fs_arrivals_put(struct fs_page *page, const Fs__ArrivalsReply *reply, bool as_json)
{
	for (size_t i = 0; i < reply->n_arrivals; i++) {
		const Fs__Arrival *arrival = reply->arrivals[i];
		if (arrival->signature >= reply->n_signatures)
			return fs_reply_needs(NULL, "signature");
		if (as_json)
			fs_page_json(page, arrival_json(arrival, reply->signatures[arrival->signature]),
				     true);
		else
			put_arrival(page, arrival, reply->signatures[arrival->signature]);
	}
	return NULL;
}
