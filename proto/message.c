#include "proto/message.h"

#include <zstd.h>
#include <zstd_errors.h>

#include "common/base/text.h"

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

struct fs_error *fs_message_compress(const ProtobufCMessage *message, struct fs_buffer *out)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_pack(message, &packed));
	if (packed.size > FS_MESSAGE_MAX)
		return too_large(message->descriptor, packed.size);
	size_t start = out->size, bound = ZSTD_compressBound(packed.size);
	uint8_t *room = fs_buffer_extend(out, bound);
	FS_NEED(room);
	size_t size = ZSTD_compress(room, bound, packed.data, packed.size, ZSTD_CLEVEL_DEFAULT);
	fs_buffer_truncate(out, start + (ZSTD_isError(size) ? 0 : size));
	return ZSTD_isError(size) ? &fs_error_nomem : NULL; /* with room for the bound, nothing else fails */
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

struct fs_error *fs_message_decompress(struct fs_arena *arena, const ProtobufCMessageDescriptor *type,
				       const void *data, size_t size, void *ret)
{
	/* The stated size is only a claim: it sizes the buffer, and decoding fails when that is full. */
	unsigned long long stated = ZSTD_getFrameContentSize(data, size);
	if (stated >= ZSTD_CONTENTSIZE_ERROR || ZSTD_findFrameCompressedSize(data, size) != size)
		return fs_error_new(FS_MALFORMED, "the %s is not one zstd frame that states its size",
				    type->short_name);
	if (stated > FS_MESSAGE_MAX)
		return too_large(type, stated);
	FS_AUTO(free) uint8_t *packed = malloc(stated + 1);
	FS_NEED(packed);
	size_t result = ZSTD_decompress(packed, stated, data, size);
	FS_NEED(ZSTD_getErrorCode(result) != ZSTD_error_memory_allocation);
	if (ZSTD_isError(result))
		return fs_error_new(FS_MALFORMED, "decompress the %s: %s", type->short_name,
				    ZSTD_getErrorName(result));
	return fs_message_unpack(arena, type, packed, result, ret);
}

struct fs_error *fs_message_dup(struct fs_arena *arena, const ProtobufCMessage *message, void *ret)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_pack(message, &packed));
	return fs_message_unpack(arena, message->descriptor, packed.data, packed.size, ret);
}
