/* The kernel's functions, by address. Only addresses stay in memory; a name is read when asked for. */
#pragma once

#include <stdio.h>

#include "common/base/error.h"

enum {
	FS_KERNEL_NAME_MAX = 512
};

struct fs_kallsyms;

struct fs_kernel_symbol {
	uint64_t start;
	bool is_in_module;
	uint32_t name_at;
};

/*
 * Reads `text`, which is as /proc/kallsyms. Takes the empty file `scratch`, even on failure, for the names.
 * FS_DENIED: the addresses are hidden.
 */
FS_MUST_CHECK struct fs_error *fs_kallsyms_load(FILE *text, int scratch, struct fs_kallsyms **ret);
void fs_kallsyms_free(struct fs_kallsyms *symbols); /* accepts NULL */
FS_DEFINE_CLEANUP(kallsyms, fs_kallsyms_free)

/* False if no function surely holds `address`. BPF programs come and go, so none is ever found. */
bool fs_kallsyms_find(const struct fs_kallsyms *symbols, uint64_t address, struct fs_kernel_symbol *ret);
/* Gives "function" or "function [module]"; "" if it cannot be read. */
void fs_kallsyms_name(const struct fs_kallsyms *symbols, const struct fs_kernel_symbol *symbol,
		      char out[static FS_KERNEL_NAME_MAX]);
