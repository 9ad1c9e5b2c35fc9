/* One ring for each online CPU, into which every tap writes, read as one stream in time order. Not
 * thread-safe. */
#pragma once

#include "agent/sample/record.h"
#include <time.h>

struct fs_ring {
	int cpu, fd;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
	uint64_t head, tail;
	uint64_t full_at; /* the head when it first had no room for a sample; 0 once that has been told */
	uint64_t next;	  /* the first record from `tail` on that is not one of chains.h, which wait for it */
	int64_t next_time;    /* of that; FS_NEVER if there is none */
	uint64_t chain_event; /* the ID in the records of chains.h; 0 if there are none */
	bool has_lost;	      /* its last record told of a loss */
};

/* Zeroed, it has no rings. Read-only outside rings.c and chains.c. */
struct fs_rings {
	FS_ARRAY(struct fs_ring) all;
	uint32_t stack_size; /* bytes that an event copies for each sample, unless its program does */
	clockid_t clock;
	int64_t clock_lag; /* behind the boot clock, to which the times of records are converted */
	uint8_t *scratch;
	struct fs_buffer stack; /* for one that came in several pieces */
	const int *program;	/* for each tap's events to run; NULL if there is none */
	bool program_copies;	/* it copies the stack */
};

/*
 * A size with room for a fifth of a second of samples, so that the agent wakes seldom and may be late; and
 * for four of the deepest.
 */
size_t fs_rings_size_for(unsigned hz, uint32_t stack_size, uint32_t deepest);
/*
 * Each ring gets `size` bytes, a power of two, or less where memory is short. Its `fd` polls readable when it
 * is a third full. `clock` is CLOCK_BOOTTIME or, as breakpoints refuse that, CLOCK_MONOTONIC. FS_DENIED,
 * FS_UNSUPPORTED: no perf events here.
 */
FS_MUST_CHECK struct fs_error *fs_rings_open(struct fs_rings *rings, size_t size, uint32_t stack_size,
					     clockid_t clock);
void fs_rings_close(struct fs_rings *rings);

/* Called with each record, and the positions of its set of rings and its ring. The record lasts for the call.
 */
typedef void fs_record_fn(void *context, const struct fs_record *record, size_t set, size_t ring);
/*
 * Hands over the records of `count` sets that were made before now, in time order, and returns that time: no
 * older record can follow.
 */
int64_t fs_rings_drain(struct fs_rings *sets, size_t count, fs_record_fn *handle, void *context);

/* The settings that all events on one ring must share. */
struct perf_event_attr fs_perf_attributes(clockid_t clock);
FS_MUST_CHECK struct fs_error *fs_perf_open(struct perf_event_attr *attributes, int target, int cpu,
					    unsigned long flags, int *ret_fd);
