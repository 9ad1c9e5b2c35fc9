/* A frame is a name, not an address, so that stacks from different hosts and builds meet. */
#pragma once

#include "common/base/arena.h"
#include "common/base/hash.h"

enum {
	FS_FUNCTION_MAX = 1024, /* bytes; longer names are shortened with a mark */
	FS_MODULE_MAX = 255,
	FS_BUILD_ID_MAX = 64,
};

/* The `runtime` of frames inside the kernel. */
#define FS_RUNTIME_KERNEL "kernel"

/* In a comparison, the function that stands for all of a module's code without a name. */
#define FS_UNNAMED_CODE "[unnamed code]"

/* Stored and sent: never renumber. */
enum fs_frame_flag {
	FS_FRAME_MACHINERY = 1, /* the runtime's plumbing, which no signature blames */
	FS_FRAME_SIGNAL = 2,	/* the trampoline between a signal handler and the code that it interrupted */
	FS_FRAME_INLINED = 4,	/* its code lies inside the next frame's, whose place it shares */
	FS_FRAME_TAIL_CALL = 8, /* it ended in a jump and is not on the stack, but DWARF proves that it ran */
};

/* Borrows what it points to. No string is NULL. */
struct fs_frame {
	struct fs_hash hash;  /* set by fs_frame_seal */
	const char *function; /* "" if the code has no name */
	const char *module;
	const char *runtime;
	const char *file; /* "" if unknown */
	uint32_t line;
	uint32_t flags;

	/* Only for code without a name, so that symbols can name it later. Addresses are the file's own. */
	const uint8_t *build_id;
	size_t build_id_size;
	uint64_t address;
	uint64_t function_start; /* equals `address` where the function's bounds are unknown */
};

static inline bool fs_frame_is_named(const struct fs_frame *frame)
{
	return frame->function[0];
}

bool fs_frame_is_kernel(const struct fs_frame *frame);
/* Whether it is code in an ELF file that has no symbol for it. */
bool fs_frame_is_stripped(const struct fs_frame *frame);
/* Computes the content hash from every other field. Stores depend on it: docs/formats.md defines it. */
FS_MUST_CHECK struct fs_error *fs_frame_seal(struct fs_frame *frame);
/* A deep copy; NULL when memory runs out. */
struct fs_frame *fs_frame_dup(struct fs_arena *arena, const struct fs_frame *frame);
/* Appends what people see as the function: its name, or "module+0xSTART". */
void fs_frame_put_label(struct fs_buffer *out, const struct fs_frame *frame);
