/* What reading objects needs of an assembly: the names of fields, and where a state machine waits. */
#pragma once

#include "agent/runtime/dotnet/assembly/assembly.h"

/* Appends the name as a developer wrote it: that of the property or variable, for a field made for one. */
void fs_field_put_spelled(struct fs_buffer *out, const char *stored);
/* Likewise, as clean text. */
bool fs_assembly_put_field(struct fs_assembly *assembly, uint32_t field_row, struct fs_buffer *out);
/* The row of the type's first method of that name; 0 if it has none. */
uint32_t fs_assembly_find_method(struct fs_assembly *assembly, uint32_t type_row, const char *name);
/* In the IL of an async method's MoveNext, the one place that suspends it in `state`. */
bool fs_assembly_find_await(struct fs_assembly *assembly, uint32_t method_row, int32_t state,
			    uint32_t *ret_offset);
