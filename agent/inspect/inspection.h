/* One inspection, in the inspector process: what it was asked, and its line to whoever asked. */
#pragma once

#include "agent/target/module.h"
#include "proto/inspect.pb-c.h"

struct fs_inspection {
	const Fs__InspectRequest *request; /* it has a target, unless it is a checkup of the host */
	struct fs_arena *arena;		   /* lasts to the end */
	struct fs_modules *modules;
	int socket;		   /* polls readable once the inspection is cancelled */
	const char *closing_words; /* for the InspectEnd of one that did not fail; may be NULL */
};

FS_MUST_CHECK struct fs_error *fs_inspection_emit(const struct fs_inspection *inspection,
						  const Fs__InspectEvent *event);
/* `note` may be NULL. */
FS_MUST_CHECK struct fs_error *fs_inspection_progress(const struct fs_inspection *inspection, uint32_t done,
						      uint32_t total, const char *note);
/* Waits until `deadline`, which may have passed. False once the inspection is cancelled. */
bool fs_inspection_wait(const struct fs_inspection *inspection, int64_t deadline);

/* `fleetstack-agent inspect`; proto/stream.h has its contract. */
FS_MUST_CHECK struct fs_error *fs_inspector_serve(int socket);
