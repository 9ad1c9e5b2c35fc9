#include "cli/render/victim.h"

#include "cli/render/sizes.h"
#include "common/base/clock.h"
#include "proto/curve.h"

#define CLOSE_UP (30 * FS_SECOND)

enum {
	COLUMNS = 48,
	ROWS = 6,
	EIGHTHS = 8,
	LABEL_WIDTH = 12,
};

static const char *duration_text(struct fs_page *page, int64_t duration)
{
	char text[FS_TIME_TEXT_MAX];
	return fs_page_format(page, "%s", fs_format_duration(FS_MAX(duration, 0), text));
}

/* The limit is the top line, unless it is so far above that the curve would be lost. */
static void put_chart(struct fs_page *page, const fs_curve *curve, int64_t since, uint64_t limit)
{
	uint64_t slices[COLUMNS], peak = 1;
	fs_curve_slice(curve->items, curve->count, since, slices, COLUMNS);
	for (size_t i = 0; i < COLUMNS; i++)
		peak = FS_MAX(peak, slices[i]);
	bool shows_limit = limit >= peak && limit / 4 <= peak;
	uint64_t top = shows_limit ? limit : peak;
	for (int row = ROWS - 1; row >= 0; row--) {
		bool is_top = row == ROWS - 1;
		const char *line = "";
		for (size_t i = 0; i < COLUMNS; i++) {
			int64_t filled =
				(int64_t)((slices[i] * ROWS * EIGHTHS + top - 1) / top) - row * EIGHTHS;
			line = fs_page_format(page, "%s%s", line,
					      filled > 0 ? fs_bar(((double)filled - 0.5) / (EIGHTHS - 1))
					      : is_top && shows_limit ? "‾"
								      : " ");
		}
		fs_page_line(page, "%*s │%s│%s", LABEL_WIDTH,
			     is_top ? fs_page_size(page, top)
			     : row  ? ""
				    : "0",
			     line, is_top && shows_limit ? " limit" : "");
	}
	int64_t span = curve->items[curve->count - 1].time - since;
	fs_page_line(page, "%*s  %-*s%*s", LABEL_WIDTH, "", COLUMNS / 2,
		     fs_page_format(page, "-%s", duration_text(page, span)), COLUMNS / 2, "end");
}

static const char *parts_text(struct fs_page *page, const Fs__MemoryParts *parts)
{
	return fs_page_format(page, "%s anonymous, %s of files, %s shared",
			      fs_page_size(page, parts->anonymous), fs_page_size(page, parts->file),
			      fs_page_size(page, parts->shared));
}

static struct fs_error *put_curve(struct fs_page *page, const Fs__Victim *victim, int64_t death)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	FS_TRY(fs_curve_decode(victim->curve, &curve));
	int64_t first = curve.items[0].time, last = curve.items[curve.count - 1].time;
	const Fs__MemoryParts *parts = victim->parts;
	if (victim->at_kill && parts && victim->reaches_death && death > last) {
		/* The kernel does not say what was in swap. */
		int64_t size = (int64_t)FS_MIN(victim->at_kill->anonymous + parts->swap,
					       (uint64_t)FS_MEMORY_BYTES_MAX);
		FS_NEED(fs_array_push(&curve, (struct fs_point){ death, size, size }));
	}
	int64_t end = curve.items[curve.count - 1].time;
	uint64_t limit = victim->limit ? victim->limit->bytes : 0;
	put_chart(page, &curve, first, limit);
	if (end - first > 4 * CLOSE_UP)
		put_chart(page, &curve, end - CLOSE_UP, limit);
	if (parts)
		fs_page_field(page, "  Last read",
			      fs_page_format(page, "%s before: %s, %s in swap",
					     duration_text(page, FS_MAX(death, 0) - last),
					     parts_text(page, parts), fs_page_size(page, parts->swap)));
	fs_page_field(page, "  Limit",
		      limit ? fs_page_format(page, "%s in use, at the last look at its cgroup",
					     fs_limit_text(page, victim->limit))
			    : fs_limit_text(page, victim->limit));
	if (!victim->reaches_death)
		fs_page_paragraph(page, 2, "  The last readings have not arrived.");
	return NULL;
}

struct fs_error *fs_victim_text(struct fs_page *page, const Fs__Victim *victim, const Fs__Occurrence *death)
{
	fs_page_blank_line(page);
	fs_page_line(page, "Anonymous memory and swap of process %u, up to its death:", death->crash->pid);
	if (victim->curve)
		FS_TRY(put_curve(page, victim, death->time_ns));
	else
		fs_page_paragraph(page, 2,
				  fs_page_format(page, "  There is no curve. %s", victim->empty_reason));
	if (victim->at_kill)
		fs_page_field(page, "  Killed at", parts_text(page, victim->at_kill));
	return NULL;
}

struct fs_error *fs_victim_json(const Fs__Victim *victim, json_t **ret)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	FS_TRY(victim->curve ? fs_curve_decode(victim->curve, &curve) : NULL);
	json_t *points = json_array();
	FS_ARRAY_EACH(point, &curve)
		points = fs_json_append(points, FS_JSON_OBJECT({ "time", fs_json_time(point->time) },
							       { "low_bytes", json_integer(point->low) },
							       { "high_bytes", json_integer(point->high) }));
	*ret = FS_JSON_OBJECT({ "curve", points }, { "reaches_death", json_boolean(victim->reaches_death) },
			      { "parts", fs_parts_json(victim->parts) },
			      { "at_kill", fs_parts_json(victim->at_kill) },
			      { "limit", fs_limit_json(victim->limit) },
			      { "limit_known", json_boolean(victim->limit != NULL) },
			      { "empty_reason", fs_json_optional(victim->empty_reason) });
	return NULL;
}
