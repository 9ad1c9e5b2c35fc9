/*
 * The plug-in interface. All knowledge of one runtime lives in its folder, behind one table of functions;
 * runtimes.c lists the tables, and no other code names a runtime.
 */
#pragma once

#include "agent/runtime/exits.h"
#include "agent/runtime/heap_reader.h"
#include "agent/runtime/listener.h"
#include "agent/target/space.h"
#include "agent/unwind/walker.h"

/* Kinds of death that signatures know. With a signal, one for an overflow reports no exception. */
#define FS_UNHANDLED_EXCEPTION "unhandled-exception"
#define FS_STACK_OVERFLOW "stack-overflow" /* blamed on the cycle, in the exception's trace if it has one */
#define FS_PANIC "panic"
#define FS_FATAL_ERROR "fatal-error"	 /* the runtime gave up, and its message says why */
#define FS_OUT_OF_MEMORY "out-of-memory" /* the runtime's heap is full, so the stack is not to blame */

/* What a process is running. An empty string is unknown. */
struct fs_application {
	char name[256];
	char release[256];
	bool is_hosted; /* the executable is the runtime's, so its build says nothing of the application */
};

/* What a dying process's runtime says of its death. An empty string is unknown; any bytes may be in them. */
struct fs_last_words {
	char message[1024];
	char exception_type[1024],
		exception_message[1024]; /* of the one that the offending thread is handling */
};

/* A process that is held as it dies. Whoever reads it keeps it waiting. */
struct fs_dying {
	int signal; /* 0 if `exit` says why */
	struct fs_exit_mark exit;
	struct fs_registers registers; /* the offending thread's */
	size_t word_size;
	uint64_t thread_pointer; /* the offending thread's */
	const char *executable;
	struct fs_memory memory;
	const struct fs_proc_mapping *mappings; /* all of them, in order */
	size_t mapping_count;
	/* The address in the process of a symbol of the file whose code is at `mapping`; 0 if it has none. */
	uint64_t (*find_symbol)(const struct fs_dying *dying, const struct fs_proc_mapping *mapping,
				const char *name);
	/* A descriptor for that file, or -1. */
	int (*open_file)(const struct fs_dying *dying, const struct fs_proc_mapping *mapping);
	const void *context;
};

struct fs_span {
	uint64_t start, end;
};

/* A capture that is being written. It keeps whatever is read or opened through `space`, which gives no
 * descriptors. */
struct fs_keeping {
	const struct fs_space *space;
	const struct fs_span *stacks; /* those that it has, the offending thread's first */
	const uint64_t *addresses;    /* of each thread's next instruction */
	size_t stack_count, address_count;
	const uint64_t *thread_pointers; /* one for each of `addresses` */
	pid_t inner_tid;		 /* the offending thread's, in its own PID namespace */
};

/* An exception of a runtime that records where it has been. Any bytes may be in the strings. */
struct fs_exception {
	const char *type, *message;
	unsigned depth;		     /* 0 for the outermost */
	const struct fs_step *trace; /* from the throw outwards; without stack pointers */
	size_t trace_count;
	bool is_trace_cut;
};

/* A signal of which the runtime's handler has made an exit, or another signal. */
struct fs_handled_signal {
	int number; /* 0 if there is none */
	bool has_fault_address;
	uint64_t fault_address;
	bool was_sent; /* by kill(), and then */
	pid_t sender;  /* as the process numbers it; 0 if unknown */
};

enum fs_guilt {
	FS_GUILT_UNSAID,
	FS_BYSTANDER, /* the thread only ended the process: each other one is classified in search of */
	FS_CULPRIT,   /* this, which then counts as the offender */
};

/* What a plug-in finds out about a death from a capture. It lasts as long as the plug-in's state. */
struct fs_findings {
	const struct fs_exception *exceptions; /* the offending thread's, and then its inner ones */
	size_t exception_count;
	const char *message; /* may be NULL */
	struct fs_handled_signal handled;
	enum fs_guilt guilt;
};

