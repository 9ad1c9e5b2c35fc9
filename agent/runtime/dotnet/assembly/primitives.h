/* The types for which C# has a keyword. */
#pragma once

#include "common/base/macros.h"

/* ECMA-335's numbers for the kinds of types, as far as they are used. */
enum fs_element {
	FS_ELEMENT_BOOLEAN = 0x02,
	FS_ELEMENT_CHAR = 0x03,
	FS_ELEMENT_INT = 0x08,
	FS_ELEMENT_FLOAT = 0x0c,
	FS_ELEMENT_DOUBLE = 0x0d,
	FS_ELEMENT_STRUCT = 0x11,
	FS_ELEMENT_CLASS = 0x12,
	FS_ELEMENT_NATIVE_INT = 0x18,
	FS_ELEMENT_NATIVE_UINT = 0x19,
};

/* The one field of an enum. */
#define FS_ENUM_FIELD "value__"

struct fs_primitive {
	const char *name, *keyword;
	uint8_t element;
	uint8_t size; /* 0 unless it is one number */
	bool is_signed;
};

/* Ended by one without a name. */
extern const struct fs_primitive fs_primitives[];
/* By its name or its keyword, which need not end in a NUL. NULL if there is none. */
const struct fs_primitive *fs_primitive_named(const char *name, size_t length);
