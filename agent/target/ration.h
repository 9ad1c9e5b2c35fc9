/*
 * Shares out what this process spends on the files of others, by their owners, so that one user's crafted or
 * countless files leave room for everybody else's. Anyone may have the first half of a resource. Of the rest,
 * an owner other than root gets only what keeps it within a quarter of the whole. Not thread-safe.
 */
#pragma once

#include <sys/types.h>

#include "common/base/macros.h"

enum fs_resource {
	FS_OPEN_FILES, /* three quarters of the limit on descriptors */
	FS_SYMBOL_BYTES,
	FS_RESOURCE_COUNT
};

/* Zeroed, it holds nothing. */
struct fs_ration {
	uid_t owner;
	size_t amounts[FS_RESOURCE_COUNT];
};

/* Makes it hold at least `amount`. A refusal is logged, once for each resource. */
bool fs_ration_claim(struct fs_ration *ration, enum fs_resource resource, size_t amount);
void fs_ration_release(struct fs_ration *ration);
