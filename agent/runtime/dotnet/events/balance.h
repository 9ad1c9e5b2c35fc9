/*
 * How many throws of a process went unheard: what its runtime has counted, less what was heard. Two things
 * blur that. Events arrive late, so a reading is only settled once those before it are in. And .NET 10 counts
 * `throw;` without sending an event, so a difference is only believed as far as a gap can explain it.
 */
#pragma once

#include "agent/runtime/dotnet/events/protocol.h"

/* Zeroed, it starts at the first reading. With `has_base` set, it starts with the process. */
struct fs_balance {
	bool has_base;
	uint32_t counter;
	uint64_t thrown;
	int64_t read; /* when `thrown` was; 0 if never */

	uint64_t pending; /* an earlier value of `thrown`, yet to be settled */
	int64_t pending_read;
	int64_t complete;
	bool is_deaf;

	uint64_t heard, dropped;
	uint64_t missed,
		silent;	   /* of the settled throws that were not heard: those in gaps, and the others */
	uint64_t doubtful; /* the most that may yet turn out to have been missed */
	uint64_t told;
};

/* `now` is a time after the counter was read. */
void fs_balance_read(struct fs_balance *balance, uint32_t counter, int64_t now);
/* Read the counter just before, if that is possible. */
void fs_balance_report(struct fs_balance *balance, const struct fs_events_report *report);
/* The unheard throws that no earlier call has given. */
uint64_t fs_balance_take(struct fs_balance *balance);
/* After the last report: whether the last reading came too early to tell what a gap has cost. */
bool fs_balance_is_short(const struct fs_balance *balance);
