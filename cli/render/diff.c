#include "cli/render/diff.h"

#include <inttypes.h>
#include <math.h>

#include "cli/render/cores.h"
#include "cli/render/hints.h"
#include "cli/render/profile.h"
#include "cli/render/render.h"
#include "cli/render/table.h"
#include "common/base/clock.h"
#include "common/base/text.h"

enum {
	SAMPLES_FEW = 200
};

static struct fs_error *check_side(const Fs__Side *side)
{
	return fs_reply_needs(side, "side") ?: fs_reply_needs(side->coverage, "coverage") ?: fs_reply_needs(side->filter, "filter")
		?: fs_reply_needs(side->filter->since, "range") ?: fs_reply_needs(side->filter->until, "range");
}

static bool is_valid(const Fs__Shift *shift)
{
	return shift && isfinite(100 * (shift->latest_share - shift->base_share));
}

struct fs_error *fs_comparison_check(const Fs__Comparison *comparison)
{
	for (size_t i = 0; i < comparison->n_changes; i++) {
		const Fs__Change *change = comparison->changes[i];
		FS_TRY(fs_reply_needs(
			is_valid(change->self) && is_valid(change->total) ? change->frame : NULL, "changes"));
	}
	return check_side(comparison->base_side) ?: check_side(comparison->latest_side);
}

/* One KEY=VALUE of a filter. */
struct term {
	const char *key, *value;
	bool is_label;
};

/* False past the last one. */
static bool get_term(const Fs__Filter *filter, size_t at, struct term *ret)
{
	if (at < filter->n_services)
		return *ret = (struct term){ "service", filter->services[at], false }, true;
	at -= filter->n_services;
	if (at < filter->n_releases)
		return *ret = (struct term){ "release", filter->releases[at], false }, true;
	at -= filter->n_releases;
	if (at < filter->n_hosts)
		return *ret = (struct term){ "host", filter->hosts[at], false }, true;
	at -= filter->n_hosts;
	if (at < filter->n_labels)
		*ret = (struct term){ filter->labels[at]->key, filter->labels[at]->value, true };
	return at < filter->n_labels;
}

static bool has_term(const Fs__Filter *filter, struct term wanted)
{
	struct term term;
	for (size_t i = 0; get_term(filter, i, &term); i++)
		if (term.is_label == wanted.is_label && fs_equal(term.key, wanted.key) &&
		    fs_equal(term.value, wanted.value))
			return true;
	return false;
}

/* Each term that `other` lacks, as a word after `prefix`. */
static const char *own_terms(struct fs_page *page, const Fs__Filter *side, const Fs__Filter *other,
			     const char *prefix)
{
	const char *text = "";
	struct term term;
	for (size_t i = 0; get_term(side, i, &term); i++)
		if (!has_term(other, term))
			text = fs_page_format(
				page, "%s%s%s", text, prefix,
				fs_page_word(page, fs_page_format(page, "%s=%s", term.key, term.value)));
	return text;
}

/* Each term that `other` has too, as an option. */
static const char *shared_options(struct fs_page *page, const Fs__Filter *side, const Fs__Filter *other)
{
	const char *text = "";
	struct term term;
	for (size_t i = 0; get_term(side, i, &term); i++)
		if (has_term(other, term))
			text = fs_page_format(
				page, "%s --%s %s", text, term.is_label ? "label" : term.key,
				fs_page_word(page, term.is_label ? fs_page_format(page, "%s=%s", term.key,
										  term.value)
								 : term.value));
	return text;
}

const char *fs_side_text(struct fs_page *page, const Fs__Filter *side, const Fs__Filter *other)
{
	const char *text = own_terms(page, side, other, " ");
	return text + (*text != '\0');
}

/* Epoch seconds are the shortest way to a moment that stays put. */
static const char *moment_word(struct fs_page *page, int64_t time)
{
	return fs_page_format(page, "%" PRId64, time / FS_SECOND + (time % FS_SECOND > 0));
}

