#include "aggregator/store/sqlite/counts.h"

#include "aggregator/store/sqlite/blocks.h"

enum {
	VERSION_OF_VARINTS = 2, /* still written for numbers that no block can hold */
	VERSION_OF_BLOCKS = 3,
	HAS_REPEATS = 1,
	HAS_THREAD = 2, /* from version 2 on */
};

void fs_cleanup_counts(struct fs_counts *counts)
{
	fs_array_fini(&counts->rows);
}

static bool precedes(const struct fs_count *left, const struct fs_count *right)
{
	return left->thread != right->thread ? left->thread < right->thread : left->stack < right->stack;
}

static const struct fs_count *end_of_run(const struct fs_count *row, const struct fs_count *end)
{
	while (row < end && ++row < end && precedes(row - 1, row))
		;
	return row;
}

/* Of the two runs that start at *from, which it moves past them. Returns the end of the output. */
static struct fs_count *merge_runs(const struct fs_count **from, const struct fs_count *end,
				   struct fs_count *out)
{
	const struct fs_count *left = *from, *middle = end_of_run(left, end), *right = middle;
	*from = end = end_of_run(middle, end);
	for (; left < middle || right < end; out++) {
		bool takes_left = right == end || (left < middle && !precedes(right, left));
		*out = takes_left ? *left++ : *right++;
		if (!takes_left || right == end || precedes(out, right))
			continue;
		out->samples += right->samples;
		for (size_t i = 0; i < FS_MIN(out->repeat_count, right->repeat_count); i++)
			out->repeats[i] = FS_MAX(out->repeats[i], right->repeats[i]);
		right++;
	}
	return out;
}

/* A roll-up's rows come in sorted runs that are much alike, so each pass leaves far fewer. */
static bool merge_rows(struct fs_counts *counts)
{
	FS_AUTO(counts) struct fs_counts other = { 0 };
	if (!fs_array_reserve(&other.rows, counts->rows.count))
		return false;
	for (size_t runs = counts->rows.count; runs > 1;) {
		const struct fs_count *from = counts->rows.items, *end = from + counts->rows.count;
		struct fs_count *out = other.rows.items;
		for (runs = 0; from < end; runs++)
			out = merge_runs(&from, end, out);
		other.rows.count = (size_t)(out - other.rows.items);
		__typeof__(other.rows) merged = other.rows;
		other.rows = counts->rows;
		counts->rows = merged;
	}
	return true;
}

static void pack_repeats(const struct fs_count *row, struct fs_buffer *out)
{
	if (row->repeat_count)
		fs_buffer_put_varint(out, row->repeat_count);
	for (size_t i = 0; i < row->repeat_count; i++)
		fs_buffer_put_varint(out, row->repeats[i]);
}

static void pack_varints(const struct fs_counts *counts, struct fs_buffer *out)
{
	uint64_t previous = 0, thread = 0;
	FS_ARRAY_EACH(row, &counts->rows) {
		bool has_thread = row->thread != thread;
		fs_buffer_put_varint(out, row->stack - (has_thread ? 0 : previous));
		fs_buffer_put_varint(out, row->samples << 2 | (has_thread ? HAS_THREAD : 0) |
						  (row->repeat_count ? HAS_REPEATS : 0));
		if (has_thread)
			fs_buffer_put_varint(out, thread = row->thread);
		pack_repeats(row, out);
		previous = row->stack;
	}
}

static void pack_blocks(const struct fs_counts *counts, struct fs_buffer *out)
{
	const struct fs_count *rows = counts->rows.items;
	for (size_t first = 0, end = 0; first < counts->rows.count; first = end) {
		while (end < counts->rows.count && rows[end].thread == rows[first].thread)
			end++;
		fs_buffer_put_varint(out, end - first);
		fs_buffer_put_varint(out, rows[first].thread);
		fs_blocks_pack(rows + first, end - first, out);
	}
	fs_buffer_put_varint(out, 0);
	for (size_t i = 0, previous = 0; i < counts->rows.count; i++)
		if (rows[i].repeat_count) {
			fs_buffer_put_varint(out, i - previous);
			pack_repeats(&rows[previous = i], out);
		}
}

void fs_counts_pack(struct fs_counts *counts, struct fs_buffer *out)
{
	if (!merge_rows(counts)) {
		out->failed = true;
		return;
	}
	bool fits = true;
	FS_ARRAY_EACH(row, &counts->rows)
		fits &= fs_blocks_can_hold(
			row, row > counts->rows.items && row[-1].thread == row->thread ? row[-1].stack : 0);
	fs_buffer_put_varint(out, fits ? VERSION_OF_BLOCKS : VERSION_OF_VARINTS);
	fs_buffer_put_varint(out, counts->lost);
	fs_buffer_put_varint(out,
			     (uint64_t)counts->unsampled_ns << 1 ^ (uint64_t)(counts->unsampled_ns >> 63));
	(fits ? pack_blocks : pack_varints)(counts, out);
}

