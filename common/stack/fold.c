#include "common/stack/fold.h"

/* The run at the start of `keys` that covers the most frames; its length is 0 if there is none. */
static struct fs_fold longest_run(const uint64_t *keys, size_t count)
{
	struct fs_fold best = { 0 };
	size_t best_span = 0;
	size_t longest = FS_MIN(FS_CYCLE_MAX, count / FS_REPEAT_MIN);
	for (size_t length = 1; length <= longest && best_span < count; length++) {
		/* A better cycle must hold where the best one broke, which rules out its multiples at once.
		 */
		if (keys[length] != keys[0] ||
		    (best_span >= length && keys[best_span] != keys[best_span - length]))
			continue;
		size_t span = length;
		while (span < count && keys[span] == keys[span - length])
			span++;
		size_t repeat = span / length;
		if (repeat >= FS_REPEAT_MIN && repeat * length > best.repeat * best.length) {
			best = (struct fs_fold){ .length = (uint32_t)length, .repeat = repeat };
			best_span = span;
		}
	}
	return best;
}

/* Recursion is shallow: a cycle is at most a third of the range that holds it. */
// NOLINTNEXTLINE(misc-no-recursion)
static struct fs_error *fold_range(const uint64_t *keys, size_t at, size_t end, struct fs_folding *out)
{
	while (at < end) {
		struct fs_fold run = longest_run(keys + at, end - at);
		if (!run.length) {
			FS_NEED(fs_array_push(&out->kept, (uint32_t)at++));
			continue;
		}
		size_t index = out->folds.count;
		run.start = (uint32_t)out->kept.count;
		FS_NEED(fs_array_push(&out->folds, run));
		FS_TRY(fold_range(keys, at, at + run.length, out));
		out->folds.items[index].length = (uint32_t)out->kept.count - run.start;
		at += run.length * run.repeat;
	}
	return NULL;
}

struct fs_error *fs_fold(const uint64_t *keys, size_t count, struct fs_folding *out)
{
	out->kept.count = 0;
	out->folds.count = 0;
	return fold_range(keys, 0, count, out);
}

/* Moves the frames [at, end) of `in`, and the folds from *next that start there, to `out`. */
static struct fs_error *carry_over(const struct fs_folding *in, size_t at, size_t end, size_t *next,
				   struct fs_folding *out)
{
	for (; *next < in->folds.count && in->folds.items[*next].start < end; ++*next) {
		struct fs_fold fold = in->folds.items[*next];
		fold.start -= (uint32_t)(at - out->kept.count);
		FS_NEED(fs_array_push(&out->folds, fold));
	}
	while (at < end)
		FS_NEED(fs_array_push(&out->kept, in->kept.items[at++]));
	return NULL;
}

/* Moves `end` on until no fold from `next` on straddles it. */
static size_t clear_of_folds(const struct fs_folding *folding, size_t next, size_t end)
{
	for (; next < folding->folds.count && folding->folds.items[next].start < end; next++)
		end = FS_MAX(end, folding->folds.items[next].start + folding->folds.items[next].length);
	return end;
}

/* One more level. A frame's key takes in the folds that start at it, so equal rounds have equal insides. */
static struct fs_error *fold_folded(const uint64_t *keys, const struct fs_folding *in, struct fs_folding *out)
{
	size_t count = in->kept.count;
	FS_AUTO(free) uint64_t *shapes = calloc(count + 1, sizeof *shapes);
	FS_NEED(shapes);
	for (size_t i = 0; i < count; i++)
		shapes[i] = fs_fold_mix(0, keys[in->kept.items[i]]);
	FS_ARRAY_EACH(fold, &in->folds)
		shapes[fold->start] =
			fs_fold_mix(fs_fold_mix(shapes[fold->start], fold->length), fold->repeat);

	for (size_t at = 0, next = 0; at < count;) {
		struct fs_fold run = longest_run(shapes + at, count - at);
		if (!run.length || clear_of_folds(in, next, at + run.length) != at + run.length)
			run = (struct fs_fold){ .length = (uint32_t)(clear_of_folds(in, next, at + 1) - at),
						.repeat = 1 };
		run.start = (uint32_t)out->kept.count;
		FS_NEED(run.repeat == 1 || fs_array_push(&out->folds, run));
		FS_TRY(carry_over(in, at, at + run.length, &next, out));
		at += run.length * run.repeat;
		while (next < in->folds.count && in->folds.items[next].start < at)
			next++;
	}
	return NULL;
}

/* A cycle that holds a fold is at least three times as long, so the nesting stays shallow. */
struct fs_error *fs_fold_outer_cycles(const uint64_t *keys, struct fs_folding *folding)
{
	for (size_t level = 0, before = SIZE_MAX;
	     folding->folds.count && folding->kept.count < before && level < FS_FOLD_NESTING_MAX; level++) {
		FS_AUTO(folding) struct fs_folding inner = *folding;
		*folding = (struct fs_folding){ 0 };
		before = inner.kept.count;
		FS_TRY(fold_folded(keys, &inner, folding));
	}
	return NULL;
}

void fs_folding_fini(struct fs_folding *folding)
{
	fs_array_fini(&folding->kept);
	fs_array_fini(&folding->folds);
}

bool fs_folds_are_valid(const struct fs_fold *folds, size_t count, size_t frame_count)
{
	uint64_t ends[FS_FOLD_NESTING_MAX + 1] = { frame_count };
	size_t depth = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t end = (uint64_t)folds[i].start + folds[i].length;
		while (depth && folds[i].start >= ends[depth])
			depth--;
		if (!folds[i].length || end > ends[depth] || depth == FS_FOLD_NESTING_MAX ||
		    (i && folds[i].start < folds[i - 1].start))
			return false;
		ends[++depth] = end;
	}
	return true;
}

uint64_t fs_folds_multiplicity(const struct fs_fold *folds, size_t count, size_t position)
{
	uint64_t times = 1;
	for (size_t i = 0; i < count && folds[i].start <= position; i++)
		if (position - folds[i].start < folds[i].length &&
		    __builtin_mul_overflow(times, folds[i].repeat, &times))
			return UINT64_MAX;
	return times;
}
