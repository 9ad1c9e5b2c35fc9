#include "agent/runtime/perfmap/ranges.h"

enum {
	RECENT_MAX = 2048,
	PASSED_MAX = 256, /* ended ranges that one addition may step over before they are swept out */
};

struct run {
	size_t first, end;
};

static struct run find_overlap(const struct fs_range *items, size_t count, const struct fs_range *range)
{
	struct run run = { fs_count_up_to(items, count, sizeof *items, range->start),
			   fs_count_up_to(items, count, sizeof *items, range->start + range->size - 1) };
	if (run.first && range->start - items[run.first - 1].start < items[run.first - 1].size)
		run.first--;
	return run;
}

/* Takes out the ended ones, and those before `oldest`. */
static void sweep(struct fs_ranges *ranges, uint64_t oldest)
{
	size_t kept = 0;
	FS_ARRAY_EACH(range, &ranges->settled)
		if (range->size && range->serial >= oldest)
			ranges->settled.items[kept++] = *range;
	ranges->settled.count = kept;
}

static void forget_oldest(struct fs_ranges *ranges)
{
	uint64_t low = UINT64_MAX, high = 0;
	FS_ARRAY_EACH(range, &ranges->settled) {
		low = FS_MIN(low, range->serial);
		high = FS_MAX(high, range->serial);
	}
	sweep(ranges, low + (high - low) / 8 + 1);
}

static bool settle(struct fs_ranges *ranges)
{
	sweep(ranges, 0);
	while (ranges->settled.count + ranges->recent.count > FS_RANGES_MAX)
		forget_oldest(ranges);
	size_t old = ranges->settled.count, new = ranges->recent.count;
	if (!fs_array_reserve(&ranges->settled, old + new))
		return false;
	struct fs_range *items = ranges->settled.items, *recent = ranges->recent.items;
	ranges->settled.count = old + new;
	for (size_t at = old + new; new;)
		items[--at] =
			old && items[old - 1].start > recent[new - 1].start ? items[--old] : recent[--new];
	ranges->recent.count = 0;
	return true;
}

bool fs_ranges_add(struct fs_ranges *ranges, struct fs_range range, uint32_t round)
{
	if (!fs_array_reserve(&ranges->recent, ranges->recent.count + 1))
		return false;
	struct run settled = find_overlap(ranges->settled.items, ranges->settled.count, &range);
	struct run recent = find_overlap(ranges->recent.items, ranges->recent.count, &range);
	bool replaces = recent.first < recent.end;
	for (size_t i = settled.first; i < settled.end; i++) {
		replaces |= ranges->settled.items[i].size > 0;
		ranges->settled.items[i].size = 0;
	}
	range.replaced_in = replaces ? round : 0;

	struct fs_range *items = ranges->recent.items;
	size_t after = ranges->recent.count - recent.end;
	memmove(items + recent.first + 1, items + recent.end, after * sizeof *items);
	items[recent.first] = range;
	ranges->recent.count = recent.first + 1 + after;
	return (ranges->recent.count < RECENT_MAX && settled.end - settled.first < PASSED_MAX) ||
	       settle(ranges);
}

static const struct fs_range *find_in(const struct fs_range *items, size_t count, uint64_t address)
{
	count = fs_count_up_to(items, count, sizeof *items, address);
	return count && address - items[count - 1].start < items[count - 1].size ? &items[count - 1] : NULL;
}

const struct fs_range *fs_ranges_find(const struct fs_ranges *ranges, uint64_t address)
{
	return find_in(ranges->recent.items, ranges->recent.count, address)
		       ?: find_in(ranges->settled.items, ranges->settled.count, address);
}

void fs_ranges_fini(struct fs_ranges *ranges)
{
	fs_array_fini(&ranges->settled);
	fs_array_fini(&ranges->recent);
}
