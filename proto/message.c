#include "proto/message.h"

#include <zstd.h>
#include <zstd_errors.h>

#include "common/base/text.h"
#include "proto/packed.h"

void *fs_message_new(struct fs_arena *arena, const ProtobufCMessageDescriptor *type)
{
	void *message = fs_arena_alloc(arena, 1, type->sizeof_message);
	if (message)
		protobuf_c_message_init(type, message);
	return message;
}

struct fs_error *fs_message_pack(const ProtobufCMessage *message, struct fs_buffer *out)
{
	uint8_t *room = fs_buffer_extend(out, protobuf_c_message_get_packed_size(message));
	FS_NEED(room);
	protobuf_c_message_pack(message, room);
	return NULL;
}

static struct fs_error *too_large(const ProtobufCMessageDescriptor *type, unsigned long long size)
{
	return fs_error_new(FS_LIMIT, "a %s of %llu bytes is over the limit of %zu", type->short_name, size,
			    FS_MESSAGE_MAX);
}

struct fs_error *fs_packed_compress(const ProtobufCMessageDescriptor *type, const struct fs_buffer *packed,
				    ProtobufCBinaryData prefix, struct fs_buffer *out)
{
	if (packed->size > FS_MESSAGE_MAX)
		return too_large(type, packed->size);
	size_t start = out->size, bound = ZSTD_compressBound(packed->size);
	uint8_t *room = fs_buffer_extend(out, bound);
	FS_NEED(room);
	ZSTD_CCtx *context = ZSTD_createCCtx();
	bool is_ready = context && !ZSTD_isError(ZSTD_CCtx_refPrefix(context, prefix.data, prefix.len));
	size_t size = is_ready ? ZSTD_compress2(context, room, bound, packed->data, packed->size) : 0;
	ZSTD_freeCCtx(context);
	size = ZSTD_isError(size) ? 0 : size;
	fs_buffer_truncate(out, start + size);
	return size ? NULL : &fs_error_nomem; /* with room for the bound, nothing else fails */
}

struct fs_error *fs_message_compress(const ProtobufCMessage *message, struct fs_buffer *out)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	return fs_message_pack(message, &packed)
		       ?: fs_packed_compress(message->descriptor, &packed, fs_bytes(NULL, 0), out);
}

/* Counts every byte ever allocated: merging a field that is sent many times is quadratic. */
struct budget {
	struct fs_arena *arena;
	size_t left;
	bool exceeded, out_of_memory;
};

static void *budget_alloc(void *context, size_t size)
{
	struct budget *budget = context;
	budget->exceeded |= size > budget->left;
	if (budget->exceeded)
		return NULL;
	budget->left -= size;
	void *memory = fs_arena_alloc(budget->arena, 1, size);
	budget->out_of_memory |= !memory;
	return memory;
}

static void budget_free(void *context FS_UNUSED, void *memory FS_UNUSED)
{
}

/* The first field with a bad string, or NULL. The schema bounds the recursion. */
// NOLINTNEXTLINE(misc-no-recursion)
static const char *find_bad_string(const ProtobufCMessage *message)
{
	const ProtobufCMessageDescriptor *type = message->descriptor;
	for (unsigned position = 0; position < type->n_fields; position++) {
		const ProtobufCFieldDescriptor *field = &type->fields[position];
		if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE)
			continue;
		const void *const *values = (const void *)((const char *)message + field->offset);
		size_t count = *values != NULL;
		if (field->label == PROTOBUF_C_LABEL_REPEATED) {
			memcpy(&count, (const char *)message + field->quantifier_offset, sizeof count);
			values = *values;
		}
		for (size_t i = 0; values && i < count; i++) {
			const char *bad = NULL;
			if (field->type == PROTOBUF_C_TYPE_MESSAGE)
				bad = find_bad_string(values[i]);
			else if (!fs_text_is_clean(values[i], FS_STRING_MAX))
				bad = field->name;
			if (bad)
				return bad;
		}
	}
	return NULL;
}

struct fs_error *fs_message_unpack(struct fs_arena *arena, const ProtobufCMessageDescriptor *type,
				   const void *data, size_t size, void *ret)
{
	struct budget budget = { .arena = arena,
				 .left = FS_MIN(FS_DECODE_FACTOR * size + 64 * FS_KIB, FS_DECODE_MAX) };
	ProtobufCAllocator allocator = { budget_alloc, budget_free, &budget };
	void *message = protobuf_c_message_unpack(type, &allocator, size, data);
	FS_NEED(!budget.out_of_memory);
	if (budget.exceeded)
		return fs_error_new(FS_LIMIT, "a %s of %zu bytes takes too much memory to decode",
				    type->short_name, size);
	if (!message)
		return fs_error_new(FS_MALFORMED, "the bytes are not a %s", type->short_name);
	const char *field = find_bad_string(message);
	if (field)
		return fs_error_new(FS_MALFORMED, "in a %s, '%s' is not UTF-8 of at most %zu bytes",
				    type->short_name, field, FS_STRING_MAX);
	memcpy(ret, &message, sizeof message);
	return NULL;
}

uint64_t fs_frame_stated_size(ProtobufCBinaryData frame)
{
	return ZSTD_getFrameContentSize(frame.data, frame.len);
}

struct fs_error *fs_packed_decompress(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData frame,
				      ProtobufCBinaryData prefix, struct fs_buffer *out)
{
	/* The stated size is only a claim: it sizes the buffer, and decoding fails when that is full. */
	uint64_t stated = fs_frame_stated_size(frame);
	if (stated >= ZSTD_CONTENTSIZE_ERROR ||
	    ZSTD_findFrameCompressedSize(frame.data, frame.len) != frame.len)
		return fs_error_new(FS_MALFORMED, "the %s is not one zstd frame that states its size",
				    type->short_name);
	if (stated > FS_MESSAGE_MAX)
		return too_large(type, stated);
	uint8_t *packed = fs_buffer_extend(out, stated);
	FS_NEED(packed);
	ZSTD_DCtx *context = ZSTD_createDCtx();
	FS_NEED(context);
	size_t result = ZSTD_DCtx_refPrefix(context, prefix.data, prefix.len);
	if (!ZSTD_isError(result))
		result = ZSTD_decompressDCtx(context, packed, stated, frame.data, frame.len);
	ZSTD_freeDCtx(context);
	FS_NEED(ZSTD_getErrorCode(result) != ZSTD_error_memory_allocation);
	if (ZSTD_isError(result))
		return fs_error_new(FS_MALFORMED, "decompress the %s: %s", type->short_name,
				    ZSTD_getErrorName(result));
	return NULL;
}

struct fs_error *fs_message_decompress(struct fs_arena *arena, const ProtobufCMessageDescriptor *type,
				       const void *data, size_t size, void *ret)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	return fs_packed_decompress(type, fs_bytes(data, size), fs_bytes(NULL, 0), &packed)
		       ?: fs_message_unpack(arena, type, packed.data, packed.size, ret);
}

struct fs_error *fs_message_dup(struct fs_arena *arena, const ProtobufCMessage *message, void *ret)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_pack(message, &packed));
	return fs_message_unpack(arena, message->descriptor, packed.data, packed.size, ret);
}
