/*
 * Paths share long beginnings, which a sort by comparisons reads again and again. This is Bentley and
 * Sedgewick's multikey quicksort, which reads each function of a path once.
 */
#include "cli/export/path_order.h"

/* After every function. */
#define END UINT32_MAX

struct item {
	const uint32_t *next, *end;
	uint32_t key, position;
};

/* Items that agree in all before their keys. */
struct range {
	struct item *first, *end;
};

typedef FS_ARRAY(struct range) ranges;

static void advance(struct range range)
{
	for (struct item *item = range.first; item < range.end; item++)
		item->key = item->next < item->end ? *item->next++ : END;
}

static void swap(struct item *one, struct item *other)
{
	struct item kept = *one;
	*one = *other;
	*other = kept;
}

/* Returns those that have the key, and puts the lower before them and the higher after. */
static struct range partition(struct range range, uint32_t key)
{
	for (struct item *at = range.first; at < range.end;)
		if (at->key < key)
			swap(at++, range.first++);
		else if (at->key > key)
			swap(at, --range.end);
		else
			at++;
	return range;
}

static bool defer(ranges *waiting, struct item *first, struct item *end)
{
	return end - first < 2 || fs_array_push(waiting, (struct range){ first, end });
}

static struct fs_error *sort_items(struct range all)
{
	FS_AUTO(array) ranges waiting = { 0 };
	advance(all);
	FS_NEED(defer(&waiting, all.first, all.end));
	for (uint64_t random = 0; waiting.count;) {
		struct range range = waiting.items[--waiting.count];
		random = fs_fold_mix(random, 1);
		uint32_t key = range.first[random % (uint64_t)(range.end - range.first)].key;
		struct range same = partition(range, key);
		advance(same);
		FS_NEED(defer(&waiting, range.first, same.first) && defer(&waiting, same.end, range.end) &&
			(key == END || defer(&waiting, same.first, same.end)));
	}
	return NULL;
}

struct fs_error *fs_paths_sort(struct fs_paths *paths)
{
	size_t count = paths->paths.count;
	FS_AUTO(free) struct item *items = calloc(count + 1, sizeof *items);
	FS_AUTO(array) __typeof__(paths->paths) sorted = { 0 };
	FS_NEED(items && fs_array_reserve(&sorted, count));
	for (size_t i = 0; i < count; i++) {
		const struct fs_path *path = &paths->paths.items[i];
		items[i] = (struct item){ path->functions, path->functions + path->length, 0, (uint32_t)i };
	}
	FS_TRY(sort_items((struct range){ items, items + count }));
	for (size_t i = 0; i < count; i++)
		FS_NEED(fs_array_push(&sorted, paths->paths.items[items[i].position]));
	__typeof__(sorted) unsorted = paths->paths;
	paths->paths = sorted;
	sorted = unsorted;
	return NULL;
}
