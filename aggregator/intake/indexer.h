/*
 * The only code that parses a file of symbols. It runs in a process of its own, within limits of memory, disk
 * and time, and turns the file into tables that are cheap and safe to read.
 */
#pragma once

#include <stdatomic.h>

#include "aggregator/symbols/library.h"

#define FS_INDEXER_NAME "fleetstack-indexer"

enum fs_index_step {
	FS_INDEX_SYMBOLS, /* checks the file, and writes its functions */
	FS_INDEX_DWARF,	  /* writes its inlined calls and its lines */
};

struct fs_index_job {
	enum fs_index_step step;
	int file, shared, tables; /* `shared` is negative if there is none */
	uint64_t offset;	  /* where in `tables` to write */
	uint64_t memory_max, tables_max;
	int64_t timeout;
};

struct fs_index_result {
	uint64_t end; /* of what it wrote */

	/* Of the first step. */
	struct fs_build build, needs; /* the latter is of the shared file, if there is one */
	uint64_t functions;
	uint8_t is_shared, has_dwarf;

	uint64_t lines; /* of the second: where that table starts */
};

/* FS_MALFORMED: the file is of no use. FS_LIMIT: it takes too much. FS_UNAVAILABLE: `stopping` was set. */
FS_MUST_CHECK struct fs_error *fs_index(const struct fs_index_job *job, const atomic_bool *stopping,
					struct fs_index_result *ret);
/* The whole of that process. */
_Noreturn void fs_indexer_serve(void);
