/*
 * One file's call-frame information, which libunwind interprets or, for 32-bit code, libdw. The slow path
 * behind the rule cache.
 */
#pragma once

#include "agent/unwind/rule.h"
#include "common/elf/file.h"

struct fs_cfi;

struct fs_cfi_answer {
	const struct fs_rule *rule;	    /* NULL if the file has none for the address */
	uint64_t function_start;	    /* 0 if unknown */
	const struct fs_rule *derived_rule; /* see derived.h; only where there is no other */
	uint64_t rule_start, rule_end;	    /* all these addresses have the same answer; may be empty */
};

/* Borrows `elf`. */
FS_MUST_CHECK struct fs_error *fs_cfi_new(const struct fs_elf *elf, struct fs_cfi **ret);
/* From now on it derives rules as in derived.h, which it otherwise does only for musl. */
void fs_cfi_derive(struct fs_cfi *cfi);
void fs_cfi_free(struct fs_cfi *cfi); /* accepts NULL */
/* `address` is the file's own. The rule lives in `arena`. Ends in bounded time on any file. One thread only.
 */
FS_MUST_CHECK struct fs_error *fs_cfi_find(struct fs_cfi *cfi, uint64_t address, struct fs_arena *arena,
					   struct fs_cfi_answer *ret);
/* libunwind's rows have a private layout. FS_UNSUPPORTED if the installed version's is not the one we read.
 */
FS_MUST_CHECK struct fs_error *fs_cfi_self_test(void);
