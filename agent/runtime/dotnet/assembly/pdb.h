/* Source lines from a portable PDB. */
#pragma once

#include "agent/runtime/dotnet/assembly/assembly.h"

struct fs_pdb;

/* Takes `fd`. NULL unless it is a portable PDB of this very build of the assembly. */
struct fs_pdb *fs_pdb_open(struct fs_assembly *assembly, int fd);
/* NULL unless the assembly carries its own. */
struct fs_pdb *fs_pdb_open_embedded(struct fs_assembly *assembly);
void fs_pdb_close(struct fs_pdb *pdb); /* accepts NULL */

/* Appends the source file's path. False if the place has no line. */
bool fs_pdb_find_line(struct fs_pdb *pdb, uint32_t method_row, uint32_t il_offset, struct fs_buffer *file,
		      uint32_t *ret_line);
