#include <inttypes.h>

#include "cli/render/deaths.h"
#include "cli/render/history.h"
#include "cli/render/markdown.h"
#include "cli/render/names.h"
#include "cli/render/occurrence.h"
#include "cli/render/output.h"
#include "cli/render/profile.h"
#include "cli/render/render.h"
#include "cli/render/sizes.h"
#include "cli/render/victim.h"
#include "common/base/clock.h"

enum {
	SHARES_SHOWN = 8,
	HOT_FRAMES_SHOWN = 5,
};

struct decoded {
	struct fs_occurrence latest;
	struct fs_stack *hot;
};

/* An older aggregator sends only the signature, the explanation and the occurrence. */
static struct fs_error *decode(struct fs_arena *arena, const Fs__CrashReply *reply, struct decoded *ret)
{
	FS_TRY(fs_reply_needs(reply->signature, "signature"));
	FS_TRY(fs_occurrence_decode(arena, reply->latest, &ret->latest));
	if (!reply->hot_before)
		return NULL;
	return fs_reply_needs(reply->hot_before->profile, "profile")
		       ?: fs_stacks_decode(arena, reply->hot_before->profile, &ret->hot);
}

static const char *shares_text(struct fs_page *page, Fs__Share *const *shares, size_t count, size_t total)
{
	const char *items[SHARES_SHOWN];
	size_t shown = FS_MIN(count, SHARES_SHOWN);
	for (size_t i = 0; i < shown; i++)
		items[i] = fs_page_format(page, "%s (%s)", *shares[i]->name ? shares[i]->name : "unknown",
					  fs_page_number(page, shares[i]->count));
	const char *list = count ? fs_page_list(page, items, shown) : "";
	return count > shown ? fs_page_format(page, "%s and %zu more", list, FS_MAX(total, count) - shown)
			     : list;
}

/* Not as a field, which would measure the bars in bytes and break the line. */
static void put_timeline(struct fs_page *page, const Fs__Timeline *timeline)
{
	uint64_t peak = 0;
	for (size_t i = 0; i < timeline->n_counts; i++)
		peak = FS_MAX(peak, timeline->counts[i]);
	FS_AUTO(buffer) struct fs_buffer line = { 0 };
	for (size_t i = 0; i < timeline->n_counts; i++) {
		uint64_t count = timeline->counts[i];
		fs_buffer_puts(&line, count ? fs_bar((double)count / (double)peak) : "·");
	}
	char step[FS_TIME_TEXT_MAX];
	page->text.failed |= line.failed;
	fs_page_line(page, "%-11s %s", "Over time", fs_buffer_text(&line));
	fs_page_field(page, "",
		      fs_page_format(page, "from %s, %s a step, at most %s",
				     fs_page_time(page, timeline->start_ns),
				     fs_format_duration(timeline->step_ns, step),
				     fs_page_count(page, peak, "death", "deaths")));
}

static const char *when(struct fs_page *page, int64_t time, int64_t now)
{
	return fs_page_format(page, "%s, %s", fs_page_time(page, time), fs_page_age(page, time, now));
}

static void put_signature(struct fs_page *page, const Fs__CrashReply *reply)
{
	const Fs__Signature *signature = reply->signature;
	const char *until =
		signature->muted_until_ns
			? fs_page_format(page, " until %s", fs_page_time(page, signature->muted_until_ns))
			: "";
	fs_page_line(page, "%s", signature->title);
	fs_page_blank_line(page);
	fs_page_field(page, "ID", fs_page_format(page, "%s (%s%s)", signature->id, signature->state, until));
	if (reply->n_aliases)
		fs_page_field(page, "Also", fs_page_list(page, reply->aliases, reply->n_aliases));
	fs_page_field(page, "Seen",
		      fs_page_format(page, "%s on %s", fs_page_count(page, signature->count, "time", "times"),
				     fs_page_count(page, signature->hosts, "host", "hosts")));
	if (reply->timeline)
		put_timeline(page, reply->timeline);
	fs_page_field(page, "Hosts", shares_text(page, reply->hosts, reply->n_hosts, signature->hosts));
	fs_page_field(page, "Services", fs_page_list(page, signature->services, signature->n_services));
	fs_page_field(page, "Releases",
		      reply->n_releases ? shares_text(page, reply->releases, reply->n_releases, 0)
					: fs_page_list(page, signature->releases, signature->n_releases));
	fs_page_field(page, "First", when(page, signature->first_seen_ns, reply->scope->now_ns));
	for (size_t i = 0; i < reply->n_explanation; i++)
		fs_page_field(page, i ? "" : "Grouping", reply->explanation[i]);
	for (size_t i = 0; i < reply->n_history; i++)
		fs_page_field(page, i ? "" : "History", fs_event_text(page, reply->history[i]));
}

