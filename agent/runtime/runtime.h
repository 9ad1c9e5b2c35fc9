/*
 * The plug-in interface. All knowledge of one runtime lives in its folder, behind one table of functions;
 * runtimes.c lists the tables, and no other code names a runtime.
 */
#pragma once

#include "agent/unwind/walker.h"

/* What a process is running. An empty string is unknown. */
struct fs_application {
	char name[256];
	char release[256];
};

/* How a process died, as the kernel tells it. */
struct fs_death {
	int signal;
	bool has_fault_address;
	uint64_t fault_address;
	const struct fs_registers *registers;	/* the offending thread's; NULL if unknown */
	const struct fs_proc_mapping *mappings; /* all of them, in order */
	size_t mapping_count;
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
};
