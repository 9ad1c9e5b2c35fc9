#include "aggregator/query/sieve.h"

#include "common/base/meter.h"
#include "common/stack/pattern.h"

struct fs_error *fs_sieve_check(const Fs__Filter *terms)
{
	if (terms->n_focus > FS_PATTERNS_MAX || terms->n_ignore > FS_PATTERNS_MAX)
		return fs_error_new(FS_USAGE, "--focus and --ignore take at most %d patterns each",
				    FS_PATTERNS_MAX);
	for (size_t i = 0; i < terms->n_focus; i++)
		FS_TRY(fs_pattern_check(terms->focus[i]));
	for (size_t i = 0; i < terms->n_ignore; i++)
		FS_TRY(fs_pattern_check(terms->ignore[i]));
	return NULL;
}

static bool any_matches(const char *const *patterns, size_t count, const struct fs_frame *frame)
{
	for (size_t i = 0; i < count && fs_meter_check(); i++)
		if (fs_pattern_matches(patterns[i], frame))
			return true;
	return false;
}

struct fs_matches fs_sieve_judge(const Fs__Filter *terms, const struct fs_frame *frame)
{
	return (struct fs_matches){ any_matches(terms->focus, terms->n_focus, frame),
				    any_matches(terms->ignore, terms->n_ignore, frame) };
}

struct fs_error *fs_sieve_passes(struct fs_sieve *sieve, const struct fs_stack *stack, bool *ret)
{
	const Fs__Filter *terms = sieve->terms;
	struct fs_matches sum = { .focused = !terms->n_focus };
	for (size_t i = 0; i < stack->frame_count && !sum.ignored && (terms->n_ignore || !sum.focused); i++) {
		const struct fs_frame *frame = stack->frames[i];
		bool added = false;
		struct fs_matches *verdict =
			fs_map_put(&sieve->verdicts, &frame, sizeof(void *), sizeof *verdict, &added);
		FS_NEED(verdict);
		if (added)
			*verdict = fs_sieve_judge(terms, frame);
		sum = fs_matches_join(sum, *verdict);
	}
	*ret = sum.focused && !sum.ignored;
	return NULL;
}

void fs_sieve_fini(struct fs_sieve *sieve)
{
	fs_map_fini(&sieve->verdicts);
}
