#include "common/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/meter.h"

uint8_t *fs_buffer_extend(struct fs_buffer *buffer, size_t count)
{
	buffer->failed |= count > SIZE_MAX / 4 - buffer->size;
	if (buffer->failed)
		return NULL;
	size_t needed = buffer->size + count + 1;
	if (!buffer->data || needed > buffer->capacity) {
		size_t capacity = FS_MAX(needed, FS_MAX(buffer->capacity * 2, 128));
		uint8_t *data = fs_meter_realloc(buffer->data, capacity);
		if (!data) {
			buffer->failed = true;
			return NULL;
		}
		buffer->data = data;
		buffer->capacity = capacity;
	}
	buffer->size += count;
	buffer->data[buffer->size] = '\0';
	return buffer->data + buffer->size - count;
}

void fs_buffer_append(struct fs_buffer *buffer, const void *data, size_t size)
{
	uint8_t *room = fs_buffer_extend(buffer, size);
	if (room && size)
		memcpy(room, data, size);
}

void fs_buffer_puts(struct fs_buffer *buffer, const char *text)
{
	fs_buffer_append(buffer, text, strlen(text));
}

void fs_buffer_printf(struct fs_buffer *buffer, const char *format, ...)
{
	char *text = NULL;
	va_list args;
	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0) {
		buffer->failed = true;
		return;
	}
	fs_buffer_append(buffer, text, (size_t)length);
	free(text);
}

void fs_buffer_put_varint(struct fs_buffer *buffer, uint64_t value)
{
	uint8_t bytes[10];
	size_t count = 0;
	for (; value >= 0x80; value >>= 7)
		bytes[count++] = (uint8_t)(value | 0x80);
	bytes[count++] = (uint8_t)value;
	fs_buffer_append(buffer, bytes, count);
}

void fs_buffer_truncate(struct fs_buffer *buffer, size_t size)
{
	if (size < buffer->size) {
		buffer->size = size;
		buffer->data[size] = '\0';
	}
}

void fs_buffer_fini(struct fs_buffer *buffer)
{
	fs_meter_free(buffer->data);
	*buffer = (struct fs_buffer){ 0 };
}
