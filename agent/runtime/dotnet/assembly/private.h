/* What the files of this folder know of an open assembly. */
#pragma once

#include "agent/runtime/dotnet/assembly/assembly.h"
#include "agent/runtime/dotnet/assembly/image.h"
#include "agent/runtime/dotnet/assembly/metadata.h"

struct fs_assembly {
	struct fs_memory bytes;
	struct fs_pe_image image;
	struct fs_metadata metadata;
	char *file_name;
	uint8_t version_id[16];
	struct fs_entry_points *entry_points; /* one allocation; NULL until it is needed */
	unsigned failed_indexings;
};
