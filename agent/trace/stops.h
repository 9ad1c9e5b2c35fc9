/* What the tracer does when a tracee stops: passes everything on, and copies the process first if it will
 * die. */
#pragma once

#include "agent/capture/writer.h"
#include "agent/trace/catches.h"
#include "agent/trace/dumpers.h"
#include "agent/trace/exits.h"
#include "agent/trace/oom.h"
#include "common/base/map.h"

/* Zeroed, with the callbacks set and the witness and the catches started, it is ready for use. */
struct fs_stops {
	/* How many bytes of stack the next capture may take. */
	size_t (*budget)(void *context);
	/* Called after the process is let go. `files` is NULL if it could not be copied. */
	void (*report)(void *context, pid_t pid, const struct fs_descriptors *files);
	void *context;

	struct fs_map reported;	   /* PID to start time, of those whose death has been copied */
	struct fs_map last_faults; /* by thread ID */
	struct fs_oom_witness oom;
	struct fs_dumpers dumpers;
	struct fs_catches catches;
	struct fs_exits exits;
};

FS_MUST_CHECK struct fs_error *fs_stops_init_catches(struct fs_stops *stops);
/* Deals with one tracee that has stopped or exited. False if none has. */
bool fs_stops_handle_one(struct fs_stops *stops);
void fs_stops_fini(struct fs_stops *stops);
#define fs_cleanup_stops fs_stops_fini