static struct fs_error *unpack_repeats(struct fs_reader *reader, struct fs_arena *arena, struct fs_count *row)
{
	uint64_t count = fs_reader_varint(reader);
	reader->failed |= count > fs_reader_left(reader);
	row->repeat_count = reader->failed ? 0 : count;
	FS_NEED(FS_ARENA_NEW(arena, row->repeats, row->repeat_count));
	for (size_t i = 0; i < row->repeat_count; i++)
		row->repeats[i] = fs_reader_varint(reader);
	return NULL;
}

/* Returns the version. */
static uint64_t unpack_header(struct fs_reader *reader, uint64_t *lost, int64_t *unsampled_ns)
{
	uint64_t version = fs_reader_varint(reader);
	reader->failed |= version < 1 || version > VERSION_OF_BLOCKS;
	*lost += fs_reader_varint(reader);
	uint64_t zigzag = fs_reader_varint(reader);
	*unsampled_ns = (int64_t)((uint64_t)*unsampled_ns + (zigzag >> 1 ^ -(zigzag & 1)));
	return version;
}

static struct fs_error *unpack_varints(struct fs_reader *reader, uint64_t version, struct fs_arena *arena,
				       struct fs_counts *counts)
{
	for (uint64_t stack = 0, thread = 0; fs_reader_left(reader);) {
		uint64_t step = fs_reader_varint(reader), flagged = fs_reader_varint(reader);
		if (version > 1 && flagged & HAS_THREAD) {
			thread = fs_reader_varint(reader);
			stack = 0;
		}
		stack += step;
		struct fs_count row = { .stack = stack,
					.samples = flagged >> (version > 1 ? 2 : 1),
					.thread = thread };
		if (flagged & HAS_REPEATS)
			FS_TRY(unpack_repeats(reader, arena, &row));
		FS_NEED(fs_array_push(&counts->rows, row));
	}
	return NULL;
}

static struct fs_error *unpack_blocks(struct fs_reader *reader, struct fs_arena *arena,
				      struct fs_counts *counts)
{
	FS_AUTO(array) fs_count_entries entries = { 0 };
	size_t at = counts->rows.count;
	for (uint64_t count; (count = fs_reader_varint(reader)); entries.count = 0) {
		uint64_t thread = fs_reader_varint(reader);
		FS_TRY(fs_blocks_unpack(reader, count, &entries));
		FS_ARRAY_EACH(entry, &entries)
			FS_NEED(fs_array_push(&counts->rows, (struct fs_count){ entry->stack, entry->samples,
										.thread = thread }));
	}
	while (fs_reader_left(reader)) {
		uint64_t step = fs_reader_varint(reader);
		reader->failed |= step >= counts->rows.count - at;
		if (!reader->failed)
			FS_TRY(unpack_repeats(reader, arena, &counts->rows.items[at += step]));
	}
	return NULL;
}

static struct fs_error *check(const struct fs_reader *reader)
{
	return reader->failed ? fs_error_new(FS_MALFORMED, "a row of counts does not parse") : NULL;
}

struct fs_error *fs_counts_unpack(struct fs_counts *counts, struct fs_arena *arena, const void *data,
				  size_t size)
{
	struct fs_reader reader = { .data = data, .size = size };
	uint64_t version = unpack_header(&reader, &counts->lost, &counts->unsampled_ns);
	FS_TRY(version == VERSION_OF_BLOCKS ? unpack_blocks(&reader, arena, counts)
					    : unpack_varints(&reader, version, arena, counts));
	return check(&reader);
}

static struct fs_error *unpack_bare_varints(struct fs_reader *reader, uint64_t version, fs_count_entries *out)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(counts) struct fs_counts whole = { 0 };
	FS_TRY(unpack_varints(reader, version, &arena, &whole));
	FS_ARRAY_EACH(row, &whole.rows)
		FS_NEED(fs_array_push(out, (struct fs_count_entry){ row->stack, row->samples }));
	return check(reader);
}

struct fs_error *fs_counts_unpack_bare(struct fs_bare_counts *counts, const void *data, size_t size)
{
	struct fs_reader reader = { .data = data, .size = size };
	uint64_t version = unpack_header(&reader, &counts->lost, &counts->unsampled_ns);
	if (version != VERSION_OF_BLOCKS)
		return unpack_bare_varints(&reader, version, &counts->entries);
	for (uint64_t count; (count = fs_reader_varint(&reader));) {
		fs_reader_varint(&reader); /* the thread */
		FS_TRY(fs_blocks_unpack(&reader, count, &counts->entries));
	}
	return check(&reader);
}