const char *fs_comparison_command(struct fs_page *page, const Fs__Comparison *comparison)
{
	const Fs__Filter *base = comparison->base_side->filter, *latest = comparison->latest_side->filter;
	const char *sides = fs_page_format(page, "%s%s", own_terms(page, base, latest, " --base "),
					   own_terms(page, latest, base, " --new "));
	if (!*sides)
		sides = fs_page_format(page, " --base time=%s..%s --new time=%s..%s",
				       moment_word(page, base->since->ns), moment_word(page, base->until->ns),
				       moment_word(page, latest->since->ns),
				       moment_word(page, latest->until->ns));
	return fs_page_format(page, "fleetstack diff%s%s", shared_options(page, latest, base), sides);
}

/* Nothing if the default range comes to the same. */
static const char *range_options(struct fs_page *page, int64_t since, int64_t until, int64_t now)
{
	char text[FS_TIME_TEXT_MAX];
	since = FS_MAX(since, 0);
	until = FS_MAX(until, since);
	if (until < FS_MAX(now, 0) - FS_MINUTE)
		return fs_page_format(page, " --since %s --until %s", moment_word(page, since),
				      moment_word(page, until));
	if (until - since == FS_HOUR)
		return "";
	return fs_page_format(page, " --since %s",
			      fs_format_duration(FS_MAX(FS_MAX(now, 0) - since, FS_SECOND), text));
}

const char *fs_outlier_command(struct fs_page *page, const Fs__Outlier *outlier, const Fs__Scope *scope)
{
	return fs_page_format(page, "fleetstack diff --service %s --base %s --new %s%s",
			      fs_page_word(page, outlier->service),
			      fs_page_word(page, fs_page_format(page, "host=%s", outlier->typical_host)),
			      fs_page_word(page, fs_page_format(page, "host=%s", outlier->host)),
			      range_options(page, scope->since_ns, scope->until_ns, scope->now_ns));
}

static const Fs__Shift *shift_of(const Fs__DiffReply *reply, const Fs__Change *change)
{
	return reply->by_total ? change->total : change->self;
}

static double rise_of(const Fs__Shift *shift)
{
	return 100 * (shift->latest_share - shift->base_share);
}

static void put_side(struct fs_page *page, const char *name, const Fs__Side *side, const Fs__Side *other)
{
	const Fs__Coverage *coverage = side->coverage;
	const char *terms = fs_side_text(page, side->filter, other->filter);
	char span[FS_TIME_TEXT_MAX];
	int64_t length = FS_MAX(side->filter->until->ns, 0) - FS_MAX(side->filter->since->ns, 0);
	fs_page_paragraph(page, 6,
			  fs_page_format(page, "%-5s %s%s%s up to %s", name, terms, *terms ? ", " : "",
					 fs_format_duration(FS_MAX(length, 0), span),
					 fs_page_time(page, side->filter->until->ns)));
	const char *cut =
		coverage->truncated
			? fs_page_format(page, ", %s cut short",
					 fs_page_percent(page, coverage->truncated, coverage->samples))
			: "";
	const char *lost =
		coverage->lost ? fs_page_format(page, ", %s lost", fs_page_number(page, coverage->lost)) : "";
	if (coverage->samples)
		fs_page_paragraph(page, 6,
				  fs_page_format(page, "      %s at %s cores%s, %s%s%s",
						 fs_page_count(page, coverage->hosts, "host", "hosts"),
						 fs_page_cores(page, coverage->cpu_ns, side->host_ns),
						 coverage->hosts == 1 ? "" : " each",
						 fs_page_count(page, coverage->samples, "sample", "samples"),
						 cut, lost));
}

