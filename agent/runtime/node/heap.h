/*
 * Objects in V8's heap, of a process that is held or dead: the collector moves them. A value is a tagged
 * word. Each is checked by its type before it is read, and 0, which is the number zero, stands for none.
 */
#pragma once

#include "agent/target/memory.h"
#include "common/base/buffer.h"

/* What changes from one version of V8 to the next. Offsets count from an object's start. */
struct fs_v8_layout {
	unsigned major, minor;
	uint64_t regexp_marker; /* in a regular expression's frame, where a function's has its context */
	struct {
		uint16_t symbol, number, oddball, stack_data, script, array, map, scope_info, shared_info,
			first_object, first_function;
	} types;
	struct {
		uint8_t function_shared, shared_name, shared_script;
		uint8_t script_source, script_name, script_line_offset, script_line_ends, script_functions;
		uint8_t message_script, message_position, dictionary_entries;
	} offsets;
};

/* NULL if that version is unknown. */
const struct fs_v8_layout *fs_v8_layout_of(unsigned major, unsigned minor);

struct fs_v8_heap {
	const struct fs_memory *memory;
	const struct fs_v8_layout *layout;
};

enum {
	FS_V8_WORD = 8,
	FS_V8_NO_TYPE = UINT16_MAX,
};

static inline bool fs_v8_is_object(uint64_t value)
{
	return (value & 7) == 1;
}

/* The integer of a value that is no object. */
static inline int32_t fs_v8_integer(uint64_t value)
{
	return (int32_t)(value >> 32);
}

uint64_t fs_v8_field(const struct fs_v8_heap *heap, uint64_t object, uint64_t offset);
unsigned fs_v8_type(const struct fs_v8_heap *heap, uint64_t value);
bool fs_v8_is_string(const struct fs_v8_heap *heap, uint64_t value);
/* Of any array of words. A weak reference is made strong. */
uint32_t fs_v8_length(const struct fs_v8_heap *heap, uint64_t array);
uint64_t fs_v8_item(const struct fs_v8_heap *heap, uint64_t array, uint32_t index);
/* Appends a string's first `count` characters as UTF-8. False if it is no string, or some are unreadable. */
bool fs_v8_put_string(const struct fs_v8_heap *heap, uint64_t string, size_t count, struct fs_buffer *out);

uint64_t fs_v8_prototype(const struct fs_v8_heap *heap, uint64_t object);
/* The value of an object's own property. With a NULL `name`, an error's formatted stack. */
uint64_t fs_v8_property(const struct fs_v8_heap *heap, uint64_t object, const char *name);
