/* What is known of whole ranges of addresses, so that a new address in one needs no file. Zeroed, it is
 * empty. */
#pragma once

#include <string.h>

#include "common/base/array.h"

struct fs_known_span {
	uint64_t start, end;
	const void *value;
	uint64_t number;
};

typedef FS_ARRAY(struct fs_known_span) fs_known_spans;

/* NULL if none holds `address`. Lent until the next is added. */
static inline const struct fs_known_span *fs_known_spans_find(const fs_known_spans *spans, uint64_t address)
{
	size_t count = spans->items ? fs_array_count_up_to(spans, address) : 0;
	return count && address < spans->items[count - 1].end ? &spans->items[count - 1] : NULL;
}

/* An empty one is left out, as any is when memory runs out. */
static inline void fs_known_spans_add(fs_known_spans *spans, struct fs_known_span span)
{
	if (span.start >= span.end || !fs_array_reserve(spans, spans->count + 1))
		return;
	size_t at = fs_array_count_up_to(spans, span.start);
	memmove(spans->items + at + 1, spans->items + at, (spans->count++ - at) * sizeof span);
	spans->items[at] = span;
}
