/*
 * One .NET assembly: a PE image with its metadata, and perhaps precompiled (ReadyToRun) code. It is read
 * piece by piece through a `struct fs_memory`, whose positions are a file's offsets or a process's addresses.
 * All of it is hostile: a function that meets bad bytes, or runs out of memory, gives false. One thread only.
 */
#pragma once

#include "agent/target/memory.h"
#include "common/base/buffer.h"

struct fs_assembly;

struct fs_assembly_place {
	uint64_t start, end; /* `start` is the position of its "MZ" */
	bool is_loaded;	     /* its sections lie at their RVAs, and not as they do in the file */
};

/*
 * Finds the assembly that holds `position`, looking back no further than `floor`: it may be one of many in a
 * single-file program. Only in a process's memory `may_be_loaded`. The look is quick if it starts at `floor`,
 * or at the copy of its headers that its first section maps; in that case the place starts below `floor`.
 */
bool fs_assembly_locate(const struct fs_memory *bytes, uint64_t position, uint64_t floor, bool may_be_loaded,
			struct fs_assembly_place *ret);
/*
 * Copies `bytes`, whose context must outlast the assembly. Reads only headers. FS_MALFORMED. A composite
 * image, which holds the precompiled code of other assemblies, opens as one without types or methods.
 */
FS_MUST_CHECK struct fs_error *fs_assembly_open(const struct fs_memory *bytes,
						const struct fs_assembly_place *place,
						struct fs_assembly **ret);
/* Likewise, for one that a program has emitted. It is no more than metadata, and has only names. */
FS_MUST_CHECK struct fs_error *fs_assembly_open_emitted(const struct fs_memory *bytes, uint64_t metadata,
							uint32_t size, const char *file_name,
							struct fs_assembly **ret);
void fs_assembly_close(struct fs_assembly *assembly); /* accepts NULL */
FS_DEFINE_CLEANUP(assembly, fs_assembly_close)

/* As its metadata has it, such as "Shop.dll"; clean text. */
const char *fs_assembly_file_name(const struct fs_assembly *assembly);
/* The 16 bytes that tell this build from any other. */
const uint8_t *fs_assembly_version_id(const struct fs_assembly *assembly);
/* False if the position lies in no section. */
bool fs_assembly_rva(const struct fs_assembly *assembly, uint64_t position, uint32_t *ret);
bool fs_assembly_read(const struct fs_assembly *assembly, uint32_t rva, void *out, size_t size);
