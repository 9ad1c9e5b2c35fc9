/* Lets the runtime plug-ins read a held process. */
#pragma once

#include "agent/capture/writer.h"

/* Borrows all three. `memory` is a descriptor of /proc/TID/mem. */
struct fs_dying fs_dying_of(const struct fs_held_process *held, const int *memory,
			    const fs_proc_mappings *mappings);
/* Fills `held->process.last_words`. */
void fs_last_words_read(struct fs_held_process *held, const struct fs_dying *dying);
