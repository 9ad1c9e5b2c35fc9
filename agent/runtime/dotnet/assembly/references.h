/* From one module's reference to a method, to that method's row in another. Private to this folder. */
#pragma once

#include "agent/runtime/dotnet/assembly/metadata.h"
#include "agent/runtime/dotnet/assembly/spelling.h"

struct fs_reference {
	const struct fs_metadata *from;
	struct fs_row member;
	struct fs_row types[FS_NESTING_MAX]; /* innermost first */
	unsigned depth;
	uint32_t scope; /* the token by which `from` refers to the method's module */
};

/* Borrows `from`. */
bool fs_reference_read(const struct fs_metadata *from, uint32_t member_row, struct fs_reference *ret);
/*
 * The first method in `home` with that type, name and numbers of parameters; or 0. The parameters' types
 * are not compared, so it may be another overload unless *ret_is_alone.
 */
uint32_t fs_reference_find(const struct fs_reference *reference, const struct fs_metadata *home,
			   bool *ret_is_alone);
