#include "common/base/meter.h"

#include <malloc.h>

#include "common/base/clock.h"

enum {
	TICKS_BETWEEN_CHECKS = 32
};

static _Thread_local struct fs_meter *running;

void fs_meter_run(struct fs_meter *meter)
{
	running = meter;
}

static bool trip(enum fs_meter_trip reason)
{
	running->trip = running->trip ?: reason;
	return false;
}

bool fs_meter_check(void)
{
	if (!running)
		return true;
	if (running->abandoned && atomic_load(running->abandoned))
		return trip(FS_METER_ABANDONED);
	return fs_clock_boot() < running->deadline ? !running->trip : trip(FS_METER_TIME);
}

static bool tick(void)
{
	return running->ticks++ % TICKS_BETWEEN_CHECKS ? !running->trip : fs_meter_check();
}

bool fs_meter_take_row(void)
{
	if (!running)
		return true;
	if (!running->rows_left)
		return trip(FS_METER_ROWS);
	running->rows_left--;
	return tick();
}

bool fs_meter_take_bytes(size_t size)
{
	if (!running)
		return true;
	if (size > (uint64_t)running->bytes_left)
		return trip(FS_METER_MEMORY);
	running->bytes_left -= (int64_t)size;
	return tick();
}

struct fs_meter fs_meter_share(void)
{
	return running ? *running
		       : (struct fs_meter){ FS_NEVER, UINT64_MAX, INT64_MAX / 2, .abandoned = NULL };
}

void fs_meter_absorb(const struct fs_meter *before, const struct fs_meter *after)
{
	if (!running)
		return;
	uint64_t rows = before->rows_left - after->rows_left;
	int64_t bytes = before->bytes_left - after->bytes_left;
	if (after->trip || rows > running->rows_left || bytes > running->bytes_left)
		trip(after->trip ?: rows > running->rows_left ? FS_METER_ROWS : FS_METER_MEMORY);
	running->rows_left -= FS_MIN(rows, running->rows_left);
	running->bytes_left -= FS_MIN(bytes, running->bytes_left);
}

/* A block is charged with what it really holds, as only that is known when it is freed. */
static void *settle(void *memory, size_t paid)
{
	if (running && memory)
		running->bytes_left =
			FS_MAX(running->bytes_left + (int64_t)paid - (int64_t)malloc_usable_size(memory), 0);
	return memory;
}

void *fs_meter_calloc(size_t size)
{
	return fs_meter_take_bytes(size) ? settle(calloc(1, size), size) : NULL;
}

void *fs_meter_realloc(void *memory, size_t size)
{
	size_t had = running ? malloc_usable_size(memory) : 0, more = size - FS_MIN(had, size);
	return fs_meter_take_bytes(more) ? settle(realloc(memory, size), had + more) : NULL;
}

void fs_meter_free(void *memory)
{
	if (running)
		running->bytes_left += (int64_t)malloc_usable_size(memory);
	free(memory);
}
