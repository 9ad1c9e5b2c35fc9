/* The code that the kernel maps into every process. It has symbols and unwind tables, but no file. */
#pragma once

#include "agent/target/module.h"

/* Lends the agent's own, which is that of every 64-bit process on this kernel. Empty if there is none. */
struct fs_region fs_vdso_own(void);
/* Replaces `out` with the bytes of one process's, which it may have changed. False if they are not to be had.
 */
bool fs_vdso_read(const struct fs_proc_mapping *mapping, const struct fs_file_source *source,
		  struct fs_buffer *out);
/* A file in memory with that content; -1 on failure. */
int fs_vdso_open(const struct fs_region *image);
