/* The records of glibc's malloc in a 64-bit process, from 2.27 to 2.42. Only what is read has a name. */
#pragma once

#include "common/base/macros.h"

/* A chunk is a block with its header. A block in use also has the first word of the next chunk. */
struct fs_chunk_header {
	uint64_t before; /* the size of a free chunk below; in a mapping of its own, the distance from its
			    start */
	uint64_t head;	 /* the size, and flags */
};

enum {
	FS_CHUNK_BELOW_IN_USE = 1,
	FS_CHUNK_MAPPED = 2,
	FS_CHUNK_NOT_MAIN = 4,
	FS_CHUNK_FLAGS = 7,

	FS_WORD = 8,
	FS_CHUNK_HEADER = 16, /* and the alignment of every chunk */
	FS_CHUNK_MIN = 32,

	FS_FAST_BINS = 10,
	FS_BINS = 127,
	FS_ARENA_SCATTERED = 2,
	/* Bins of one size each. From 2.42 on, some for ranges of sizes follow them. */
	FS_TCACHE_BINS = 64,
	FS_TCACHE_BINS_MAX = 76,
};

static inline uint64_t fs_chunk_size(uint64_t head)
{
	return head & ~(uint64_t)FS_CHUNK_FLAGS;
}

/* malloc_state */
struct fs_arena_record {
	uint32_t lock, flags;
	uint64_t unread;
	uint64_t fast_bins[FS_FAST_BINS];
	uint64_t top, last_remainder;
	uint64_t bins[FS_BINS][2];
	uint64_t bin_map[2];
	uint64_t next, next_free, threads, bytes, most_bytes;
};

/* The end of malloc_par. */
struct fs_malloc_parameters {
	/* From 2.35 on, the size of a huge page, or 0. Before, a small number of arenas. */
	uint64_t version_sign;
	int32_t numbers[6]; /* see fs_malloc_counters */
	uint64_t mapped_bytes, most_mapped_bytes;
	uint64_t base; /* where the main arena's memory began */
	uint64_t tcache_bins, tcache_block_max, tcache_depth;
};

enum fs_malloc_counter {
	FS_MAPPED_COUNT,
	FS_MAPPED_LIMIT,
	FS_MOST_MAPPED_COUNT,
	FS_IS_THRESHOLD_FIXED,
};

static inline const int32_t *fs_malloc_counters(const struct fs_malloc_parameters *parameters)
{
	return parameters->numbers + (parameters->version_sign % FS_KIB ? 2 : 1);
}

/* The start of heap_info, with which each piece of another arena begins. */
struct fs_piece_record {
	uint64_t arena, previous, size;
};
