/* Which entry of .eh_frame (an FDE) may describe an address. Zeroed, an index is empty. */
#pragma once

#include "common/elf/file.h"

/* As in .eh_frame_hdr: both relative to the index's base. */
struct fs_fde_entry {
	int32_t start, fde;
};

struct fs_fde_index {
	uint64_t base;
	FS_ARRAY(struct fs_fde_entry) entries; /* by start */
};

/* From .eh_frame_hdr or, as static programs have none, from .eh_frame itself. Empty if neither serves. */
FS_MUST_CHECK struct fs_error *fs_fde_index_load(struct fs_fde_index *index, const struct fs_elf *elf);
/* The last entry that starts at or before `address`, or NULL. Only the FDE itself tells where it ends. */
const struct fs_fde_entry *fs_fde_index_find(const struct fs_fde_index *index, uint64_t address);

/* The file address that a field of an entry stands for. */
static inline uint64_t fs_fde_index_address(const struct fs_fde_index *index, int32_t relative)
{
	return index->base + (uint64_t)(int64_t)relative;
}

void fs_fde_index_fini(struct fs_fde_index *index);
