#include "aggregator/query/choice.h"

#include "common/base/text.h"
#include "common/stack/pattern.h"

enum {
	CANDIDATES_SHOWN = 5,
	CANDIDATE_MAX = 150, /* bytes */
};

enum fit {
	FIT_NONE,
	FIT_PATTERN,
	FIT_UNQUALIFIED, /* "reserve" for "shop::reserve(int)" */
	FIT_WITHOUT_PARAMETERS,
	FIT_WHOLE,
};

static const char *label_of(const struct fs_frame *frame, struct fs_buffer *scratch)
{
	fs_buffer_truncate(scratch, 0);
	fs_frame_put_label(scratch, frame);
	return fs_buffer_text(scratch);
}

static enum fit fit_of(const struct fs_frame *frame, const char *label, const char *typed)
{
	if (fs_equal(label, typed))
		return FIT_WHOLE;
	for (const char *at = label; (at = strstr(at, typed)); at++) {
		char next = at[strlen(typed)];
		if ((!next || next == '(') && (at == label || strchr(":.", at[-1])))
			return at == label ? FIT_WITHOUT_PARAMETERS : FIT_UNQUALIFIED;
	}
	return fs_pattern_matches(typed, frame) ? FIT_PATTERN : FIT_NONE;
}

static struct fs_error *refuse_unknown(const struct fs_functions *functions, const char *typed)
{
	const char *nearest = NULL;
	size_t least = SIZE_MAX;
	FS_ARRAY_EACH(frame, &functions->frames) {
		size_t distance = fs_frame_is_named(frame) ? fs_text_slip(typed, frame->function) : SIZE_MAX;
		nearest = distance < least ? frame->function : nearest;
		least = FS_MIN(distance, least);
	}
	if (nearest)
		return fs_error_new(FS_GONE, "no sample has a function '%s' (did you mean %s?)", typed,
				    nearest);
	return fs_error_remedy(fs_error_new(FS_GONE, "no sample has a function '%s'", typed),
			       "take a name from 'fleetstack top --sort total', with the same filters");
}

struct fs_error *fs_functions_choose(const struct fs_functions *functions, const char *typed, bool *chosen)
{
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	enum fit best = FIT_NONE;
	FS_ARRAY_EACH(frame, &functions->frames) {
		enum fit fit = fit_of(frame, label_of(frame, &scratch), typed);
		best = FS_MAX(best, fit);
	}
	if (best == FIT_NONE)
		return refuse_unknown(functions, typed);

	FS_AUTO(map) struct fs_map names = { 0 };
	FS_AUTO(buffer) struct fs_buffer list = { 0 };
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	for (size_t i = 0; i < functions->frames.count; i++) {
		const char *label = label_of(&functions->frames.items[i], &scratch);
		bool added = false;
		chosen[i] = fit_of(&functions->frames.items[i], label, typed) == best;
		FS_NEED(!chosen[i] || fs_map_put(&names, label, strlen(label) + 1, 0, &added));
		if (added && fs_map_count(&names) <= CANDIDATES_SHOWN)
			fs_buffer_printf(&list, "%s'%s'", list.size ? ", " : "",
					 fs_text_clean(&arena, label, CANDIDATE_MAX) ?: "");
	}
	FS_TRY(fs_buffer_check(&scratch));
	size_t count = fs_map_count(&names);
	if (count == 1)
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' fits %zu functions: %s%s", typed, count,
					    fs_buffer_text(&list),
					    count > CANDIDATES_SHOWN ? " and more" : ""),
			       "give more of the name");
}
