/*
 * A tripwire in one thread. It is a breakpoint that stays for the thread's life, so it needs no reader: it
 * keeps only the sample of its last pass, for when the brake is off or does not take hold.
 */
#pragma once

#include "agent/runtime/exits.h"
#include "agent/sample/record.h"

/* Zeroed, it is not set. */
struct fs_wire {
	bool is_set;
	int fd, brake;
	const struct perf_event_mmap_page *control; /* NULL if it keeps no sample */
	uint64_t passes;			    /* as last counted */
};

enum fs_wire_memory {
	FS_WIRE_FORGETS,
	FS_WIRE_REMEMBERS_IF_CHEAP, /* while all wires together lock little memory */
	FS_WIRE_REMEMBERS,
};

/* An exec removes it. `taken` is as for fs_brake_choose. False if the kernel refuses. */
bool fs_wire_set(struct fs_wire *wire, pid_t tid, const struct fs_tripwire *place, enum fs_wire_memory memory,
		 uint64_t taken);
void fs_wire_clear(struct fs_wire *wire);
/* Whether the thread has passed since the last call. */
bool fs_wire_was_tripped(struct fs_wire *wire);
/* For a thread that is stopped. The sample has registers, and lasts until the next call on any wire. */
bool fs_wire_last_sample(const struct fs_wire *wire, struct fs_record *ret);
