/*
 * A breakpoint in one thread. It is a perf event, so it ends with its descriptor, and thus with the tracer.
 * Each pass leaves a sample. It can also brake the thread; see brake.h.
 */
#pragma once

#include <signal.h>

#include "agent/runtime/runtime.h"
#include "agent/sample/record.h"

/* Zeroed, it is not set. */
struct fs_breakpoint {
	int fd; /* polls readable after a pass; remembered after the close, for a signal that is on its way */
	int brake; /* a signal, or 0 */
	struct perf_event_mmap_page *control;
	size_t ring_size;
	uint64_t samples; /* dropped so far */
};

static inline bool fs_breakpoint_is_set(const struct fs_breakpoint *breakpoint)
{
	return breakpoint->control;
}

/* For other breakpoints too: the event, which starts disabled and without a brake. -1 sets errno. */
struct perf_event_attr fs_breakpoint_attributes(uint64_t address, bool is_variable, uint32_t stack_size);
int fs_breakpoint_open(struct perf_event_attr *attributes, pid_t tid);

/* An exec removes it. `taken` is as for fs_breakpoint_choose_brake. 0 or an errno. */
int fs_breakpoint_set(struct fs_breakpoint *breakpoint, pid_t tid, const struct fs_throw_hook *hook,
		      uint64_t taken);
/* Returns how many passes had no sample, or none that was dropped. */
uint64_t fs_breakpoint_clear(struct fs_breakpoint *breakpoint);
/* Brakes with a signal that is not in `taken`, where bit N-1 is signal N; or not at all, if none is left. */
void fs_breakpoint_choose_brake(struct fs_breakpoint *breakpoint, uint64_t taken);

/* Whether the signal is its brake. */
bool fs_breakpoint_sent(const struct fs_breakpoint *breakpoint, const siginfo_t *info);
/* Makes no system call. */
bool fs_breakpoint_has_sample(const struct fs_breakpoint *breakpoint);
/* The oldest sample, which has registers and lasts until the next call on any breakpoint. */
bool fs_breakpoint_peek(struct fs_breakpoint *breakpoint, struct fs_record *ret);
/* Whether anything follows the sample that was peeked at. */
bool fs_breakpoint_has_later_sample(const struct fs_breakpoint *breakpoint);
/* Moves past the sample that was peeked at. */
void fs_breakpoint_drop(struct fs_breakpoint *breakpoint);
