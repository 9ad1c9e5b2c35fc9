/* The file that holds node and V8: the executable, or a shared libnode. */
#pragma once

#include "agent/runtime/node/heap.h"
#include "common/elf/file.h"

#define FS_NODE_LIBRARY "libnode.so"
#define FS_V8_MAJOR_SYMBOL "_ZN2v88internal7Version6major_E"
#define FS_V8_MINOR_SYMBOL "_ZN2v88internal7Version6minor_E"

/* Addresses are the file's own, and 0 where it has no such symbol. */
struct fs_node_file {
	const struct fs_v8_layout *layout; /* NULL for an unknown version of V8 */
	uint64_t builtins, builtins_size;
	uint64_t memory_handler; /* which aborts when the heap is full */
	uint64_t fatal_report;	 /* called with the exception and its message, once it is sure to end the
				    process */
};

/* Whether a file of that name and size is worth reading. */
bool fs_node_file_is_likely(const char *name, bool is_program, uint64_t size);
/* False if it is not node's. The last few answers are remembered. One thread only. */
bool fs_node_file_read(const struct fs_elf *elf, struct fs_node_file *ret);
