/*
 * A crash to its fingerprint: the kind of death and the first few functions that may be blamed or, for an
 * overflow, its cycle; and a failed assertion or an exception's type. It holds no run-time address, line,
 * value or host. Pure functions.
 */
#pragma once

#include "aggregator/signature/rules.h"
#include "common/base/options.h"
#include "proto/exceptions.h"

struct fs_crash_facts {
	const char *kind, *signal, *program;
	const char *application;		  /* as in crash.proto; may be NULL */
	bool sent_from_outside, in_fault_handler; /* as in crash.proto */
	struct fs_stack stack;			  /* the offending thread's; empty if that is unknown */
	const struct fs_skip_rules *rules;	  /* may be NULL */
	const char *message;			  /* as in crash.proto; may be NULL */
	const char *exception;			  /* the type that nothing caught; may be NULL */
	bool lacks_middle;			  /* the stack was too long to be sent whole */
	struct fs_exceptions exceptions;	  /* that of `exception` and its inner ones; may be empty */
};

struct fs_fingerprint {
	struct fs_hash hash;
	/*
	 * The other hashes that the same crash has in a plainer report, the fullest first. That is one
	 * without frames from DWARF, message or exception, as an older agent sends it, or a host that lacks
	 * the debug information; or one of .NET from which the JIT has optimised methods away.
	 */
	struct fs_hash *plain_hashes;
	size_t plain_count;
	struct fs_hash *place_hash; /* `hash` with the line, as it is a plain form of others; may be NULL */
	struct fs_stack stack;	    /* what was judged: the thread's, or an exception's trace */
	size_t guilty;		    /* the position in it of the first frame that is blamed; 0 if none is */
	const struct fs_frame
		*stripped; /* the first that enters the hash and lacks its symbol; may be NULL */
	const char *title;
	struct fs_strings explanation; /* sentences: what was used, and what was skipped by which rule */
};

/* The strings live in `arena`, and are clean text. */
FS_MUST_CHECK struct fs_error *fs_fingerprint(struct fs_arena *arena, const struct fs_crash_facts *facts,
					      struct fs_fingerprint *ret);
/* Appends a plainer form, unless the fingerprint has that hash already. */
FS_MUST_CHECK struct fs_error *fs_fingerprint_add_plain(struct fs_fingerprint *fingerprint,
							struct fs_arena *arena, const struct fs_hash *hash);

/* For an exception event: its type and the first function that may be blamed. The title names both. */
FS_MUST_CHECK struct fs_error *fs_throw_fingerprint(struct fs_arena *arena, const struct fs_skip_rules *rules,
						    const char *type, const struct fs_stack *stack,
						    struct fs_fingerprint *ret);
