/* An assembly's ReadyToRun code. Addresses are RVAs. */
#pragma once

#include "agent/runtime/dotnet/assembly/assembly.h"

/* A method's body, or one of its funclets: an entry of the table of functions, here and in jitted code. */
struct fs_code_part {
	uint32_t begin, end, unwind;
};

struct fs_precompiled {
	struct fs_code_part part; /* that holds the address */
	uint32_t index;		  /* of that part */
	uint32_t method_begin;	  /* of the body; 0 if no method claims the part */
};

/*
 * False where no part lies, as in a thunk. The first call indexes the methods, at 4 bytes a part. No method
 * claims a part of a composite image, or of a format other than those of .NET 8 to 10.
 */
bool fs_precompiled_find(struct fs_assembly *assembly, uint32_t rva, struct fs_precompiled *ret);

/* Lends the same process's assembly of that simple name, such as "System.Linq"; or NULL. */
typedef struct fs_assembly *fs_sibling_fn(void *context, const char *name);

/* Where a method is defined. An instance of a generic method may be compiled into another assembly. */
struct fs_definition {
	struct fs_assembly *assembly;
	uint32_t method_row;
};

/*
 * Appends the name of the method that owns the part, as fs_assembly_put_method does. The definition's
 * assembly is NULL if only the name is known. `sibling` may be NULL.
 */
bool fs_precompiled_put_method(struct fs_assembly *assembly, const struct fs_precompiled *code,
			       fs_sibling_fn *sibling, void *context, struct fs_buffer *out,
			       struct fs_definition *ret);
/* The place in the method's IL that the instruction at `rva` came from, as in il_map.h. */
bool fs_precompiled_il_offset(struct fs_assembly *assembly, const struct fs_precompiled *code, uint32_t rva,
			      uint32_t *ret);
