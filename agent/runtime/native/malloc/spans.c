#include "agent/runtime/native/malloc/spans.h"

void fs_spans_fini(struct fs_spans *spans)
{
	fs_array_fini(&spans->all);
	*spans = (struct fs_spans){ 0 };
}

bool fs_spans_add(struct fs_spans *spans, uint64_t start, uint64_t end)
{
	return start >= end || fs_array_push(&spans->all, (struct fs_span){ start, end });
}

void fs_spans_seal(struct fs_spans *spans)
{
	struct fs_span *items = spans->all.items;
	size_t kept = 0;
	fs_array_sort(&spans->all, fs_compare_leading_u64);
	for (size_t i = 0; i < spans->all.count; i++) {
		if (kept && items[i].start <= items[kept - 1].end)
			items[kept - 1].end = FS_MAX(items[kept - 1].end, items[i].end);
		else
			items[kept++] = items[i];
	}
	spans->all.count = kept;
	spans->low = kept ? items[0].start : 0;
	spans->reach = kept ? items[kept - 1].end - spans->low : 0;
	spans->last_size = 0;
}

const struct fs_span *fs_spans_find(const struct fs_spans *spans, uint64_t address)
{
	size_t count = fs_array_count_up_to(&spans->all, address);
	return count && address < spans->all.items[count - 1].end ? &spans->all.items[count - 1] : NULL;
}

bool fs_spans_next_outside(const struct fs_spans *spans, struct fs_span *rest, struct fs_span *ret)
{
	size_t count = fs_array_count_up_to(&spans->all, rest->start);
	ret->start = count ? FS_MAX(rest->start, spans->all.items[count - 1].end) : rest->start;
	ret->end = count < spans->all.count ? FS_MIN(rest->end, spans->all.items[count].start) : rest->end;
	rest->start = ret->end;
	return ret->start < ret->end;
}

/* The address is within the bounds, so a gap has a range on either side. */
bool fs_spans_search(struct fs_spans *spans, uint64_t address)
{
	const struct fs_span *below = &spans->all.items[fs_array_count_up_to(&spans->all, address) - 1];
	spans->has_last = address < below->end;
	spans->last_start = spans->has_last ? below->start : below->end;
	spans->last_size = (spans->has_last ? below->end : below[1].start) - spans->last_start;
	return spans->has_last;
}
