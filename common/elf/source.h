/* What DWARF says of an address: the functions that were inlined there, and their lines. Not thread-safe. */
#pragma once

#include "common/elf/file.h"
#include "common/elf/variables.h"

enum {
	FS_INLINING_MAX = 128, /* an address that lies deeper is not described */
	FS_EXITS_MAX = 16,
};

/* The strings are the file's own bytes, which need not be text. */
struct fs_source_place {
	const char *function; /* "" for the outermost, which has a symbol */
	const char *file;     /* "" if unknown */
	uint32_t line;	      /* 0 if unknown */
};

/* Innermost first. All but the last were inlined. Empty if nothing is known. */
struct fs_source_chain {
	const struct fs_source_place *places;
	size_t count;
};

/* A tail call: a jump to another function. */
struct fs_source_exit {
	uint64_t address; /* just behind the jump; or, if `is_start`, at it */
	bool is_start, is_direct;
};

/* Zeroed if nothing is known. */
struct fs_source_function {
	uint64_t id;	  /* the same for every part of its code */
	bool is_complete; /* it has no tail calls but these */
	size_t exit_count;
	struct fs_source_exit exits[FS_EXITS_MAX];
};

/* Zeroed, it suits a crash. */
struct fs_source_needs {
	bool is_patient; /* someone waits for this very answer: a burst may use 10 seconds */
	bool variables;	 /* where they are is read too */
};

struct fs_source;

/*
 * `shared` is the file that dwz moved common parts to, or NULL. Both are borrowed, and must not be cut short:
 * see dwarf_file.h. Where the DWARF is missing or of no use, the source knows nothing.
 */
FS_MUST_CHECK struct fs_error *fs_source_open(const struct fs_elf *elf, const struct fs_elf *shared,
					      struct fs_source_needs needs, struct fs_source **ret);
void fs_source_close(struct fs_source *source); /* accepts NULL */
FS_DEFINE_CLEANUP(source, fs_source_close)

/*
 * `address` is the file's own. The chain lasts as long as the source, and asking again is cheap. Once a burst
 * of questions has used half a second of CPU, new ones get empty chains, so ask the important ones first.
 */
FS_MUST_CHECK struct fs_error *fs_source_find(struct fs_source *source, uint64_t address,
					      struct fs_source_chain *ret);
/* The function around `address`. It draws on the same half second. */
FS_MUST_CHECK struct fs_error *fs_source_function(struct fs_source *source, uint64_t address,
						  struct fs_source_function *ret);
/* The variables at `address`, likewise. The source must have been opened with the need for them. */
FS_MUST_CHECK struct fs_error *fs_source_scope(struct fs_source *source, uint64_t address,
					       struct fs_scope *ret);
/* Whether a question went unanswered because its time or memory had been used up. */
bool fs_source_gave_up(const struct fs_source *source);
