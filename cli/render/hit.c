#include "cli/render/inspection.h"
#include "cli/render/occurrence.h"
#include "cli/render/output.h"

static struct fs_error *hit_text(struct fs_page *page, const struct fs_view *view, const Fs__Hit *hit,
				 const struct fs_occurrence *occurrence)
{
	const Fs__Crash *crash = hit->crash;
	const char *where = view->remote ? fs_page_format(page, " on %s", view->host) : "";
	const char *what = crash->exception ? crash->exception->type
			   : *crash->signal ? crash->signal
					    : "an event";
	fs_page_field(page, "Caught",
		      fs_page_format(page, "%s (%s)%s at %s", what, crash->kind, where,
				     fs_page_time(page, hit->time_ns)));
	fs_occurrence_put_facts(page, occurrence);
	if (*hit->core_file)
		fs_page_field(page, "Core", fs_page_format(page, "%s%s", hit->core_file, where));
	return fs_occurrence_put_moment(page, occurrence);
}

struct fs_error *fs_hit_render(struct fs_page *page, const struct fs_view *view, const Fs__Hit *hit)
{
	FS_TRY(fs_report_needs(hit->crash, "event"));
	Fs__Host host = FS__HOST__INIT;
	Fs__Workload unknown = FS__WORKLOAD__INIT;
	Fs__Crash crash = *hit->crash;
	Fs__Occurrence occurrence = FS__OCCURRENCE__INIT;
	host.name = view->host;
	crash.workload = crash.workload ?: &unknown;
	occurrence.host = &host;
	occurrence.time_ns = hit->time_ns;
	occurrence.crash = &crash;
	struct fs_occurrence decoded = { 0 };
	FS_TRY(fs_occurrence_decode(page->arena, &occurrence, &decoded));
	if (!view->json)
		return hit_text(page, view, hit, &decoded);
	json_t *aftermath = FS_JSON_OBJECT({ "core_file", fs_json_optional(hit->core_file) },
					   { "held", json_boolean(hit->held) });
	fs_page_json(page, fs_json_merge(fs_occurrence_json(page, &decoded), aftermath), view->one_line);
	return NULL;
}
