/* A set of addresses, as ranges. */
#pragma once

#include "agent/runtime/runtime.h"

/* Zeroed, it is empty. */
struct fs_spans {
	FS_ARRAY(struct fs_span) all;
	/* Private: the bounds, and the range or gap that was asked about last. */
	uint64_t low, reach, last_start, last_size;
	bool has_last;
};

void fs_spans_fini(struct fs_spans *spans);
#define fs_cleanup_spans fs_spans_fini

/* In any order. False when memory runs out. */
bool fs_spans_add(struct fs_spans *spans, uint64_t start, uint64_t end);
/* Sorts and joins them. The functions below need that. */
void fs_spans_seal(struct fs_spans *spans);
/* NULL if none holds the address. */
const struct fs_span *fs_spans_find(const struct fs_spans *spans, uint64_t address);
/* Takes from `rest` its first part that is not in the set. False if there is none. */
bool fs_spans_next_outside(const struct fs_spans *spans, struct fs_span *rest, struct fs_span *ret);

bool fs_spans_search(struct fs_spans *spans, uint64_t address);

/* Fast enough to ask of every word of a heap. */
static inline bool fs_spans_has(struct fs_spans *spans, uint64_t address)
{
	if (address - spans->low >= spans->reach)
		return false;
	return address - spans->last_start < spans->last_size ? spans->has_last
							      : fs_spans_search(spans, address);
}
