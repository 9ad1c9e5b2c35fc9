#include "aggregator/store/cluster/clickhouse/wire.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "RowBinary is little-endian");

void fs_ch_quote(struct fs_buffer *sql, const char *text)
{
	fs_buffer_puts(sql, "'");
	for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
		if (*byte < ' ' || *byte > '~' || *byte == '\'' || *byte == '\\')
			fs_buffer_printf(sql, "\\x%02x", *byte);
		else
			fs_buffer_append(sql, byte, 1);
	}
	fs_buffer_puts(sql, "'");
}

void fs_ch_put_number(struct fs_buffer *rows, uint64_t number)
{
	fs_buffer_append(rows, &number, sizeof number);
}

static void put_items(struct fs_buffer *rows, const void *items, size_t count, size_t size)
{
	fs_buffer_put_varint(rows, count);
	if (count)
		fs_buffer_append(rows, items, count * size);
}

void fs_ch_put_bytes(struct fs_buffer *rows, const void *data, size_t size)
{
	put_items(rows, data, size, 1);
}

void fs_ch_put_text(struct fs_buffer *rows, const char *text)
{
	put_items(rows, text, strlen(text), 1);
}

void fs_ch_put_array(struct fs_buffer *rows, const uint64_t *items, size_t count)
{
	put_items(rows, items, count, sizeof *items);
}

static struct fs_ch_slice get_items(struct fs_reader *answer, size_t size)
{
	uint64_t count = fs_reader_varint(answer);
	answer->failed |= count > fs_reader_left(answer) / size;
	const uint8_t *data = fs_reader_bytes(answer, count * size);
	return data ? (struct fs_ch_slice){ data, count } : (struct fs_ch_slice){ (const uint8_t *)"", 0 };
}

struct fs_ch_slice fs_ch_get_bytes(struct fs_reader *answer)
{
	return get_items(answer, 1);
}

struct fs_ch_slice fs_ch_get_array(struct fs_reader *answer)
{
	return get_items(answer, sizeof(uint64_t));
}

struct fs_error *fs_ch_damaged(const char *what)
{
	return fs_error_remedy(
		fs_error_new(FS_OS, "ClickHouse has given %s", what),
		"check that its tables are fleetstack's own, and that no server has lost data");
}

struct fs_error *fs_ch_check_read(const struct fs_reader *answer)
{
	return answer->failed ? fs_ch_damaged("an answer that does not parse") : NULL;
}

struct fs_error *fs_ch_as_damage(struct fs_error *error)
{
	if (!error || error->code == FS_NOMEM)
		return error;
	fs_error_free(error);
	return fs_ch_damaged("a damaged stack or frame");
}
