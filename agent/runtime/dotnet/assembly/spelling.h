/* From the names that the C# compiler stores to those that a developer wrote. Private to this folder. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buffer.h"

enum {
	FS_NESTING_MAX = 16,
	FS_GENERICS_MAX = 64,
};

struct fs_generics {
	const char *names[FS_GENERICS_MAX];
	unsigned count;
};

/* A type or a method, as metadata has it. */
struct fs_stored_name {
	const char *space;		   /* the namespace, or "" */
	const char *types[FS_NESTING_MAX]; /* innermost first */
	unsigned depth;			   /* at least 1 */
	const char *method;		   /* NULL for a type */
	struct fs_generics generics;	   /* of all the types, outermost first, and then of the method */
	/*
	 * Lambdas and local functions repeat the generic parameters of their method before any others. This
	 * tells how many of `generics`, from `first` on, are those of `method` in types[level].
	 */
	unsigned (*count_inherited)(const struct fs_stored_name *name, unsigned level, const char *method,
				    unsigned first);
};

/* Appends clean text, or nothing if it fails. `arena` is for scratch. */
bool fs_spell(const struct fs_stored_name *name, struct fs_arena *arena, struct fs_buffer *out);
