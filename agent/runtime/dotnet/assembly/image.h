/* The PE container of an assembly: sections and directories. Private to this folder. */
#pragma once

#include "agent/runtime/dotnet/assembly/cursor.h"

struct fs_extent {
	uint32_t rva, size;
};

enum {
	FS_IMAGE_SECTIONS_MAX = 16
};

struct fs_image_section {
	uint32_t rva, size;
	uint32_t offset; /* from the image's start, in its present layout */
};

struct fs_pe_image {
	const struct fs_memory *memory;
	uint64_t start, size;
	bool is_for_this_system; /* its machine code is for Linux on x86-64 */
	struct fs_extent functions, debug;
	struct fs_extent metadata;    /* empty in a composite image, which holds only the code of others */
	struct fs_extent precompiled; /* the ReadyToRun header, if there is one */
	uint32_t own_name;	      /* the RVA of a composite image's file name */
	unsigned section_count;
	struct fs_image_section sections[FS_IMAGE_SECTIONS_MAX];
};

/* False unless a .NET image lies at `start` in that layout. Borrows `memory`. */
bool fs_pe_parse(const struct fs_memory *memory, uint64_t start, bool is_loaded, struct fs_pe_image *ret);
/* From `rva` to the end of its section; empty if there is none. */
struct fs_slice fs_pe_from(const struct fs_pe_image *image, uint32_t rva);

static inline struct fs_slice fs_pe_slice(const struct fs_pe_image *image, struct fs_extent extent)
{
	return fs_slice_part(fs_pe_from(image, extent.rva), 0, extent.size);
}

static inline bool fs_pe_read(const struct fs_pe_image *image, uint32_t rva, void *out, size_t size)
{
	return fs_slice_read(fs_pe_from(image, rva), 0, out, size);
}
