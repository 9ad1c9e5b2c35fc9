/* What a file must be to give names to the frames of a stripped build. */
#pragma once

#include "common/elf/file.h"

/* Whether it is one to which dwz has moved what the DWARF of several others shares. */
bool fs_symbol_file_is_shared(const struct fs_elf *elf);
/* As fs_elf_open. FS_MALFORMED, with a remedy: it is no ELF file, or has no build ID or no symbols. */
FS_MUST_CHECK struct fs_error *fs_symbol_file_open(int fd, struct fs_elf **ret);
/* The build ID of the shared file that its DWARF needs, and the size of that ID; 0 if it needs none. */
size_t fs_symbol_file_needs(const struct fs_elf *elf, uint8_t id[static FS_ELF_BUILD_ID_MAX]);
