/* Collecting the checks of a Checkup. */
#pragma once

#include "proto/checkup.pb-c.h"
#include "proto/message.h"

/* Zeroed, with an arena, it is empty. Running out of memory sets `failed`, for one check at the end. */
struct fs_checks {
	struct fs_arena *arena;
	Fs__Check **items;
	size_t count;
	bool failed;
};

/* What follows "; fix: " in the text is the fix. `topic` is static. */
FS_PRINTF(4, 5)
void fs_checks_add(struct fs_checks *checks, const char *topic, Fs__Health health, const char *format, ...);
/* Consumes `error`. Returns whether there was one, and adds nothing if not. */
bool fs_checks_add_error(struct fs_checks *checks, const char *topic, Fs__Health health,
			 struct fs_error *error);
