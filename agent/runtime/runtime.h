/*
 * The plug-in interface. All knowledge of one runtime lives in its folder, behind one table of functions;
 * runtimes.c lists the tables, and no other code names a runtime.
 */
#pragma once

#include "agent/unwind/walker.h"

/* The kind of death for which the report has the exception. */
#define FS_UNHANDLED_EXCEPTION "unhandled-exception"
#define FS_STACK_OVERFLOW "stack-overflow"

/* What a process is running. An empty string is unknown. */
struct fs_application {
	char name[256];
	char release[256];
};

/* What a dying process's runtime says of its death. An empty string is unknown; any bytes may be in them. */
struct fs_last_words {
	char message[1024];
	char exception_type[1024],
		exception_message[1024]; /* of the one that the offending thread is handling */
};

/* A process that is held as it dies. Whoever reads it keeps it waiting. */
struct fs_dying {
	int signal;
	size_t word_size;
	uint64_t thread_pointer; /* the offending thread's */
	const char *executable;
	struct fs_memory memory;
	const struct fs_proc_mapping *mappings; /* all of them, in order */
	size_t mapping_count;
	/* The address in the process of a symbol of the file whose code is at `mapping`; 0 if it has none. */
	uint64_t (*find_symbol)(const struct fs_dying *dying, const struct fs_proc_mapping *mapping,
				const char *name);
	const void *context;
};

/* How a process died. */
struct fs_death {
	int signal;
	bool has_fault_address;
	uint64_t fault_address;
	const struct fs_registers *registers; /* the offending thread's; NULL if unknown */
	const struct fs_walk *walk;	      /* likewise */
	const struct fs_last_words *last_words;
	const struct fs_proc_mapping *mappings; /* all of them, in order */
	size_t mapping_count;
};

struct fs_throw_hook {
	uint64_t address; /* of the function through which exceptions pass; 0 if none is mapped yet */
	bool has_others;  /* some code has a copy of its own */
};

/* How exceptions are seen, to be counted or caught: by a breakpoint that takes a sample. */
struct fs_throw_ops {
	struct fs_throw_hook (*find_hook)(const void *state, const struct fs_target *target);
	/* At the hook's first instruction: a number that stands for the type within this process. */
	uint64_t (*thrown_type)(const struct fs_registers *registers, const struct fs_memory *stack);
	/* Appends that type's name, or nothing. `live` is the process's memory, if it is still there. */
	void (*name_type)(const struct fs_target *target, const struct fs_memory *live, uint64_t type,
			  struct fs_buffer *out);
	/* While the thread is held at that instruction: sets the exception's message, if it can be read. */
	void (*read_message)(const struct fs_registers *registers, const struct fs_memory *live,
			     struct fs_last_words *words);
};

/* Only `name` and `detect` are required. */
struct fs_runtime_ops {
	const char *name;
	/*
	 * Whether the target runs this runtime. Asked again whenever its mappings have changed, with the
	 * state that the last call left, or NULL. After a "no" the state is released.
	 */
	struct fs_error *(*detect)(const struct fs_target *target, void **state, bool *ret_found);
	void (*release)(void *state);
	/* Unwinds and names a frame of code that the runtime generated. Its context is the state. */
	fs_step_fn *step;
	/* Fills those fields of `application` that are still empty and that it knows. */
	void (*describe)(const void *state, const struct fs_target *target,
			 struct fs_application *application);
	/* The kind of death, such as "segfault"; NULL leaves it to the next plug-in. */
	const char *(*classify)(const void *state, const struct fs_death *death);
	/* Fills what is still empty. Nothing has been detected yet, so it is asked of every process. */
	void (*read_last_words)(const struct fs_dying *dying, struct fs_last_words *words);
	const struct fs_throw_ops *throws;
};
