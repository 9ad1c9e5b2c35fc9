#include "common/elf/symbol_order.h"

#include <stdlib.h>

#include "common/base/macros.h"

enum {
	DIGIT_BITS = 8,
	BUCKETS = 1 << DIGIT_BITS,
	FEW = 32,
};

static int compare_symbols(const void *a, const void *b)
{
	const struct fs_symbol *left = a, *right = b;
	return FS_COMPARE(left->address, right->address) ?: FS_COMPARE(!!left->size, !!right->size) ?:
		FS_COMPARE(right->source, left->source) ?: FS_COMPARE(right->local, left->local) ?:
		FS_COMPARE(right->name, left->name);
}

static void sort_few(struct fs_symbol *symbols, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct fs_symbol moved = symbols[i];
		size_t at = i;
		for (; at && compare_symbols(&symbols[at - 1], &moved) > 0; at--)
			symbols[at] = symbols[at - 1];
		symbols[at] = moved;
	}
}

/* Puts each into the bucket of its digit, by following cycles. Gives where each bucket ends. */
static void distribute(struct fs_symbol *symbols, size_t count, uint64_t lowest, unsigned shift,
		       size_t ends[static BUCKETS])
{
	size_t next[BUCKETS];
	for (size_t i = 0; i < count; i++)
		ends[(symbols[i].address - lowest) >> shift]++;
	for (size_t bucket = 0, total = 0; bucket < BUCKETS; bucket++) {
		next[bucket] = total;
		ends[bucket] = total += ends[bucket];
	}
	for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
		while (next[bucket] < ends[bucket]) {
			struct fs_symbol held = symbols[next[bucket]];
			for (size_t home; (home = (held.address - lowest) >> shift) != bucket;) {
				struct fs_symbol displaced = symbols[next[home]];
				symbols[next[home]++] = held;
				held = displaced;
			}
			symbols[next[bucket]++] = held;
		}
	}
}

/* Each level takes eight bits off the span of the addresses, so there are at most eight. */
// NOLINTNEXTLINE(misc-no-recursion)
void fs_symbols_sort(struct fs_symbol *symbols, size_t count)
{
	if (count <= FEW) {
		sort_few(symbols, count);
		return;
	}
	uint64_t lowest = UINT64_MAX, highest = 0;
	for (size_t i = 0; i < count; i++) {
		lowest = FS_MIN(lowest, symbols[i].address);
		highest = FS_MAX(highest, symbols[i].address);
	}
	if (lowest == highest) {
		qsort(symbols, count, sizeof *symbols, compare_symbols);
		return;
	}
	size_t ends[BUCKETS] = { 0 };
	int bits = 64 - __builtin_clzll(highest - lowest);
	distribute(symbols, count, lowest, (unsigned)FS_MAX(bits - DIGIT_BITS, 0), ends);
	for (size_t bucket = 0, start = 0; bucket < BUCKETS; start = ends[bucket++])
		fs_symbols_sort(symbols + start, ends[bucket] - start);
}
