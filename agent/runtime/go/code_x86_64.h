/*
 * What the runtime's own instructions tell. Its structures change with each version and no symbol may be
 * left, so offsets are taken from the code that uses them.
 */
#pragma once

#include "agent/runtime/go/pclntab.h"
#include "agent/target/memory.h"
#include "agent/target/registers.h"

/* The same in all versions; fs_go_find_layout checks those that it meets. */
enum {
	FS_GO_G_LOW = 0, /* the bounds of its stack */
	FS_GO_G_HIGH = 8,
	FS_GO_G_PANIC = 32,
	FS_GO_G_M = 48,
	FS_GO_G_SP = 56, /* where it will go on */
	FS_GO_G_PC = 64,
	FS_GO_M_G0 = 0,
};

struct fs_go_layout {
	int32_t g;    /* from the thread pointer */
	int32_t curg; /* in an m, as are the next two */
	int32_t gsignal;
	int32_t vdso_sp; /* 0 if unknown */
};

/* The functions are runtime.systemstack and runtime.nanotime1. */
bool fs_go_find_layout(struct fs_go_binary *binary, const struct fs_go_function *switcher,
		       const struct fs_go_function *clock, struct fs_go_layout *ret);
/* The address of the slice of all goroutines, from runtime.forEachG; 0 if it is not found. */
uint64_t fs_go_find_goroutines(struct fs_go_binary *binary, const struct fs_go_function *lister);

enum fs_go_footing {
	FS_GO_AT_HOME, /* the stack pointer is where the frame's size says */
	FS_GO_SWITCHED,
	FS_GO_SHIFTED, /* on the same stack, as C's alignment demands */
};

/* Where a function that writes to the stack pointer stands at one address. */
struct fs_go_stance {
	uint8_t footing;
	bool has_keeper, has_slot;
	uint8_t keeper;	     /* a register with an earlier stack pointer, */
	int32_t keeper_size; /* and the frame's size at that time */
	int32_t slot;	     /* from the stack pointer, to the one at home */
};

/* For the runtime's assembly only, where the order of instructions is the order of these events. */
bool fs_go_find_stance(struct fs_go_binary *binary, const struct fs_go_function *function, uint64_t address,
		       struct fs_go_stance *ret);

/* The rest add to `registers` what a frame has saved. `top` is the address of its return address. */
void fs_go_restore_for_c(const struct fs_memory *memory, uint64_t top, struct fs_registers *registers);
void fs_go_restore_frame_pointer(const struct fs_memory *memory, uint64_t top,
				 struct fs_registers *registers);

/* What the kernel left for a handler. */
struct fs_go_signal {
	struct fs_registers registers;
	int number, code;
	uint64_t address; /* of a fault */
	pid_t sender;
};

/*
 * From the top of a signal stack to where this machine's kernel saves the stack pointer. It only chooses what
 * is copied, so if it is wrong, a stack is cut.
 */
int32_t fs_go_interrupted_sp_offset(void);
/* `sp` is that of the trampoline to which the handler returns. */
bool fs_go_read_signal(const struct fs_memory *memory, uint64_t sp, struct fs_go_signal *ret);

enum {
	FS_GO_VFORK_RETURN =
		12 /* the register that holds the return address while the child borrows the stack */
};
