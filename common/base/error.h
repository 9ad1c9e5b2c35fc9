/*
 * Errors are returned objects. A function that can fail returns `struct fs_error *`: NULL is success,
 * anything else is the caller's to free. Constructors never return NULL.
 */
#pragma once

#include "common/base/cleanup.h"

enum fs_code {
	FS_NOMEM = 1,
	FS_OS,
	FS_GONE,	    /* no such process, file or record */
	FS_DENIED,	    /* known caller, not allowed */
	FS_MALFORMED,	    /* bad data; trying again will not help */
	FS_LIMIT,	    /* over a stated bound */
	FS_USAGE,	    /* the user asked wrongly */
	FS_UNAVAILABLE,	    /* away or busy; try again later */
	FS_TIMEOUT,	    /* the deadline passed; the work may or may not have happened */
	FS_UNAUTHENTICATED, /* unknown caller */
	FS_UNSUPPORTED,	    /* a newer format, or something that this system lacks */
};

struct fs_error {
	enum fs_code code;	/* callers branch on this, never on the text */
	char *message;		/* what we were doing, and to what */
	const char *remedy;	/* static text: what the operator can do; may be NULL */
	struct fs_error *cause; /* owned; NULL at the root */
};

/* Stands in when memory runs out. Never changed or freed. */
extern struct fs_error fs_error_nomem;

#define FS_ERROR_MAKER FS_MUST_CHECK __attribute__((returns_nonnull))

FS_ERROR_MAKER FS_PRINTF(2, 3) struct fs_error *fs_error_new(enum fs_code code, const char *format, ...);
/* Appends the text of `number`, an errno value, and picks the code from it. */
FS_ERROR_MAKER FS_PRINTF(2, 3) struct fs_error *fs_error_os(int number, const char *format, ...);
/* Consumes `cause` and keeps its code. */
FS_ERROR_MAKER FS_PRINTF(2, 3) struct fs_error *fs_error_wrap(struct fs_error *cause, const char *format,
							      ...);
void fs_error_free(struct fs_error *error); /* accepts NULL */
FS_DEFINE_CLEANUP(error, fs_error_free)

/* Sets the remedy, which hides any that a cause has, and returns `error`. */
FS_ERROR_MAKER static inline struct fs_error *fs_error_remedy(struct fs_error *error, const char *remedy)
{
	if (error != &fs_error_nomem)
		error->remedy = remedy;
	return error;
}

/* For a failure that needs no report: frees `error` and tells whether there was one. */
static inline bool fs_failed(struct fs_error *error)
{
	if (!error)
		return false;
	fs_error_free(error);
	return true;
}

enum {
	FS_ERROR_TEXT_MAX = 1024
};

/* Writes "outer: inner; fix: remedy", cut to fit, and returns `text`. Allocates nothing. */
const char *fs_error_format(const struct fs_error *error, char text[static FS_ERROR_TEXT_MAX]);

/* Returns the call's error, if any, from the calling function. */
#define FS_TRY(call)                                                                                         \
	do {                                                                                                 \
		struct fs_error *fs_tried = (call);                                                          \
		if (fs_tried)                                                                                \
			return fs_tried;                                                                     \
	} while (0)

/* Returns out-of-memory from the calling function unless the allocation succeeded. */
#define FS_NEED(allocated)                                                                                   \
	do {                                                                                                 \
		if (!(allocated))                                                                            \
			return &fs_error_nomem;                                                              \
	} while (0)
