#include "common/stack/abridge.h"

#include "common/base/map.h"

enum {
	GAP_MIN = 128 /* fewer are not worth losing */
};

/* How many frames one end needs to show each frame of its half often enough. */
static struct fs_error *measure_end(const uint64_t *keys, const struct fs_folding *folding, bool is_outer,
				    size_t *ret)
{
	FS_AUTO(map) struct fs_map sightings = { 0 };
	size_t count = folding->kept.count;
	*ret = 0;
	for (size_t i = 0; i < count / 2 && *ret < FS_ABRIDGED_END_MAX; i++) {
		const uint64_t *key = &keys[folding->kept.items[is_outer ? count - 1 - i : i]];
		size_t *times = fs_map_put(&sightings, key, sizeof *key, sizeof *times, NULL);
		FS_NEED(times);
		if (++*times <= FS_ABRIDGED_SIGHTINGS)
			*ret = FS_MIN(i + 1, FS_ABRIDGED_END_MAX);
	}
	return NULL;
}

/* The outermost fold that a cut before `position` would split; NULL if there is none. */
static const struct fs_fold *fold_around(const struct fs_folding *folding, size_t position)
{
	FS_ARRAY_EACH(fold, &folding->folds)
		if (fold->start < position && position < fold->start + fold->length)
			return fold;
	return NULL;
}

static void remove_frames(struct fs_folding *folding, size_t from, size_t to)
{
	uint32_t *kept = folding->kept.items;
	memmove(&kept[from], &kept[to], (folding->kept.count - to) * sizeof *kept);
	folding->kept.count -= to - from;
	size_t count = 0;
	FS_ARRAY_EACH(fold, &folding->folds) {
		if (fold->start >= from && fold->start < to)
			continue;
		fold->start -= fold->start >= to ? (uint32_t)(to - from) : 0;
		folding->folds.items[count++] = *fold;
	}
	folding->folds.count = count;
}

struct fs_error *fs_abridge(const uint64_t *keys, struct fs_folding *folding, struct fs_gap *ret)
{
	*ret = (struct fs_gap){ 0 };
	size_t from = 0, outer = 0;
	if (folding->kept.count < GAP_MIN)
		return NULL;
	FS_TRY(measure_end(keys, folding, false, &from));
	FS_TRY(measure_end(keys, folding, true, &outer));
	size_t to = folding->kept.count - outer;
	const struct fs_fold *first = fold_around(folding, from), *last = fold_around(folding, to);
	from = first ? first->start + first->length : from;
	to = last ? last->start : to;
	if (from + GAP_MIN > to)
		return NULL;
	*ret = (struct fs_gap){ from, folding->kept.items[from], folding->kept.items[to] };
	remove_frames(folding, from, to);
	return NULL;
}
