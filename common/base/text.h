/* Text from outside: made valid, bounded and inert. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buffer.h"

static inline bool fs_equal(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool fs_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool fs_ends_with(const char *text, const char *suffix);
/* What follows the last slash. */
const char *fs_path_name(const char *path);
/* Whether `text` matches a glob of the NULL-terminated list. */
bool fs_matches_any(const char *const *globs, const char *text);
/* Cuts white space from both ends, in place. */
char *fs_text_trim(char *text);
/* Moves past the next line of `*rest`, which it ends with a NUL and returns. NULL at the end. */
char *fs_text_next_line(char **rest);

/* Whether `text` is UTF-8 of at most `max` bytes. */
bool fs_text_is_clean(const char *text, size_t max);
/*
 * A copy for which fs_text_is_clean holds; NULL when memory runs out. Bad bytes become U+FFFD. Longer text
 * ends in an ellipsis and a hash of the whole, so different texts stay different. `max` is at least 32.
 */
char *fs_text_clean(struct fs_arena *arena, const char *text, size_t max);
/* Appends `text` with bad bytes, controls and direction overrides spelled out, fit for a terminal or a log.
 */
void fs_text_escape(struct fs_buffer *out, const char *text);
/* Terminal columns that escaped text takes. */
size_t fs_text_width(const char *text);
/* How many bytes of escaped text fit into `width` columns. */
size_t fs_text_fit(const char *text, size_t width);
/* Writes 2 * size digits and a NUL, and returns `out`. */
char *fs_text_hex(char *out, const void *data, size_t size);
/* The edit distance, ignoring case and with a swap as one edit, if `typed` could be a slip for `known`; else
 * SIZE_MAX. */
size_t fs_text_slip(const char *typed, const char *known);
/* Finds what was meant among the names that it is offered. Zeroed, with `typed` set, it is ready for use. */
struct fs_nearest {
	const char *typed;
	const char *name; /* NULL while none is near */
	size_t distance;
};
/* A name is near if `typed` is a slip for it, or a part of it. Keeps the pointer. */
void fs_nearest_offer(struct fs_nearest *nearest, const char *name);
/* Decimal digits and nothing else. */
bool fs_parse_uint(const char *text, uint64_t *ret);
/* "4096", "64K", "256MB", "1 GiB": all powers of 1024. */
FS_MUST_CHECK struct fs_error *fs_parse_size(const char *text, uint64_t *ret);
