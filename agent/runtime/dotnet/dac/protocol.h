/*
 * Between an inspector and the helper that runs the DAC, the library through which debuggers read a .NET
 * runtime. The DAC comes from the target's file system, so all that the helper says is hostile. It has no
 * access to the process, and asks for each block of memory. Both ends run the same executable file.
 */
#pragma once

#include <sys/user.h>

#include "common/base/macros.h"

#define FS_DAC_HELPER_NAME "fleetstack-dac"
#define FS_DAC_PAGE (4 * FS_KIB)
#define FS_DAC_BLOCK (4 * FS_DAC_PAGE)
#define FS_DAC_PIECE_MAX (32 * FS_KIB)

/* Each gives an array of the record that it names. */
enum fs_dac_verb {
	FS_DAC_LOAD, /* of the runtime at `address`; the file is FS_HELPER_SHARED. On failure: why, as text */
	FS_DAC_BEGIN,	     /* forgets all memory, as the process has run: one struct fs_dac_globals */
	FS_DAC_SEGMENTS,     /* struct fs_dac_segment */
	FS_DAC_THREADS,	     /* struct fs_dac_thread */
	FS_DAC_FIND_STATICS, /* notes the static fields for the next verb; nothing */
	FS_DAC_ROOTS,	     /* struct fs_dac_root: all but those of stacks */
	FS_DAC_STACK_ROOTS,  /* of the thread: struct fs_dac_root */
	FS_DAC_VARIABLES,    /* of `count` of its frames, from the one at `address` if that is set:
				fs_dac_variable */
	FS_DAC_TYPE_NAME,    /* of the method table at `address`: UTF-16 */
	FS_DAC_FIELDS,	     /* likewise its instances': struct fs_dac_field */
	FS_DAC_LOADER,	     /* likewise, the object that keeps it from being unloaded: one address */
	FS_DAC_TIER,	     /* of the code at `address`: one enum fs_dac_tier */
	FS_DAC_VERB_COUNT
};

struct fs_dac_request {
	uint32_t verb;
	uint32_t tid; /* in the process's own namespace */
	uint64_t address, count;
	uint64_t stack_start, stack_end;
	struct user_regs_struct registers;
};

/* From the helper. Up to FS_DAC_PIECE_MAX bytes of the answer follow it in the same packet. */
struct fs_dac_heading {
	enum {
		FS_DAC_WANTS_BLOCK,
		FS_DAC_MORE,
		FS_DAC_DONE,
		FS_DAC_FAILED, /* the answer may have some records */
	} kind;
	uint64_t address;
};

struct fs_dac_block {
	uint64_t readable; /* bit N for page N */
	uint8_t bytes[FS_DAC_BLOCK];
};

struct fs_dac_globals {
	uint64_t free_type, string_type, exception_type;
	uint32_t is_server, heap_count;
	uint32_t is_walkable; /* no collection is under way */
};

enum fs_dac_area {
	FS_DAC_GENERATION_0,
	FS_DAC_GENERATION_1,
	FS_DAC_GENERATION_2,
	FS_DAC_LARGE,
	FS_DAC_PINNED,
	FS_DAC_FROZEN,
	FS_DAC_HOLE, /* within one of the others: a thread's room for its next objects */
};

struct fs_dac_segment {
	uint64_t start, end, area;
};

struct fs_dac_thread {
	uint64_t address;
	uint32_t tid;
	uint32_t runs_managed_code;
};

enum fs_dac_root_kind {
	FS_DAC_STATIC, /* `source` is its type, and `detail` the field's token */
	FS_DAC_THREAD_STATIC,
	FS_DAC_STACK,  /* `source` is the frame's code, or 0; `detail` is a register in DWARF's numbering */
	FS_DAC_HANDLE, /* `detail` is its kind */
	FS_DAC_FINALIZER,
	FS_DAC_IMMORTAL,  /* an object of the frozen heap; the helper gives none */
	FS_DAC_DEPENDENT, /* no root: `source` keeps `object` alive */
	FS_DAC_UNREAD,	  /* no root: those of the kind `detail` could not all be read */
	FS_DAC_ROOT_KINDS
};

enum {
	FS_DAC_NO_REGISTER = 0xff
};

struct fs_dac_root {
	uint64_t object, slot, source, sp;
	uint32_t kind, detail, tid;
	int32_t offset; /* of the slot from the register */
};

struct fs_dac_field {
	uint64_t offset;      /* from the first field */
	uint64_t owner, type; /* method tables; the second may be 0 */
	uint32_t token;
	uint32_t element; /* ECMA-335's number for the kind of its type */
};

enum fs_dac_tier {
	FS_DAC_DEBUGGABLE, /* it will never be optimised */
	FS_DAC_NOT_YET_OPTIMISED,
	FS_DAC_OPTIMISED,
};

enum fs_dac_kind {
	FS_DAC_OPAQUE,
	FS_DAC_PRIMITIVE,
	FS_DAC_REFERENCE,
	FS_DAC_STRUCT, /* its fields follow, one deeper */
};

enum {
	FS_DAC_NAME_MAX = 64,
	FS_DAC_TYPE_MAX = 320,
};

struct fs_dac_variable {
	uint64_t ip, sp;
	uint64_t slot; /* 0 if it is in a register, or nowhere */
	uint64_t value;
	uint32_t index; /* among the arguments or the locals */
	uint8_t depth, kind, is_argument, has_value;
	uint16_t name[FS_DAC_NAME_MAX]; /* empty for a local; neither need end in a NUL */
	uint16_t type[FS_DAC_TYPE_MAX];
};