static void put_changes(struct fs_page *page, const Fs__DiffReply *reply, const Fs__Comparison *comparison)
{
	static const struct fs_column columns[] = {
		{ .title = "CHANGE", .right_aligned = true },
		{ .title = "BASE", .right_aligned = true },
		{ .title = "NEW", .right_aligned = true },
		{ .title = "SHARE" },
		{ .title = "MODULE", .shrinks_to = 10 },
		{ .title = "FUNCTION", .shrinks_to = 30, .holds_code = true },
		{ 0 },
	};
	struct fs_table table = { .page = page, .columns = columns };
	size_t shown = 0;
	for (size_t i = 0; i < comparison->n_changes; i++) {
		const Fs__Shift *shift = shift_of(reply, comparison->changes[i]);
		struct fs_frame frame = fs_frame_view(comparison->changes[i]->frame);
		double rise = rise_of(shift);
		if (!shift->significant && reply->n_comparisons > 1)
			continue;
		FS_TABLE_ROW(&table, fs_page_format(page, "%+.1f", rise),
			     fs_page_format(page, "%.1f%%", 100 * shift->base_share),
			     fs_page_format(page, "%.1f%%", 100 * shift->latest_share),
			     !shift->significant ? "noise"
			     : rise > 0		 ? "rose"
						 : "fell",
			     frame.module, fs_frame_label(page, &frame));
		for (size_t column = 0; columns[column].title; column++)
			if (!shift->significant || column == 0)
				fs_table_style(&table, column,
					       !shift->significant ? FS_STYLE_FAINT
					       : rise > 0	   ? FS_STYLE_BAD
								   : FS_STYLE_GOOD);
		shown++;
	}
	if (shown) {
		fs_page_blank_line(page);
		fs_table_finish(&table);
	}
	if (shown < comparison->functions && reply->n_comparisons == 1)
		fs_page_line(page, "%zu of %s functions; --limit 0 shows all.", shown,
			     fs_page_number(page, comparison->functions));
}

static void put_verdict(struct fs_page *page, const Fs__DiffReply *reply, const Fs__Comparison *comparison)
{
	const char *measure = reply->by_total ? "total" : "self";
	if (!comparison->significant) {
		fs_page_line(page, "No share of %s time changed by more than sampling noise.", measure);
		uint64_t fewest = FS_MIN(comparison->base_side->coverage->samples,
					 comparison->latest_side->coverage->samples);
		if (fewest < SAMPLES_FEW)
			fs_page_line(page, "With %s on one side, even a large change would not show.",
				     fs_page_count(page, fewest, "sample", "samples"));
		return;
	}
	fs_page_line(page, "%s of %s time changed by more than sampling noise.",
		     fs_page_count(page, comparison->significant, "share", "shares"), measure);
	for (size_t i = 0; i < comparison->n_changes; i++) {
		const Fs__Shift *shift = shift_of(reply, comparison->changes[i]);
		struct fs_frame frame = fs_frame_view(comparison->changes[i]->frame);
		const char *label = fs_frame_label(page, &frame);
		if (!shift->significant || rise_of(shift) <= 0)
			continue;
		const Fs__Filter *side = comparison->latest_side->filter;
		const char *options = fs_page_format(
			page, "%s%s", shared_options(page, side, side),
			range_options(page, side->since->ns, side->until->ns, reply->scope->now_ns));
		if (fs_equal(label, FS_UNNAMED_CODE) || *label == '-')
			fs_page_hint(page, "Next", fs_page_format(page, "fleetstack stacks%s", options));
		else
			fs_page_hint(page, "Next",
				     fs_page_format(page, "fleetstack %s %s%s",
						    reply->by_total ? "callees" : "callers",
						    fs_page_word(page, label), options));
		break;
	}
}

static struct fs_error *diff_text(struct fs_page *page, const void *message)
{
	const Fs__DiffReply *reply = message;
	for (size_t i = 0; i < reply->n_comparisons; i++) {
		const Fs__Comparison *comparison = reply->comparisons[i];
		FS_TRY(fs_comparison_check(comparison));
		if (i)
			fs_page_blank_line(page);
		if (*comparison->service)
			fs_page_styled_line(page, FS_STYLE_HEADING, "Service %s", comparison->service);
		put_side(page, "Base", comparison->base_side, comparison->latest_side);
		put_side(page, "New", comparison->latest_side, comparison->base_side);
		put_changes(page, reply, comparison);
		if (comparison->functions)
			put_verdict(page, reply, comparison);
		else if (!*reply->scope->empty_reason)
			fs_page_line(page, "There are no samples to compare.");
	}
	return NULL;
}

