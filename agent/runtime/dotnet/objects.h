/* Objects of the managed heap, and the way from a thread to its exception. Each gives 0 or false for bad
 * memory. */
#pragma once

#include <sys/types.h>

#include "agent/runtime/dotnet/layout.h"
#include "common/base/buffer.h"

/* The address of its MethodTable. */
uint64_t fs_object_type(const struct fs_memory *memory, uint64_t object);
/* The size of one element of an array or a string; 0 for another object. */
unsigned fs_object_element_size(const struct fs_memory *memory, uint64_t object);
bool fs_object_is_string(const struct fs_memory *memory, uint64_t object);
enum {
	FS_STRING_CHARACTERS_MAX = 1024
};

/* Appends it as UTF-8 without a NUL. */
void fs_put_utf16(struct fs_buffer *out, const uint16_t *units, size_t count);
/* Likewise the start of a string. */
bool fs_object_put_string(const struct fs_memory *memory, uint64_t object, struct fs_buffer *out);
/* Where the fields of classes that derive from System.Exception begin; 0 if the object is no exception. */
uint32_t fs_exception_own_size(const struct fs_memory *memory, uint64_t object);

/* Of the runtime's table of global variables, the entry that leads to the thread, if that has an exception.
 */
uint64_t fs_threads_find_entry(const struct fs_memory *memory, const struct fs_dotnet_layout *layout,
			       uint64_t globals, pid_t inner_tid);
/* The exception that the thread is throwing or handling. */
uint64_t fs_threads_exception(const struct fs_memory *memory, const struct fs_dotnet_layout *layout,
			      uint64_t entry, pid_t inner_tid);