static void put_provenance(struct fs_page *page, const Fs__CrashReply *reply)
{
	const Fs__Occurrence *latest = reply->latest;
	int64_t now = reply->scope->now_ns;
	fs_page_blank_line(page);
	fs_page_field(
		page,
		latest->later_deaths || latest->outside_filter || latest->is_picked ? "Report" : "Latest",
		fs_page_format(page, "%s, on %s", when(page, latest->time_ns, now), latest->host->name));
	if (latest->outside_filter)
		fs_page_field(page, "",
			      "The deaths that the filters match were only counted, so this is another one.");
	else if (latest->later_deaths)
		fs_page_field(page, "",
			      fs_page_format(page, "%s only counted, the last %s.",
					     fs_page_count(page, latest->later_deaths, "later death was",
							   "later deaths were"),
					     fs_page_age(page, reply->signature->last_seen_ns, now)));
}

static void put_hot_before(struct fs_page *page, const Fs__HotBefore *hot, const struct fs_stack *stacks,
			   bool is_picked)
{
	const Fs__StacksReply *profile = hot->profile;
	fs_page_blank_line(page);
	if (!profile->coverage->samples) {
		fs_page_line(page, "No samples are known of the minute before the death.");
		return;
	}
	char span[FS_TIME_TEXT_MAX];
	const char *samples = fs_page_count(page, profile->coverage->samples, "sample", "samples");
	if (hot->pid)
		fs_page_paragraph(page, 2,
				  fs_page_format(page, "Hot in the %s before process %u died: %s",
						 hot->span_ns < FS_MINUTE
							 ? fs_format_duration(hot->span_ns, span)
							 : "minute",
						 hot->pid, samples));
	else
		fs_page_paragraph(
			page, 2,
			fs_page_format(page,
				       "Hot in the minute before %s death, in all processes of %s on %s: %s",
				       is_picked ? "this" : "the latest", hot->service, hot->host, samples));
	for (size_t i = 0; i < profile->n_stacks; i++) {
		const char *calls = "";
		for (size_t j = 0; j < FS_MIN(stacks[i].frame_count, HOT_FRAMES_SHOWN); j++)
			calls = fs_page_format(page, "%s%s%s", calls, j ? " < " : "",
					       fs_page_shorten(page,
							       fs_frame_label(page, stacks[i].frames[j]),
							       page->width / 2));
		fs_page_paragraph(page, 10,
				  fs_page_format(page, "  %6s  %s%s",
						 fs_page_percent(page, profile->stacks[i]->cpu_ns,
								 profile->coverage->cpu_ns),
						 calls,
						 stacks[i].frame_count > HOT_FRAMES_SHOWN ? " < ..." : ""));
	}
	if (!hot->reaches_death)
		fs_page_paragraph(
			page, 2,
			"  No profile covers the last moments: it has not arrived yet, or had no samples.");
	else if (profile->n_stacks)
		fs_page_paragraph(
			page, 2,
			"  A profile spans a flush interval, so the last one runs on past the death.");
}

