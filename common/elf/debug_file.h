/* Finds the separate file that holds a stripped program's symbols and DWARF. Never uses the network. */
#pragma once

#include "common/elf/file.h"

#define FS_SYSTEM_DEBUG_DIR "/usr/lib/debug"

/*
 * Looks under `root` (see fs_open_regular) in the build-ID tree of `debug_dir`, and then, by .gnu_debuglink,
 * beside `path`, in .debug/ there, and at that place under `debug_dir`; only the last unless `path`
 * `is_there`, under that root. A file counts only if its build ID
 * matches or, where there is none, its checksum. The caller owns the result; NULL if there is none.
 */
struct fs_elf *fs_debug_file_find(const struct fs_elf *elf, int root, const char *path, bool is_there,
				  const char *debug_dir);
/*
 * The file to which dwz moved what `debug` shares with others. It is looked for only within `debug_dir`, by
 * its build ID and in .dwz/, wherever `debug` says that it is, and counts only if that build ID matches.
 */
struct fs_elf *fs_debug_file_find_shared(const struct fs_elf *debug, int root, const char *debug_dir);
