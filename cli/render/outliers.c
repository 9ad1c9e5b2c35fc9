#include <math.h>

#include "cli/render/cores.h"
#include "cli/render/diff.h"
#include "cli/render/hints.h"
#include "cli/render/profile.h"
#include "cli/render/render.h"
#include "cli/render/table.h"

static struct fs_error *check(const Fs__OutliersReply *reply)
{
	for (size_t i = 0; i < reply->n_outliers; i++) {
		const Fs__Outlier *outlier = reply->outliers[i];
		bool has_figures = isfinite(100 * (outlier->share - outlier->typical_share) + outlier->cores +
					    outlier->typical_cores);
		FS_TRY(fs_reply_needs(has_figures ? outlier->frame : NULL, "figures"));
	}
	return fs_reply_needs(reply->coverage, "coverage");
}

static struct fs_error *outliers_text(struct fs_page *page, const void *message)
{
	static const struct fs_column columns[] = {
		{ .title = "HOST", .shrinks_to = 12 },
		{ .title = "SERVICE", .shrinks_to = 8 },
		{ .title = "CORES", .right_aligned = true },
		{ .title = "USUAL", .right_aligned = true },
		{ .title = "SELF", .right_aligned = true },
		{ .title = "USUAL", .right_aligned = true },
		{ .title = "FUNCTION", .shrinks_to = 24, .holds_code = true },
		{ 0 },
	};
	const Fs__OutliersReply *reply = message;
	FS_TRY(check(reply));
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_outliers; i++) {
		const Fs__Outlier *outlier = reply->outliers[i];
		struct fs_frame frame = fs_frame_view(outlier->frame);
		FS_TABLE_ROW(&table, outlier->host, outlier->service,
			     fs_page_core_count(page, outlier->cores),
			     fs_page_core_count(page, outlier->typical_cores),
			     fs_page_format(page, "%.1f%%", 100 * outlier->share),
			     fs_page_format(page, "%.1f%%", 100 * outlier->typical_share),
			     fs_frame_label(page, &frame));
	}
	if (reply->n_outliers) {
		fs_table_finish(&table);
		fs_page_more(page, reply->n_outliers, reply->scope, "outliers");
		fs_page_hint(page, "Next", fs_outlier_command(page, reply->outliers[0], reply->scope));
	}
	if (reply->judged && reply->unjudged)
		fs_page_paragraph(page, 2,
				  fs_page_format(page,
						 "%u of %u pairs of a host and a service have too few "
						 "samples or peers to be judged.",
						 reply->unjudged, reply->judged + reply->unjudged));
	fs_coverage_text(page, reply->coverage);
	return NULL;
}

static struct fs_error *outliers_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__OutliersReply *reply = message;
	FS_TRY(check(reply));
	json_t *outliers = json_array();
	for (size_t i = 0; i < reply->n_outliers; i++) {
		const Fs__Outlier *outlier = reply->outliers[i];
		struct fs_frame frame = fs_frame_view(outlier->frame);
		json_t *row = FS_JSON_OBJECT({ "host", json_string(outlier->host) },
					     { "service", json_string(outlier->service) },
					     { "release", fs_json_optional(outlier->release) },
					     { "percent", json_real(100 * outlier->share) },
					     { "usual_percent", json_real(100 * outlier->typical_share) },
					     { "usual_host", json_string(outlier->typical_host) },
					     { "cores", json_real(outlier->cores) },
					     { "usual_cores", json_real(outlier->typical_cores) },
					     { "samples", fs_json_count(outlier->samples) },
					     { "hosts", fs_json_count(outlier->hosts) });
		outliers = fs_json_append(outliers, fs_json_merge(row, fs_json_frame(&frame)));
	}
	*ret = FS_JSON_OBJECT({ "coverage", fs_coverage_json(reply->coverage) }, { "outliers", outliers },
			      { "judged", fs_json_count(reply->judged) },
			      { "unjudged", fs_json_count(reply->unjudged) });
	return NULL;
}

const struct fs_renderer fs_outliers_renderer = { outliers_text, outliers_json };
