/* Writing ClickHouse's SQL and its RowBinary, and reading the latter. All columns of numbers have 64 bits. */
#pragma once

#include "common/base/array.h"
#include "common/base/buffer.h"
#include "common/base/reader.h"

typedef FS_ARRAY(uint64_t) fs_ch_numbers;

/* Appends `text` as a string literal. No other text from outside may become part of a statement. */
void fs_ch_quote(struct fs_buffer *sql, const char *text);

void fs_ch_put_number(struct fs_buffer *rows, uint64_t number);
void fs_ch_put_bytes(struct fs_buffer *rows, const void *data, size_t size);
void fs_ch_put_text(struct fs_buffer *rows, const char *text);
void fs_ch_put_array(struct fs_buffer *rows, const uint64_t *items, size_t count);

/* A string or an array inside an answer, which it borrows from. */
struct fs_ch_slice {
	const uint8_t *data;
	size_t count;
};

struct fs_ch_slice fs_ch_get_bytes(struct fs_reader *answer);
struct fs_ch_slice fs_ch_get_array(struct fs_reader *answer);

static inline uint64_t fs_ch_item(struct fs_ch_slice array, size_t index)
{
	uint64_t item;
	memcpy(&item, array.data + index * sizeof item, sizeof item);
	return item;
}

static inline struct fs_reader fs_ch_read(const struct fs_buffer *answer)
{
	return (struct fs_reader){ .data = answer->data, .size = answer->size };
}

/* For what ClickHouse holds or answers, and no version of fleetstack can have written. */
FS_ERROR_MAKER struct fs_error *fs_ch_damaged(const char *what);
FS_MUST_CHECK struct fs_error *fs_ch_check_read(const struct fs_reader *answer);
/* Consumes the error, if any, of decoding a stored message. */
FS_MUST_CHECK struct fs_error *fs_ch_as_damage(struct fs_error *error);
