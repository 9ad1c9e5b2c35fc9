/* Source lines and the names of locals, from a portable PDB. One that is open does not need its assembly. */
#pragma once

#include "agent/runtime/dotnet/assembly/assembly.h"

struct fs_pdb;

/* Takes `fd`. NULL unless it is a portable PDB of this very build of the assembly. */
struct fs_pdb *fs_pdb_open(struct fs_assembly *assembly, int fd);
/* NULL unless the assembly carries its own. It is held inflated, up to 32 MiB, until it is closed. */
struct fs_pdb *fs_pdb_open_embedded(struct fs_assembly *assembly);
void fs_pdb_close(struct fs_pdb *pdb); /* accepts NULL */

/*
 * Appends the source file's path, as clean text. Code that the compiler added takes the line before it, or
 * else the method's first. False if the method has no lines.
 */
bool fs_pdb_find_line(struct fs_pdb *pdb, uint32_t method_row, uint32_t il_offset, struct fs_buffer *file,
		      uint32_t *ret_line);

#define FS_ANY_IL_OFFSET UINT32_MAX

/* Appends, as clean text, the name of the local in that slot, if one is in scope at `il_offset`. */
bool fs_pdb_put_local(struct fs_pdb *pdb, uint32_t method_row, uint32_t il_offset, uint32_t slot,
		      struct fs_buffer *out);
