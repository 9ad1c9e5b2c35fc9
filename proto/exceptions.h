/* The exceptions of a Crash, as one list. */
#pragma once

#include "common/stack/stack.h"
#include "proto/crash.pb-c.h"

enum {
	FS_INNER_EXCEPTIONS_MAX = 1024, /* far above what an agent sends */
};

/* Borrows from the message. */
struct fs_exception {
	const char *type, *message;
	uint32_t depth;	       /* 0 for the outermost; at most one more than that of the one before */
	struct fs_stack trace; /* empty if the runtime has kept none */
};

/* The outermost first, and each before those that it holds. Empty if the crash has none. */
struct fs_exceptions {
	struct fs_exception *items;
	size_t count;
};

/* `frames` are the crash's, decoded. FS_MALFORMED: a bad trace or depth, or too many exceptions. */
FS_MUST_CHECK struct fs_error *fs_exceptions_decode(struct fs_arena *arena, const Fs__Crash *crash,
						    const struct fs_frame *frames, struct fs_exceptions *ret);
