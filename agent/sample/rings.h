/* One ring for each online CPU, into which every tap writes, read as one stream in time order. Not
 * thread-safe. */
#pragma once

#include "agent/sample/record.h"

struct fs_ring {
	int cpu, fd;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
	uint64_t head, tail;
	uint64_t full_at;  /* the head when it first had no room for a sample; 0 once that has been told */
	int64_t next_time; /* of the record at `tail`; FS_NEVER if there is none */
};

/* Zeroed, it has no rings. Read-only outside rings.c. */
struct fs_rings {
	FS_ARRAY(struct fs_ring) all;
	int64_t period;	     /* nanoseconds of CPU time between samples */
	uint32_t stack_size; /* bytes copied for each */
	uint8_t *scratch;
};

/* A ring's `fd` polls readable when it is a third full. FS_DENIED, FS_UNSUPPORTED: no perf events here. */
FS_MUST_CHECK struct fs_error *fs_rings_open(struct fs_rings *rings, unsigned hz, uint32_t stack_size);
void fs_rings_close(struct fs_rings *rings);

/* Called with each record and the position of its ring. The record lasts only for the call. */
typedef void fs_record_fn(void *context, const struct fs_record *record, size_t ring);
/* Hands over the records made before now, and returns that time: no older record can follow. */
int64_t fs_rings_drain(struct fs_rings *rings, fs_record_fn *handle, void *context);

/* The settings that all events on one ring must share. */
struct perf_event_attr fs_perf_attributes(void);
FS_MUST_CHECK struct fs_error *fs_perf_open(struct perf_event_attr *attributes, int target, int cpu,
					    unsigned long flags, int *ret_fd);
