/* What DWARF says of the arguments and local variables at one address. Strings need not be text. */
#pragma once

#include "common/base/macros.h"

/*
 * A DWARF operation with its operands decoded. A branch has the index of its destination, an entry value the
 * register that it names, and a literal value its size and its `bytes`. GNU's forms become the standard's.
 */
struct fs_operation {
	uint8_t atom;
	uint64_t first, second;
	const uint8_t *bytes;
};

enum {
	FS_OPERATIONS_MAX = 64,
	FS_SCALAR_MAX = 16, /* bytes */
};

/* Empty for what is optimised out. */
struct fs_location {
	const struct fs_operation *operations;
	size_t count;
};

enum fs_value_kind {
	FS_VALUE_OTHER,
	FS_VALUE_INTEGER,
	FS_VALUE_BOOLEAN,
	FS_VALUE_CHARACTER,
	FS_VALUE_ENUMERATION,
	FS_VALUE_REAL,
	FS_VALUE_POINTER,
	FS_VALUE_C_STRING,
	FS_VALUE_CHARACTERS,	 /* an array of `size` */
	FS_VALUE_COUNTED_STRING, /* a pointer and a length, as in std::string */
};

struct fs_enumerator {
	uint64_t value;
	const char *name;
};

struct fs_value_type {
	const char *name; /* as it was declared */
	enum fs_value_kind kind;
	bool is_signed;
	bool is_reference; /* the variable is a pointer to what the other fields describe */
	uint64_t size;
	uint64_t text_at, length_at; /* within a counted string */
	const struct fs_enumerator *enumerators;
	size_t enumerator_count;
};

struct fs_variable {
	const char *name;
	unsigned level; /* 0 in the function itself, 1 in one that is inlined into it, ... */
	bool is_argument;
	const struct fs_value_type *type;
	struct fs_location location;
};

/* What a caller passed in a register, in terms of its own frame. */
struct fs_passed_value {
	uint64_t number;
	struct fs_location value;
};

/* Zeroed if nothing is known. */
struct fs_scope {
	/* Those that are visible, by level; then arguments first, and in the order of the source. */
	const struct fs_variable *variables;
	size_t variable_count;
	unsigned levels;
	bool is_partial; /* there are more than are listed */
	struct fs_location frame_base;
	/* Of the call that ends just behind the address. */
	struct fs_location destination; /* if it is indirect */
	const struct fs_passed_value *passed;
	size_t passed_count;
};
