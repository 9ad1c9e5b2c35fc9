/*
 * A crash to its fingerprint: the kind of death and the first few functions that may be blamed or, for an
 * overflow, its cycle. It holds no run-time address, line or host. Pure functions.
 */
#pragma once

#include "common/base/options.h"
#include "common/stack/stack.h"

/* Stored with each fingerprint, so that a later version knows which to compute again. */
#define FS_RULES_VERSION 1

struct fs_crash_facts {
	const char *kind, *signal, *program;
	bool sent_from_outside, in_fault_handler; /* as in crash.proto */
	struct fs_stack stack;			  /* the offending thread's; empty if that is unknown */
};

struct fs_fingerprint {
	struct fs_hash hash;
	const char *title;
	struct fs_strings explanation; /* sentences: what was used, and what was skipped by which rule */
};

/* The strings live in `arena`, and are clean text. */
FS_MUST_CHECK struct fs_error *fs_fingerprint(struct fs_arena *arena, const struct fs_crash_facts *facts,
					      struct fs_fingerprint *ret);