/* How a process died. */
struct fs_death {
	int signal; /* 0 if `exit` says why */
	struct fs_exit_mark exit;
	bool has_fault_address;
	uint64_t fault_address;
	const struct fs_registers *registers; /* the offending thread's; NULL if unknown */
	const struct fs_walk *walk;	      /* likewise */
	const struct fs_last_words *last_words;
	const struct fs_proc_mapping *mappings; /* all of them, in order */
	size_t mapping_count;
	pid_t inner_tid;
	struct fs_findings *findings; /* for the plug-in to fill; may be NULL */
};

struct fs_throw_hook {
	uint64_t address; /* of the function through which exceptions pass; 0 if none is mapped yet */
	bool is_variable; /* it is no function, but 4 bytes that each throw writes to */
	bool has_others;  /* some code has a copy of its own */
};

/* A thread that has reached the hook. */
struct fs_throwing {
	const struct fs_registers *registers;
	const struct fs_memory *stack;
	pid_t held_inner_tid; /* only if the hook is a variable, and the thread is still held there */
};

/* How exceptions are seen, to be counted or caught: by a breakpoint that takes a sample. */
struct fs_throw_ops {
	struct fs_throw_hook (*find_hook)(const void *state, const struct fs_target *target);
	/* A number that stands for the type within this process; 0 if it cannot be told. */
	uint64_t (*thrown_type)(void *state, const struct fs_throwing *throwing);
	/* Appends that type's name, or nothing. `live` is the process's memory, if it is still there. */
	void (*name_type)(void *state, const struct fs_target *target, const struct fs_memory *live,
			  uint64_t type, struct fs_buffer *out);
	/* While the thread is held at the hook: sets the exception's message, if it can be read. May be NULL.
	 */
	void (*read_message)(const struct fs_registers *registers, const struct fs_memory *live,
			     struct fs_last_words *words);
};

/* Only `name` and `detect` are required. */
struct fs_runtime_ops {
	const char *name;
	/*
	 * Whether the target runs this runtime. Asked again whenever its mappings have changed, with the
	 * state that the last call left, or NULL. After a "no" the state is released. The state may borrow
	 * the target and the space.
	 */
	struct fs_error *(*detect)(const struct fs_target *target, const struct fs_space *space, void **state,
				   bool *ret_found);
	void (*release)(void *state);
	/* Unwinds and names a frame of code that the runtime generated. Its context is the state. */
	fs_step_fn *step;
	/* Its context is the state. */
	fs_finish_fn *finish;
	/* Asked after `detect`; false if there is none. The first plug-in that has a plan gets its chains. */
	bool (*plan_chain)(const void *state, struct fs_chain_plan *ret);
	/* Only names such a frame. NULL if the code is not its own. The site lasts until the next walk. */
	const struct fs_site *(*name_code)(void *state, uint64_t return_address, int64_t taken);
	/* Flags the frames of the runtime's own native code as machinery. For a crash. */
	void (*mark_machinery)(void *state, struct fs_walk *walk);
	/* Likewise by a frame's name, for a runtime whose code is inlined into the program's. */
	bool (*is_machinery)(const struct fs_frame *frame);
	/* Static text: what cannot be had of this process, why, and the remedy. NULL if all is well. */
	const char *(*find_problem)(const void *state);
	/* Fills those fields of `application` that are still empty and that it knows. */
	void (*describe)(void *state, const struct fs_target *target, struct fs_application *application);
	/* The kind of death, such as "segfault"; NULL leaves it to the next plug-in. */
	const char *(*classify)(void *state, const struct fs_death *death);
	/* Fills what is still empty. Nothing has been detected yet, so it is asked of every process. */
	void (*read_last_words)(const struct fs_dying *dying, struct fs_last_words *words);
	/* Likewise asked of every process: reads all that the other functions will want of the capture. */
	void (*preserve)(const struct fs_dying *dying, const struct fs_keeping *keeping);
	/* Likewise, just after a fork or an exec: whether that child is about to attach to its parent. */
	bool (*is_dumper)(pid_t child, bool has_run_program);
	/* Reads the runtime's own count of all throws, which wraps. */
	bool (*count_throws)(const void *state, uint32_t *ret);
	const struct fs_exit_ops *exits;
	const struct fs_throw_ops *throws;
	const struct fs_listener_ops *listener;
	const struct fs_heap_ops *heap;
};
