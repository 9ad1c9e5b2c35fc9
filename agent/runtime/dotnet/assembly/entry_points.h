/* Which method starts at which part of an image's ReadyToRun code. Private to this folder. */
#pragma once

#include "agent/runtime/dotnet/assembly/private.h"

/* What is known of a part: 0 if no method starts there, a method's row, or one of these. */
#define FS_ENTRY_INSTANCE UINT32_C(0x80000000) /* plus the offset of a signature in `instances` */
#define FS_ENTRY_SHARED UINT32_MAX	       /* by several methods */

struct fs_entry_points {
	unsigned version; /* of the format; 0 if we do not know it, and then all else is empty */
	struct fs_slice methods, instances, handlers, debug_info, manifest, cold_parts;
	uint32_t count;
	uint32_t entries[]; /* one for each part */
};

/* Lends the index, which the first call makes. NULL if it cannot be had. */
const struct fs_entry_points *fs_entry_points_get(struct fs_assembly *assembly);
