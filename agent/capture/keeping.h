/* Lets the runtimes' plug-ins add to a capture what they will need of the process besides its stacks. */
#pragma once

#include "agent/capture/sections.h"

/* `stacks` are those that have been copied. */
FS_MUST_CHECK struct fs_error *fs_keeping_add(struct fs_sections *sections, const struct fs_dying *dying,
					      const struct fs_span *stacks, size_t stack_count);
