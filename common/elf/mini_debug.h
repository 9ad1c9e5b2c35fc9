/* MiniDebugInfo: a small ELF file of symbols, packed by xz into .gnu_debugdata, as Fedora and RHEL ship. */
#pragma once

#include "common/elf/file.h"

/* The caller owns the result. NULL if `elf` has none, or it is damaged or too large. */
struct fs_elf *fs_mini_debug_open(const struct fs_elf *elf);
