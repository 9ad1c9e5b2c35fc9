/* The kernel's functions, by address. They are kept in files, and a look-up is one small read. */
#pragma once

#include <stdio.h>

#include "common/base/error.h"

enum {
	FS_KERNEL_NAME_MAX = 512
};

struct fs_kallsyms;

struct fs_kernel_symbol {
	uint64_t start;
	uint32_t name_at;
	uint64_t end; /* all below it is surely the same function; may be `start` */
};

/*
 * Reads `text`, which is as /proc/kallsyms. `scratch_dir` is as for fs_scratch_open.
 * FS_DENIED: the addresses are hidden.
 */
FS_MUST_CHECK struct fs_error *fs_kallsyms_load(FILE *text, const char *scratch_dir,
						struct fs_kallsyms **ret);
void fs_kallsyms_free(struct fs_kallsyms *symbols); /* accepts NULL */
FS_DEFINE_CLEANUP(kallsyms, fs_kallsyms_free)

/* False if no function surely holds `address`. BPF programs come and go, so none is ever found. */
bool fs_kallsyms_find(const struct fs_kallsyms *symbols, uint64_t address, struct fs_kernel_symbol *ret);
/* Gives "function" or "function [module]"; "" if it cannot be read. */
void fs_kallsyms_name(const struct fs_kallsyms *symbols, const struct fs_kernel_symbol *symbol,
		      char out[static FS_KERNEL_NAME_MAX]);
