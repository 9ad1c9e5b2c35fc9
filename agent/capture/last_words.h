/* Lets the runtime plug-ins read a held process. */
#pragma once

#include "agent/capture/writer.h"

/* Fills `held->process.last_words`. `memory` is a descriptor of /proc/TID/mem. */
void fs_last_words_read(struct fs_held_process *held, int memory, const struct fs_proc_mapping *mappings,
			size_t mapping_count);
