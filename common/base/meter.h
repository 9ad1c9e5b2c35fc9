/*
 * Bounds the cost of a piece of work on one thread. While a meter runs, the thread's arenas, arrays, maps and
 * buffers are charged to it, and refuse to grow once it has tripped. So the work ends as if memory had run
 * out, wherever it is, and its owner asks the meter for the true reason.
 */
#pragma once

#include <stdatomic.h>

#include "common/base/cleanup.h"

enum fs_meter_trip {
	FS_METER_RUNS,
	FS_METER_TIME,
	FS_METER_ROWS,
	FS_METER_MEMORY,
	FS_METER_ABANDONED,
};

/* Set the first four fields, and zero the rest. */
struct fs_meter {
	int64_t deadline; /* on the boot clock */
	uint64_t rows_left;
	int64_t bytes_left;
	const atomic_bool *abandoned; /* another thread may raise it; may be NULL */

	enum fs_meter_trip trip; /* the first reason */
	unsigned ticks;
};

/* Borrows `meter` for the calling thread, until the next call. NULL for none. */
void fs_meter_run(struct fs_meter *meter);

/* Each tells whether the work may go on, which without a meter it always may. */
bool fs_meter_check(void);
bool fs_meter_take_row(void);
bool fs_meter_take_bytes(size_t size);

/* What is left to the calling thread, as a meter for one that does a part of its work. */
struct fs_meter fs_meter_share(void);
/* Charges the calling thread with what such a meter has spent, and trips if that did. */
void fs_meter_absorb(const struct fs_meter *before, const struct fs_meter *after);

/* As libc's, for the containers. */
void *fs_meter_calloc(size_t size);
void *fs_meter_realloc(void *memory, size_t size);
void fs_meter_free(void *memory);