static json_t *side_json(const Fs__Side *side)
{
	const Fs__Filter *filter = side->filter;
	json_t *labels = json_object();
	for (size_t i = 0; i < filter->n_labels; i++)
		labels = fs_json_merge(labels, FS_JSON_OBJECT({ filter->labels[i]->key,
								json_string(filter->labels[i]->value) }));
	return FS_JSON_OBJECT({ "services", fs_json_strings(filter->services, filter->n_services) },
			      { "releases", fs_json_strings(filter->releases, filter->n_releases) },
			      { "hosts", fs_json_strings(filter->hosts, filter->n_hosts) },
			      { "labels", labels }, { "since", fs_json_time(filter->since->ns) },
			      { "until", fs_json_time(filter->until->ns) },
			      { "cores_per_host", fs_cores_json(side->coverage->cpu_ns, side->host_ns) },
			      { "coverage", fs_coverage_json(side->coverage) });
}

static json_t *shift_json(const Fs__Shift *shift)
{
	return FS_JSON_OBJECT({ "base_percent", json_real(100 * shift->base_share) },
			      { "new_percent", json_real(100 * shift->latest_share) },
			      { "significant", json_boolean(shift->significant) });
}

struct listed_change {
	const Fs__Comparison *comparison;
	const Fs__Change *change;
	double rise;
	size_t position;
};

static int compare_changes(const void *a, const void *b)
{
	const struct listed_change *left = a, *right = b;
	return FS_COMPARE(right->rise, left->rise) ?: FS_COMPARE(left->position, right->position);
}

static struct fs_error *diff_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__DiffReply *reply = message;
	FS_AUTO(array) FS_ARRAY(struct listed_change) changes = { 0 };
	for (size_t i = 0; i < reply->n_comparisons; i++) {
		const Fs__Comparison *comparison = reply->comparisons[i];
		FS_TRY(fs_comparison_check(comparison));
		for (size_t j = 0; j < comparison->n_changes; j++) {
			const Fs__Change *change = comparison->changes[j];
			struct listed_change listed = { comparison, change, rise_of(shift_of(reply, change)),
							changes.count };
			FS_NEED(fs_array_push(&changes, listed));
		}
	}
	fs_array_sort(&changes, compare_changes);
	json_t *functions = json_array(), *comparisons = json_array();
	FS_ARRAY_EACH(listed, &changes) {
		struct fs_frame frame = fs_frame_view(listed->change->frame);
		json_t *row =
			fs_json_merge(fs_json_frame(&frame), shift_json(shift_of(reply, listed->change)));
		functions = fs_json_append(
			functions,
			fs_json_merge(row, FS_JSON_OBJECT({ "service",
							    fs_json_optional(listed->comparison->service) },
							  { "self", shift_json(listed->change->self) },
							  { "total", shift_json(listed->change->total) })));
	}
	for (size_t i = 0; i < reply->n_comparisons; i++) {
		const Fs__Comparison *comparison = reply->comparisons[i];
		comparisons = fs_json_append(
			comparisons,
			FS_JSON_OBJECT({ "service", fs_json_optional(comparison->service) },
				       { "base", side_json(comparison->base_side) },
				       { "new", side_json(comparison->latest_side) },
				       { "functions", fs_json_count(comparison->functions) },
				       { "significant", fs_json_count(comparison->significant) }));
	}
	*ret = FS_JSON_OBJECT({ "functions", functions }, { "comparisons", comparisons });
	return NULL;
}

const struct fs_renderer fs_diff_renderer = { diff_text, diff_json };
