/* The samples of one series over one stretch of time, packed into a blob. docs/formats.md has the layout. */
#pragma once

#include "common/base/arena.h"
#include "common/base/array.h"
#include "common/base/buffer.h"

struct fs_count {
	uint64_t stack; /* the store's ID */
	uint64_t samples;
	uint64_t *repeats; /* the highest seen, for each of the stack's folds */
	size_t repeat_count;
	uint64_t thread; /* the store's ID; 0 if unknown */
};

/* Zeroed, it is empty. A stack may stand more than once. */
struct fs_counts {
	uint64_t lost;
	int64_t unsampled_ns;
	FS_ARRAY(struct fs_count) rows;
};

void fs_cleanup_counts(struct fs_counts *counts);
/* Sorts the rows and merges those of one stack and thread, which may change their repeats in place. */
void fs_counts_pack(struct fs_counts *counts, struct fs_buffer *out);
/* Adds a blob's content to `counts`. The repeats live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_counts_unpack(struct fs_counts *counts, struct fs_arena *arena,
						const void *data, size_t size);

struct fs_count_entry {
	uint64_t stack, samples;
};

typedef FS_ARRAY(struct fs_count_entry) fs_count_entries;

/* Counts without their threads and repeats, which are quicker to read. Zeroed, it is empty. */
struct fs_bare_counts {
	uint64_t lost;
	int64_t unsampled_ns;
	fs_count_entries entries;
};

/* Adds a blob's content to `counts`. */
FS_MUST_CHECK struct fs_error *fs_counts_unpack_bare(struct fs_bare_counts *counts, const void *data,
						     size_t size);
