/* What HotSpot's generated code does to the stack, told from its instructions. Pure functions. */
#pragma once

#include "agent/target/registers.h"

enum {
	/* What the interpreter and the adapters keep in registers. */
	FS_JVM_POPPED_RETURN = 0, /* while arguments are moved */
	FS_JVM_EXIT_SP = 3,	  /* the caller's stack pointer, as a method is left */
	FS_JVM_NATIVE_EXIT_RETURN = 5,
	FS_JVM_NATIVE_EXIT_SP = 11,
	FS_JVM_SENDER_SP = 13, /* the same, as one is entered */
	FS_JVM_EXIT_RETURN = 13,
	FS_JVM_BYTECODE = 13,

	/* An interpreted frame, in bytes from its frame pointer. */
	FS_JVM_SLOT_RETURN = 8,
	FS_JVM_SLOT_SENDER_SP = -8,
	FS_JVM_SLOT_METHOD = -24,
	FS_JVM_SLOT_POOL_CACHE = -48,
	FS_JVM_SLOT_LOCALS = -56,
	FS_JVM_SLOT_BYTECODE = -64,
	FS_JVM_FIXED_FRAME = 72,

	FS_JVM_PROLOGUE_MAX = 192,
	FS_JVM_AROUND = 96,
};

/* The code on either side of an address, which is that of `bytes[FS_JVM_AROUND]`. */
struct fs_jvm_code {
	uint8_t bytes[2 * FS_JVM_AROUND];
};

/* Offsets from the entry. Each is that of the instruction after the one that does it. */
struct fs_jvm_prologue {
	uint32_t saved; /* the frame pointer is in its slot, just below the return address */
	uint32_t grown; /* the frame has its whole size; 0 if no prologue was found */
};

/* Where a frame keeps what its caller needs. */
struct fs_jvm_shape {
	uint32_t depth;	   /* from the stack pointer to the return address */
	bool has_saved_fp; /* just below that; else it is still in its register */
};

/* `frame_size` counts the return address. */
struct fs_jvm_prologue fs_jvm_find_prologue(const uint8_t code[static FS_JVM_PROLOGUE_MAX],
					    uint32_t frame_size);
/* Of a frame that was interrupted `offset` bytes after its entry, or before it. */
struct fs_jvm_shape fs_jvm_shape_at(const struct fs_jvm_code *code, int64_t offset,
				    struct fs_jvm_prologue prologue, uint32_t frame_size);
/* The bytes beyond its frame that code has pushed, and is about to take off the stack again. */
uint32_t fs_jvm_pending_pops(const struct fs_jvm_code *code, uint32_t frame_size);
/* Whether a stub has asked the VM for a handler, and will jump there in place of returning. */
bool fs_jvm_forwards_exception(const struct fs_jvm_code *code, struct fs_jvm_shape *ret);
bool fs_jvm_follows_call(const struct fs_jvm_code *code);
/* Where the call before `address` led; 0 if its code does not say. */
uint64_t fs_jvm_call_target(const struct fs_jvm_code *code, uint64_t address);

/* The offset, in an entry of the interpreter, at which the frame pointer is the new frame's; 0 if never. */
size_t fs_jvm_find_frame_start(const uint8_t *code, size_t size);

/* Where the caller is, once the interpreter has given up a frame. */
struct fs_jvm_leaving {
	bool is_on_stack; /* its address; else in `return_register` */
	unsigned return_register, sp_register;
};

/* False if the interpreter still has the frame. */
bool fs_jvm_is_leaving(const struct fs_jvm_code *code, struct fs_jvm_leaving *ret);
/* The first address that the function at `start` takes of a variable, after `*offset`; 0 if no more. */
uint64_t fs_jvm_next_variable(const uint8_t *code, size_t size, uint64_t start, size_t *offset);
