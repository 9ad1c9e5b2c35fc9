#include "cli/render/cores.h"

#include <math.h>

#include "cli/render/sizes.h"
#include "common/base/clock.h"

const char *fs_page_core_count(struct fs_page *page, double cores)
{
	return cores > 0 && cores < 0.005 ? "<0.01"
					  : fs_page_format(page, "%.*f", cores < 10 ? 2 : cores < 100, cores);
}

const char *fs_page_cores(struct fs_page *page, uint64_t cpu_ns, int64_t span_ns)
{
	return span_ns > 0 ? fs_page_core_count(page, (double)cpu_ns / (double)span_ns) : "-";
}

json_t *fs_cores_json(uint64_t cpu_ns, int64_t span_ns)
{
	return span_ns > 0 ? json_real((double)cpu_ns / (double)span_ns) : json_null();
}

static bool is_sampled(float cores)
{
	return cores >= 0 && isfinite(cores);
}

const char *fs_page_trend(struct fs_page *page, const float *cores, size_t count)
{
	FS_AUTO(buffer) struct fs_buffer bars = { 0 };
	double highest = 0;
	for (size_t i = 0; i < count; i++)
		highest = is_sampled(cores[i]) ? FS_MAX(highest, cores[i]) : highest;
	/* Half a bar more rounds to the nearest, so that a steady load is a level line. */
	for (size_t i = 0; i < count; i++)
		fs_buffer_puts(&bars, is_sampled(cores[i])
					      ? fs_bar(highest > 0 ? cores[i] / highest + 1.0 / 14 : 0)
					      : "·");
	page->text.failed |= bars.failed;
	return count ? fs_page_format(page, "%s", fs_buffer_text(&bars)) : "-";
}

json_t *fs_trend_json(const float *cores, size_t count)
{
	json_t *list = count ? json_array() : json_null();
	for (size_t i = 0; i < count; i++)
		list = fs_json_append(list, is_sampled(cores[i]) ? json_real(cores[i]) : json_null());
	return list;
}

void fs_page_load(struct fs_page *page, const Fs__Coverage *coverage)
{
	if (coverage->span_ns <= 0)
		return;
	char span[FS_TIME_TEXT_MAX], step[FS_TIME_TEXT_MAX];
	int64_t unit = coverage->span_ns >= 10 * FS_MINUTE ? FS_MINUTE
		       : coverage->span_ns >= FS_SECOND	   ? FS_SECOND
							   : 1;
	const char *trend =
		!coverage->n_trend
			? ""
			: fs_page_format(page, " A step of a trend is %s.",
					 fs_format_duration(FS_MAX(coverage->trend_step_ns, 0), step));
	fs_page_paragraph(
		page, 2,
		fs_page_format(page, "In all %s cores, over %s with samples.%s",
			       fs_page_cores(page, coverage->cpu_ns, coverage->span_ns),
			       fs_format_duration((FS_MIN(coverage->span_ns, FS_NEVER - unit) + unit / 2) /
							  unit * unit,
						  span),
			       trend));
}
