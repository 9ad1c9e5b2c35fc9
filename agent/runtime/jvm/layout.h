/*
 * Where HotSpot keeps things. libjvm.so lists its fields and variables in gHotSpotVMStructs, so no offset of
 * a C++ class is written down here. A key that only some versions have says which.
 */
#pragma once

#include "agent/target/memory.h"
#include "common/elf/file.h"

#define FS_JVM_LIBRARY "libjvm.so"

enum fs_jvm_key {
	/* Variables. */
	VM_VERSION,
	VM_COMMAND,
	VM_HEAPS,
	VM_INTERPRETER,
	VM_CALL_STUB_RETURN,
	VM_THREAD_COUNT,
	VM_NON_DAEMON_COUNT,
	VM_THREADS,
	VM_FAILED_THREAD,
	VM_FLAGS,
	VM_FLAG_COUNT,
	VM_OOP_BASE,
	VM_OOP_SHIFT,
	VM_CLASS_BASE,
	VM_CLASS_SHIFT,
	VM_MIRROR_CLASS,
	/* Fields, and the sizes of types. */
	LIST_LENGTH,
	LIST_ITEMS,
	HEAP_MEMORY,
	HEAP_MAP,
	HEAP_SEGMENT_BITS,
	SPACE_START,
	SPACE_END,
	BLOCK_USED,
	BLOCK_SIZEOF,
	BLOB_NAME,
	BLOB_SIZE,
	BLOB_FRAME_WORDS,
	NMETHOD_METHOD,
	NMETHOD_ID,
	NMETHOD_STUBS,
	NMETHOD_ORIGINAL_PC,
	NMETHOD_RECORDS,
	RECORD_PC,
	RECORD_SCOPE,
	RECORD_SIZEOF,
	QUEUE_START,
	QUEUE_SIZE,
	CODELET_SIZE,
	CODELET_NAME,
	CODELET_BYTECODE,
	METHOD_BODY,
	BODY_POOL,
	BODY_FLAGS,
	BODY_CODE_SIZE,
	BODY_NAME,
	BODY_ID,
	BODY_SIZEOF,
	POOL_CACHE,
	POOL_CLASS,
	POOL_LENGTH,
	POOL_SOURCE_FILE,
	POOL_SIZEOF,
	SYMBOL_LENGTH,
	SYMBOL_TEXT,
	CLASS_NAME,
	CLASS_SUPER,
	CLASS_LAYOUT,
	CLASS_POOL,
	CLASS_METHODS,
	THREADS_LENGTH,
	THREADS_ITEMS,
	THREAD_OS,
	THREAD_STATE,
	THREAD_EXCEPTION,
	THREAD_ANCHOR,
	ANCHOR_SP,
	ANCHOR_PC,
	ANCHOR_FP,
	OS_THREAD_POINTER,
	FLAG_NAME,
	FLAG_ADDRESS,
	FLAG_SIZEOF,
	KEYS_REQUIRED,

	BLOB_CODE_ADDRESS = KEYS_REQUIRED, /* up to 22 */
	NMETHOD_ENTRY_ADDRESS,
	NMETHOD_DEOPT_ADDRESS,
	NMETHOD_DEOPT_HANDLE_ADDRESS,
	NMETHOD_SCOPES_ADDRESS,
	NMETHOD_DEPENDENCIES,
	BLOB_CODE, /* from 23 */
	NMETHOD_ENTRY,
	NMETHOD_DEOPT,
	NMETHOD_DEOPT_HANDLE,
	NMETHOD_SCOPES,
	NMETHOD_IMMUTABLE,
	BLOB_DATA,
	NMETHOD_METADATA, /* up to 24 */
	BLOB_MUTABLE,	  /* from 25 */
	BLOB_RELOCATIONS,
	CLASS_FIELD_TABLE,  /* up to 20 */
	CLASS_FIELD_STREAM, /* from 21 */
	VM_Z_GLOBALS,	    /* with ZGC built in */
	Z_ADDRESS_BAD,	    /* up to 20 */
	Z_POINTER_BAD,	    /* from 21 */
	Z_POINTER_SHIFT,
	VM_X_GLOBALS, /* 21 to 23: the ZGC that has no generations */
	X_ADDRESS_BAD,
	KEYS_ALL,
};

/* The VM's library in one process. */
struct fs_jvm_library {
	const struct fs_memory *memory;
	const struct fs_elf *elf; /* may be NULL; it has the constants that a core file lacks */
	uint64_t bias;
	/* The symbol's address in the process; 0 if there is none. */
	uint64_t (*find_symbol)(const void *context, const char *name);
	const void *context;
};

struct fs_jvm_layout {
	uint64_t at[KEYS_ALL];	 /* an offset, a size or an address */
	uint8_t width[KEYS_ALL]; /* in bytes; 0 if this version lacks the key */
	unsigned version;	 /* such as 17 */
};

enum fs_jvm_knowledge {
	LAYOUT_UNREAD, /* the library has not been initialised, or the memory cannot be read */
	LAYOUT_UNKNOWN,
	LAYOUT_KNOWN,
};

enum fs_jvm_knowledge fs_jvm_layout_read(const struct fs_jvm_library *library, struct fs_jvm_layout *ret);
/* A string that may be one of the library's constants. Sets "" if it cannot be read. */
void fs_jvm_library_text(const struct fs_jvm_library *library, uint64_t address, char *out, size_t size);

/* The -XX options that matter here. */
struct fs_jvm_flags {
	bool compresses_oops, compresses_classes, has_compact_headers;
	bool uses_z, has_z_generations;
	bool records_all_code; /* not only calls and safepoints */
	bool polls_in_all_loops;
	bool exits_when_full;
};

struct fs_jvm_flags fs_jvm_flags_read(const struct fs_jvm_library *library,
				      const struct fs_jvm_layout *layout);

/* A field of the object at `base`, or with a base of 0 a variable. 0 if it is missing or unreadable. */
static inline uint64_t fs_jvm_layout_get(const struct fs_jvm_layout *layout, const struct fs_memory *memory,
					 uint64_t base, enum fs_jvm_key key)
{
	return layout->width[key] ? fs_memory_word(memory, base + layout->at[key], layout->width[key]) : 0;
}
