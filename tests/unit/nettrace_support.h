/* A stream of .NET's events, made up as the runtime writes it. */
#pragma once

#include <uchar.h>

#include "agent/runtime/dotnet/events/nettrace.h"
#include "common/base/text.h"

#define PUT(buffer, type, value) fs_buffer_append(buffer, &(type){ value }, sizeof(type))

enum {
	THROW_ID = 1,
	OTHER_ID = 2,
	/* Addresses. */
	DISPATCH = 0x1000,
	RETHROW = 0x2000,
	CHARGE = 0x3000,
};

static inline struct fs_wide_text wide(const char16_t *text)
{
	size_t length = 0;
	while (text[length])
		length++;
	return (struct fs_wide_text){ (const uint8_t *)text, 2 * length };
}

static inline void put_wide(struct fs_buffer *out, const char16_t *text)
{
	fs_buffer_append(out, text, wide(text).size + 2);
}

/* Empties `body`. */
static inline void put_object(struct fs_buffer *out, const char *name, struct fs_buffer *body)
{
	bool is_trace = fs_equal(name, "Trace");
	fs_buffer_puts(out, "\5\5\1");
	PUT(out, uint32_t, is_trace ? 4 : 2);
	PUT(out, uint32_t, is_trace ? 4 : 2);
	PUT(out, uint32_t, (uint32_t)strlen(name));
	fs_buffer_printf(out, "%s\6", name);
	if (!is_trace)
		PUT(out, uint32_t, (uint32_t)body->size);
	while (!is_trace && out->size % 4)
		PUT(out, uint8_t, 0);
	fs_buffer_append(out, body->data, body->size);
	fs_buffer_puts(out, "\6");
	fs_buffer_fini(body);
}

/* Empties `payload`. `sequence` is the step from the block's last record. */
static inline void put_record(struct fs_buffer *block, uint32_t metadata, uint32_t sequence, uint32_t stack,
			      struct fs_buffer *payload)
{
	if (!block->size)
		fs_buffer_append(block, (uint8_t[20]){ 20, 0, 1 }, 20);
	PUT(block, uint8_t, 0x9f);
	const uint64_t fields[] = { metadata, sequence - 1, 77, 0, 77, stack, 123456789 };
	for (size_t i = 0; i < FS_COUNT(fields); i++)
		fs_buffer_put_varint(block, fields[i]);
	fs_buffer_append(block, (uint8_t[16]){ 0 }, 16);
	fs_buffer_put_varint(block, payload->size);
	fs_buffer_append(block, payload->data, payload->size);
	fs_buffer_fini(payload);
}

static inline void put_metadata(struct fs_buffer *block, uint32_t id, const char16_t *provider)
{
	struct fs_buffer payload = { 0 };
	PUT(&payload, uint32_t, id);
	put_wide(&payload, provider);
	PUT(&payload, uint32_t, 80);
	put_record(block, 0, 1, 0, &payload);
}

static inline void put_throw(struct fs_buffer *block, uint32_t metadata, uint32_t sequence, uint32_t stack,
			     uint16_t flags)
{
	struct fs_buffer payload = { 0 };
	put_wide(&payload, u"Shop.Declined");
	put_wide(&payload, sequence == 1 ? u"first" : u"other");
	fs_buffer_append(&payload, (uint8_t[12]){ 0 }, 12);
	PUT(&payload, uint32_t, flags);
	put_record(block, metadata, sequence, stack, &payload);
}

/* Four throws, of which one is a rethrow and one has a stack that has lapsed; and 2 + 3 dropped events. */
static inline void make_stream(struct fs_buffer *out)
{
	struct fs_buffer body = { 0 };
	fs_buffer_append(out, "Nettrace\x14\0\0\0!FastSerialization.1", 32);
	fs_buffer_append(&body, (uint8_t[48]){ [32] = 8 }, 48);
	put_object(out, "Trace", &body);
	put_metadata(&body, THROW_ID, FS_RUNTIME_PROVIDER);
	put_metadata(&body, OTHER_ID, FS_RUNTIME_PROVIDER u"Rundown");
	put_object(out, "MetadataBlock", &body);
	fs_buffer_append(&body, (uint32_t[]){ 1, 2, 0, 16, DISPATCH, 0, CHARGE, 0 }, 32);
	put_object(out, "StackBlock", &body);
	put_throw(&body, THROW_ID, 1, 2, 0);
	put_throw(&body, OTHER_ID, 1, 1, 0);
	put_throw(&body, THROW_ID, 3, 2, 0);
	put_throw(&body, THROW_ID, 1, 2, 4);
	put_object(out, "EventBlock", &body);
	fs_buffer_append(&body, (uint32_t[]){ 0, 0, 1, 77, 0, 9 }, 24);
	put_object(out, "SPBlock", &body);
	put_throw(&body, THROW_ID, 10, 2, 0);
	put_object(out, "EventBlock", &body);
	fs_buffer_puts(out, "\1");
}
