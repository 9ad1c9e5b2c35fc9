#include "aggregator/store/sqlite/counts.h"

#include "common/base/reader.h"

enum {
	VERSION = 2,
	HAS_REPEATS = 1,
	HAS_THREAD = 2, /* from version 2 on */
};

void fs_cleanup_counts(struct fs_counts *counts)
{
	fs_array_fini(&counts->rows);
}

static int compare_rows(const void *a, const void *b)
{
	const struct fs_count *left = a, *right = b;
	return FS_COMPARE(left->thread, right->thread) ?: FS_COMPARE(left->stack, right->stack);
}

static void merge_rows(struct fs_counts *counts)
{
	fs_array_sort(&counts->rows, compare_rows);
	size_t kept = 0;
	FS_ARRAY_EACH(row, &counts->rows) {
		struct fs_count *last = kept ? &counts->rows.items[kept - 1] : NULL;
		if (!last || compare_rows(last, row) != 0) {
			counts->rows.items[kept++] = *row;
			continue;
		}
		last->samples += row->samples;
		for (size_t i = 0; i < FS_MIN(last->repeat_count, row->repeat_count); i++)
			last->repeats[i] = FS_MAX(last->repeats[i], row->repeats[i]);
	}
	counts->rows.count = kept;
}

void fs_counts_pack(struct fs_counts *counts, struct fs_buffer *out)
{
	merge_rows(counts);
	fs_buffer_put_varint(out, VERSION);
	fs_buffer_put_varint(out, counts->lost);
	fs_buffer_put_varint(out,
			     (uint64_t)counts->unsampled_ns << 1 ^ (uint64_t)(counts->unsampled_ns >> 63));
	uint64_t previous = 0, thread = 0;
	FS_ARRAY_EACH(row, &counts->rows) {
		bool has_thread = row->thread != thread;
		fs_buffer_put_varint(out, row->stack - (has_thread ? 0 : previous));
		fs_buffer_put_varint(out, row->samples << 2 | (has_thread ? HAS_THREAD : 0) |
						  (row->repeat_count ? HAS_REPEATS : 0));
		if (has_thread)
			fs_buffer_put_varint(out, thread = row->thread);
		if (row->repeat_count)
			fs_buffer_put_varint(out, row->repeat_count);
		for (size_t i = 0; i < row->repeat_count; i++)
			fs_buffer_put_varint(out, row->repeats[i]);
		previous = row->stack;
	}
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

struct fs_error *fs_counts_unpack(struct fs_counts *counts, struct fs_arena *arena, const void *data,
				  size_t size)
{
	struct fs_reader reader = { .data = data, .size = size };
	uint64_t version = fs_reader_varint(&reader);
	bool known_version = version >= 1 && version <= VERSION;
	counts->lost += fs_reader_varint(&reader);
	uint64_t zigzag = fs_reader_varint(&reader);
	counts->unsampled_ns = (int64_t)((uint64_t)counts->unsampled_ns + (zigzag >> 1 ^ -(zigzag & 1)));
	for (uint64_t stack = 0, thread = 0; known_version && fs_reader_left(&reader);) {
		uint64_t step = fs_reader_varint(&reader), flagged = fs_reader_varint(&reader);
		if (version > 1 && flagged & HAS_THREAD) {
			thread = fs_reader_varint(&reader);
			stack = 0;
		}
		stack += step;
		struct fs_count row = { .stack = stack,
					.samples = flagged >> (version > 1 ? 2 : 1),
					.thread = thread };
		if (flagged & HAS_REPEATS)
			FS_TRY(unpack_repeats(&reader, arena, &row));
		FS_NEED(fs_array_push(&counts->rows, row));
	}
	return known_version && !reader.failed ? NULL
					       : fs_error_new(FS_MALFORMED, "a row of counts does not parse");
}