static void put_other_reports(struct fs_page *page, const Fs__CrashReply *reply)
{
	if (!reply->n_occurrences || reply->signature->count < 2)
		return;
	fs_page_blank_line(page);
	fs_page_line(page, "Latest occurrences with a report");
	fs_deaths_text(page, reply, reply->latest->number);
	fs_page_line(page, "--occurrence N shows one; --list also has those that were only counted.");
}

static struct fs_error *crash_text(struct fs_page *page, const void *message)
{
	const Fs__CrashReply *reply = message;
	struct decoded decoded = { 0 };
	FS_TRY(decode(page->arena, reply, &decoded));
	put_signature(page, reply);
	put_provenance(page, reply);
	fs_occurrence_put_facts(page, &decoded.latest);
	if (reply->victim)
		FS_TRY(fs_victim_text(page, reply->victim, reply->latest));
	FS_TRY(fs_occurrence_put_remains(page, &decoded.latest));
	if (reply->hot_before)
		put_hot_before(page, reply->hot_before, decoded.hot, reply->latest->is_picked);
	put_other_reports(page, reply);
	return NULL;
}

static json_t *shares_json(Fs__Share *const *shares, size_t count)
{
	json_t *list = json_array();
	for (size_t i = 0; i < count; i++)
		list = fs_json_append(list, FS_JSON_OBJECT({ "name", json_string(shares[i]->name) },
							   { "count", fs_json_count(shares[i]->count) }));
	return list;
}

static json_t *timeline_json(const Fs__Timeline *timeline)
{
	json_t *counts = json_array();
	for (size_t i = 0; i < timeline->n_counts; i++)
		counts = fs_json_append(counts, fs_json_count(timeline->counts[i]));
	return FS_JSON_OBJECT({ "start", fs_json_time(timeline->start_ns) },
			      { "step_seconds", fs_json_seconds(timeline->step_ns) }, { "counts", counts });
}

static json_t *hot_scope_json(const Fs__HotBefore *hot)
{
	return FS_JSON_OBJECT({ "host", json_string(hot->host) }, { "service", json_string(hot->service) },
			      { "death", fs_json_time(hot->death_ns) },
			      { "samples", fs_json_count(hot->profile->coverage->samples) },
			      { "pid", hot->pid ? fs_json_count(hot->pid) : json_null() },
			      { "span_seconds", fs_json_seconds(hot->span_ns) },
			      { "reaches_death", json_boolean(hot->reaches_death) });
}

static struct fs_error *crash_json(struct fs_page *page, const void *message, json_t **ret)
{
	const Fs__CrashReply *reply = message;
	const Fs__HotBefore *hot = reply->hot_before;
	struct decoded decoded = { 0 };
	FS_TRY(decode(page->arena, reply, &decoded));
	json_t *memory = json_null();
	if (reply->victim)
		FS_TRY(fs_victim_json(reply->victim, &memory));
	json_t *history = json_array();
	for (size_t i = 0; i < reply->n_history; i++)
		history = fs_json_append(history, fs_event_json(reply->history[i]));
	json_t *details = FS_JSON_OBJECT(
		{ "aliases", fs_json_strings(reply->aliases, reply->n_aliases) },
		{ "explanation", fs_json_strings(reply->explanation, reply->n_explanation) },
		{ "by_host", shares_json(reply->hosts, reply->n_hosts) },
		{ "by_release", shares_json(reply->releases, reply->n_releases) },
		{ "timeline", reply->timeline ? timeline_json(reply->timeline) : json_null() },
		{ "history", history }, { "latest", fs_occurrence_json(page, &decoded.latest) },
		{ "occurrence", reply->latest->number ? fs_json_count(reply->latest->number) : json_null() },
		{ "occurrences", fs_deaths_json(reply) },
		{ "later_deaths", fs_json_count(reply->latest->later_deaths) },
		{ "latest_outside_filter", reply->latest->outside_filter ? json_true() : json_null() },
		{ "hot_before", hot ? fs_stacks_json(page, hot->profile, decoded.hot) : json_array() },
		{ "hot_before_scope", hot ? hot_scope_json(hot) : json_null() }, { "memory", memory });
	*ret = fs_json_merge(fs_json_signature(reply->signature), details);
	return NULL;
}

