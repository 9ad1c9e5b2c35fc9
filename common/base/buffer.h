/*
 * Growable bytes or text. A zeroed buffer is empty. Running out of memory sets `failed` and turns later
 * appends into no-ops, so a writer checks once, at the end.
 */
#pragma once

#include "common/base/error.h"

struct fs_buffer {
	uint8_t *data; /* followed by a NUL byte; NULL until the first append */
	size_t size, capacity;
	bool failed;
};

/* Grows `size` by `count` and returns the new, uninitialised bytes; NULL on failure. */
uint8_t *fs_buffer_extend(struct fs_buffer *buffer, size_t count);
void fs_buffer_append(struct fs_buffer *buffer, const void *data, size_t size);
void fs_buffer_puts(struct fs_buffer *buffer, const char *text);
FS_PRINTF(2, 3) void fs_buffer_printf(struct fs_buffer *buffer, const char *format, ...);
/* Unsigned LEB128. */
void fs_buffer_put_varint(struct fs_buffer *buffer, uint64_t value);
void fs_buffer_truncate(struct fs_buffer *buffer, size_t size);
void fs_buffer_fini(struct fs_buffer *buffer);
#define fs_cleanup_buffer fs_buffer_fini

/* Never NULL. */
static inline const char *fs_buffer_text(const struct fs_buffer *buffer)
{
	return buffer->data ? (const char *)buffer->data : "";
}

FS_MUST_CHECK static inline struct fs_error *fs_buffer_check(const struct fs_buffer *buffer)
{
	return buffer->failed ? &fs_error_nomem : NULL;
}
