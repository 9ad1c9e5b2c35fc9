#include "cli/render/awaits.h"

#include <inttypes.h>

struct fs_error *fs_awaits_check(const Fs__Snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->n_awaits; i++)
		for (size_t j = 0; j < snapshot->awaits[i]->n_awaits; j++)
			FS_TRY(fs_report_needs(snapshot->awaits[i]->awaits[j]->frame, "frame"));
	return NULL;
}

void fs_awaits_text(struct fs_page *page, const Fs__Snapshot *snapshot)
{
	if (!snapshot->n_awaits) {
		fs_page_blank_line(page);
		fs_page_line(page, "No await is pending.");
	}
	for (size_t i = 0; i < snapshot->n_awaits; i++) {
		const Fs__AwaitChain *chain = snapshot->awaits[i];
		fs_page_blank_line(page);
		fs_page_paragraph(
			page, 4,
			fs_page_format(page, "%s%s%s",
				       fs_page_count(page, chain->count, "pending chain", "pending chains"),
				       *chain->awaited ? ", awaiting " : "", chain->awaited));
		for (size_t j = 0; j < chain->n_awaits; j++) {
			struct fs_frame frame = fs_frame_view(chain->awaits[j]->frame);
			fs_page_line(page, "  0x%" PRIx64 "  %s%s  (%s)", chain->awaits[j]->object,
				     fs_frame_label(page, &frame),
				     frame.line ? fs_page_format(page, " at %s:%u", frame.file, frame.line)
						: "",
				     frame.module);
		}
		if (chain->is_cut)
			fs_page_line(page, "  ... and more");
	}
}

json_t *fs_awaits_json(const Fs__Snapshot *snapshot)
{
	json_t *chains = json_array();
	for (size_t i = 0; i < snapshot->n_awaits; i++) {
		const Fs__AwaitChain *chain = snapshot->awaits[i];
		json_t *frames = json_array();
		for (size_t j = 0; j < chain->n_awaits; j++) {
			struct fs_frame frame = fs_frame_view(chain->awaits[j]->frame);
			frames = fs_json_append(
				frames,
				fs_json_merge(fs_json_frame(&frame),
					      FS_JSON_OBJECT({ "object",
							       fs_address_json(chain->awaits[j]->object) })));
		}
		chains =
			fs_json_append(chains, FS_JSON_OBJECT({ "count", fs_json_count(chain->count) },
							      { "awaited", fs_json_optional(chain->awaited) },
							      { "complete", json_boolean(!chain->is_cut) },
							      { "frames", frames }));
	}
	return chains;
}
