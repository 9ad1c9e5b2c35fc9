/* A table of the function at each address, drawn from a file's symbols. See range_table.h. */
#pragma once

#include "common/base/arena.h"
#include "common/elf/file.h"

/* The strings need not be UTF-8. */
struct fs_function {
	const char *name;    /* demangled; "" if no symbol covers the address */
	const char *variant; /* the compiler's suffix, or "" */
	uint64_t start;
	bool is_rust; /* its file has Rust's standard library linked in */
};

/* Appends the table to `fd`, and counts the functions. */
FS_MUST_CHECK struct fs_error *fs_functions_write(const struct fs_elf *elf, int fd, uint64_t *ret_count);
/* In the table at `offset` in `fd`. `function_start` is as for fs_symbols_find. */
FS_MUST_CHECK struct fs_error *fs_functions_find(int fd, uint64_t offset, uint64_t address,
						 uint64_t function_start, struct fs_arena *arena,
						 struct fs_function *ret);
