/* What the runtime's ELF file tells: libcoreclr.so, or a single-file program. It has no symbol table. */
#pragma once

#include "common/elf/file.h"

#define FS_DOTNET_LIBRARY "libcoreclr.so"
/* It lists the runtime's global variables for a debugger. */
#define FS_DOTNET_GLOBALS "g_dacTable"

enum {
	FS_FAIL_FASTS_MAX = 4,
	FS_VERSION_TEXT_MAX = 96,
};

/* Addresses are the file's own, and 0 if they were not found. */
struct fs_runtime_file {
	unsigned version;			/* the major one */
	char version_text[FS_VERSION_TEXT_MAX]; /* with the commit */
	uint64_t globals;
	uint64_t throw_counter;			/* 32 bits, which each throw adds one to */
	uint64_t fail_fasts[FS_FAIL_FASTS_MAX]; /* the functions behind Environment.FailFast */
};

/* False if it is no .NET runtime. The answer is kept for each file. */
bool fs_runtime_file_read(struct fs_elf *elf, struct fs_runtime_file *ret);
/* Finds the version that a file of .NET has in it. False if those bytes have none. */
bool fs_version_text_find(const void *data, size_t size, char out[static FS_VERSION_TEXT_MAX]);
