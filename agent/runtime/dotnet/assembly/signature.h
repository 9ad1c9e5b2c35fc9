/* How ReadyToRun says which method an instance of a generic one is. Private to this folder. */
#pragma once

#include "agent/runtime/dotnet/assembly/metadata.h"

/* A module is a number in the image's own list of assemblies, or one of these. */
enum {
	FS_MODULE_OWN = 0,
	FS_MODULE_CORE = -1,
	FS_MODULE_UNKNOWN = -2,
};

struct fs_method_signature {
	int32_t module;
	uint32_t method; /* a token of that module: a definition or a reference */
	uint32_t owner;	 /* its type's token there; 0 if that is not said */
};

/* Moves past one signature. */
bool fs_signature_read_method(struct fs_cursor *cursor, struct fs_method_signature *ret);
/* Moves past one type, and gives its token without any generic arguments; 0 if it has none. */
uint32_t fs_signature_read_type(struct fs_cursor *cursor);
