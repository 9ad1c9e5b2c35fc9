#include "aggregator/store/sqlite/blocks.h"

#include <endian.h>

enum {
	BLOCK = 8,
	STEP_BITS_MAX = 31,
	SAMPLE_BITS_MAX = 25,
	/* So an entry lies within one load of 8 bytes, at whichever bit it starts. */
	BITS_MAX = STEP_BITS_MAX + SAMPLE_BITS_MAX,
	CODE_SHIFT = 5,
};

static const uint8_t sample_bits[] = { 0, 1, 2, 3, 5, 8, 13, SAMPLE_BITS_MAX };

bool fs_blocks_can_hold(const struct fs_count *row, uint64_t previous)
{
	return !((row->stack - previous) >> STEP_BITS_MAX) && !((row->samples - 1) >> SAMPLE_BITS_MAX);
}

static uint64_t load(const uint8_t *bytes)
{
	uint64_t word;
	memcpy(&word, bytes, sizeof word);
	return le64toh(word);
}

static void pack_block(const struct fs_count *rows, size_t count, uint64_t previous, struct fs_buffer *out)
{
	uint64_t steps[BLOCK], all_steps = 0, all_samples = 0;
	for (size_t i = 0; i < count; previous = rows[i++].stack) {
		all_steps |= steps[i] = rows[i].stack - previous;
		all_samples |= rows[i].samples - 1;
	}
	unsigned step_bits = all_steps ? 64 - (unsigned)__builtin_clzll(all_steps) : 0, code = 0;
	while (all_samples >> sample_bits[code])
		code++;
	size_t bits = step_bits + sample_bits[code];
	uint8_t block[1 + BITS_MAX + sizeof(uint64_t)] = { (uint8_t)(step_bits | code << CODE_SHIFT) };
	for (size_t i = 0; i < count; i++) {
		uint8_t *at = block + 1 + i * bits / 8;
		uint64_t word =
			htole64(load(at) | (steps[i] | (rows[i].samples - 1) << step_bits) << i * bits % 8);
		memcpy(at, &word, sizeof word);
	}
	fs_buffer_append(out, block, 1 + (count * bits + 7) / 8);
}

void fs_blocks_pack(const struct fs_count *rows, size_t count, struct fs_buffer *out)
{
	for (size_t at = 0; at < count; at += BLOCK)
		pack_block(rows + at, FS_MIN(count - at, BLOCK), at ? rows[at - 1].stack : 0, out);
}

/* Always fills a whole block, from bytes that are followed by enough others. Returns the last stack. */
static inline uint64_t unpack_block(const uint8_t *bytes, unsigned step_bits, unsigned bits, uint64_t stack,
				    struct fs_count_entry *out)
{
	uint64_t mask = (UINT64_C(1) << bits) - 1, step_mask = (UINT64_C(1) << step_bits) - 1;
#pragma GCC unroll 8
	for (unsigned i = 0; i < BLOCK; i++) {
		uint64_t entry = load(bytes + i * bits / 8) >> i * bits % 8 & mask;
		out[i] = (struct fs_count_entry){ stack += entry & step_mask, (entry >> step_bits) + 1 };
	}
	return stack;
}

struct fs_error *fs_blocks_unpack(struct fs_reader *reader, uint64_t count, fs_count_entries *out)
{
	reader->failed |= count > BLOCK * fs_reader_left(reader);
	if (reader->failed)
		return NULL;
	FS_NEED(fs_array_reserve(out, out->count + count + BLOCK));
	struct fs_count_entry *next = out->items + out->count;
	const uint8_t *at = reader->data + reader->pos, *end = reader->data + reader->size;
	uint8_t padded[BITS_MAX + sizeof(uint64_t)] = { 0 };
	uint64_t stack = 0;
	for (size_t left = count; left; left -= FS_MIN(left, BLOCK), next += BLOCK) {
		unsigned header = at < end ? *at : 0, step_bits = header & STEP_BITS_MAX;
		unsigned bits = step_bits + sample_bits[header >> CODE_SHIFT];
		size_t size = (FS_MIN(left, BLOCK) * bits + 7) / 8;
		if (size >= (size_t)(end - at)) {
			reader->failed = true;
			return NULL;
		}
		const uint8_t *bytes = ++at;
		if ((size_t)(end - at) < bits + sizeof(uint64_t))
			bytes = memcpy(padded, at, size);
		stack = unpack_block(bytes, step_bits, bits, stack, next);
		at += size;
	}
	reader->pos = (size_t)(at - reader->data);
	out->count += count;
	return NULL;
}