const struct fs_renderer fs_crash_renderer = { crash_text, crash_json };

static struct fs_error *list_text(struct fs_page *page, const void *message)
{
	const Fs__CrashReply *reply = message;
	FS_TRY(fs_reply_needs(reply->signature, "signature"));
	fs_page_paragraph(page, 2, reply->signature->title);
	fs_page_blank_line(page);
	fs_deaths_text(page, reply, 0);
	if (reply->n_occurrences < reply->listable)
		fs_page_line(page, "%s of %s occurrences; --limit and --until show others.",
			     fs_page_number(page, reply->n_occurrences),
			     fs_page_number(page, reply->listable));
	fs_page_line(page, "--occurrence N shows the report of one.");
	return NULL;
}

const struct fs_renderer fs_crash_list_renderer = { list_text, crash_json };

static void put_item(struct fs_page *page, const char *name, const char *text)
{
	if (*text)
		fs_page_line(page, "- **%s:** %s", name, fs_markdown_code(page, text));
}

static void put_summary(struct fs_page *page, const Fs__CrashReply *reply)
{
	const Fs__Signature *signature = reply->signature;
	fs_page_line(page, "## %s", fs_markdown_code(page, signature->title));
	fs_page_blank_line(page);
	put_item(page, "ID", signature->id);
	put_item(page, "State", signature->state);
	fs_page_line(page, "- **Seen:** %s on %s", fs_page_count(page, signature->count, "time", "times"),
		     fs_page_count(page, signature->hosts, "host", "hosts"));
	fs_page_line(page, "- **First:** %s", fs_page_time(page, signature->first_seen_ns));
	fs_page_line(page, "- **Last:** %s", fs_page_time(page, signature->last_seen_ns));
	put_item(page, "Services", fs_page_list(page, signature->services, signature->n_services));
	put_item(page, "Releases", shares_text(page, reply->releases, reply->n_releases, 0));
	put_item(page, "Hosts", shares_text(page, reply->hosts, reply->n_hosts, signature->hosts));
}

/* A ticket has many readers, so it gets neither registers nor standard error. */
static struct fs_error *put_offender(struct fs_page *page, struct fs_occurrence occurrence)
{
	Fs__Occurrence message = *occurrence.message;
	Fs__Crash crash = *message.crash;
	crash.n_threads = FS_MIN(crash.n_threads, 1);
	crash.n_registers = crash.n_stderr_lines = crash.omitted_threads = 0;
	message.crash = &crash;
	occurrence.message = &message;
	FS_AUTO(page) struct fs_page lines = { .arena = page->arena };
	fs_occurrence_put_facts(&lines, &occurrence);
	FS_TRY(fs_occurrence_put_remains(&lines, &occurrence));
	fs_markdown_block(page, &lines);
	return NULL;
}

static struct fs_error *markdown_text(struct fs_page *page, const void *message)
{
	const Fs__CrashReply *reply = message;
	struct decoded decoded = { 0 };
	FS_TRY(decode(page->arena, reply, &decoded));
	const Fs__Occurrence *shown = reply->latest;
	const char *pick = shown->number ? fs_page_format(page, " --occurrence %" PRIu64, shown->number) : "";
	put_summary(page, reply);
	fs_page_blank_line(page);
	fs_page_line(page, "### The death at %s on %s", fs_page_time(page, shown->time_ns),
		     fs_markdown_code(page, shown->host->name));
	fs_page_blank_line(page);
	FS_TRY(put_offender(page, decoded.latest));
	fs_page_blank_line(page);
	fs_page_line(page, "The whole report: %s",
		     fs_markdown_code(page, fs_page_format(page, "fleetstack crash %s%s",
							   reply->signature->id, pick)));
	return NULL;
}

const struct fs_renderer fs_crash_markdown_renderer = { markdown_text, crash_json };
