/* From an instance of a generic method to its definition, wherever that is. Private to this folder. */
#pragma once

#include "agent/runtime/dotnet/assembly/precompiled.h"

struct fs_siblings {
	fs_sibling_fn *find; /* may be NULL */
	void *context;
};

/* As fs_precompiled_put_method, for the signature at `offset` in an indexed assembly's table of instances. */
bool fs_instance_put_method(struct fs_assembly *assembly, uint32_t offset, const struct fs_siblings *siblings,
			    struct fs_buffer *out, struct fs_definition *ret);
