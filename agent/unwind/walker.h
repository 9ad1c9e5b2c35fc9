/*
 * Registers to frames. One walker serves samples and crashes; it reads only the memory that it is given.
 * Where no rule leads on, it stops and says why: it never follows a frame pointer on trust. One thread only.
 */
#pragma once

#include "agent/unwind/chain.h"
#include "agent/unwind/sites.h"

struct fs_step {
	const struct fs_site *site;
	uint64_t address; /* where the thread is, or will return to */
	uint64_t sp;
	uint32_t depth;	     /* its place among the steps that are not tail calls */
	bool is_interrupted; /* `address` is that of the next instruction, and no return address */
	bool is_tail_call; /* see tail_calls.h: it left by the jump before `address`, and `sp` is its caller's
			    */
};

enum fs_stepped {
	FS_NOT_MINE,
	FS_STEPPED, /* the registers are the caller's */
	FS_STOPPED, /* `end` is set */
};

struct fs_walk;
struct fs_walk_input;

/* One step that is left to a runtime's plug-in. */
struct fs_stepping {
	const struct fs_memory *memory;
	struct fs_registers *registers;
	const struct fs_mapping *mapping; /* of the frame's code; NULL if none is known */
	bool is_interrupted;
	int64_t taken;		      /* as in the walk's input */
	uint64_t walk;		      /* as fs_site_get takes it */
	const struct fs_chain *chain; /* likewise */
	size_t depth;		      /* the number of frames so far: 0 begins a walk */
	/* The plug-in sets it, to one that outlasts the use of the walk. In ELF code it starts as the file's.
	 */
	const struct fs_site *site;
	/* It may set the rest. */
	const struct fs_site *const *inlined; /* into `site`, innermost first; flagged FS_FRAME_INLINED */
	size_t inlined_count;
	bool switches_stack;	    /* so the caller's stack pointer need not be higher */
	bool caller_is_interrupted; /* its address is that of its next instruction */
	enum fs_stack_end end;
};

/*
 * For code that no ELF file describes, such as a JIT compiler's, or for which its file has no rule. And after
 * a forged frame of ELF code has been unwound by its rule: FS_STEPPED then says that the "caller" was
 * interrupted, and that its registers are mended.
 */
typedef enum fs_stepped fs_step_fn(void *context, struct fs_stepping *stepping);

/* After the last step, to weave in frames that are on no stack, or to take some out. */
typedef struct fs_error *fs_finish_fn(void *context, const struct fs_walk_input *input, struct fs_walk *walk);

struct fs_walk_input {
	const struct fs_target *target;
	const struct fs_memory *memory;
	struct fs_registers registers;
	size_t depth_max;
	/* A frame that is at the address of a fault never ran: it was called through a bad pointer. */
	bool has_fault;
	uint64_t fault_address;
	fs_step_fn *step;     /* may be NULL */
	fs_finish_fn *finish; /* may be NULL */
	void *step_context;   /* of both */
	int64_t taken;	      /* when the registers were, on the boot clock */
	const struct fs_chain
		*chain; /* of that same instant; NULL if there is no plan, or it was not followed */
};

/* Zeroed, it is ready for use. Results last until the next walk by anyone. Using it again saves allocations.
 */
struct fs_walk {
	FS_ARRAY(struct fs_step) steps; /* innermost first */
	enum fs_stack_end end;
	bool is_late; /* it lacks frames of a runtime's, which could not be read as they were at that instant
		       */
	uint64_t number;			 /* as fs_site_get takes it */
	bool keeps_registers;			 /* set by the caller */
	FS_ARRAY(struct fs_registers) registers; /* then those of each step, by its depth */

	/* May be set for a crash: which frames its report flags as machinery, inlined ones too. */
	bool (*is_machinery)(const struct fs_frame *frame);

	/* Set by fs_walk_fold. */
	struct fs_folding folding; /* positions are those of `steps` */
	FS_ARRAY(uint64_t) keys;
	FS_ARRAY(const struct fs_frame *) frames;
};

/* As fs_site_get takes it, for a walk that is not made here. */
uint64_t fs_walk_next_number(void);
/* A cut stack is no error: see `end`. There is always at least one step. */
FS_MUST_CHECK struct fs_error *fs_walk(struct fs_walk *walk, const struct fs_walk_input *input);
/* *ret borrows from the walk. With `keep_leaf`, the innermost frame joins no cycle. */
FS_MUST_CHECK struct fs_error *fs_walk_fold(struct fs_walk *walk, bool keep_leaf, struct fs_stack *ret);
void fs_walk_fini(struct fs_walk *walk);
#define fs_cleanup_walk fs_walk_fini
