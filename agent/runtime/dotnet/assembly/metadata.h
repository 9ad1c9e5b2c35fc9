/*
 * The tables and heaps of ECMA-335, II.22 and II.24, which portable PDBs share. Rows count from 1. A token is
 * a table's number above a row of 24 bits. Private to this folder.
 */
#pragma once

#include "agent/runtime/dotnet/assembly/cursor.h"

enum fs_table {
	FS_TABLE_MODULE = 0x00,
	FS_TABLE_TYPE_REF = 0x01,
	FS_TABLE_TYPE = 0x02,
	FS_TABLE_FIELD = 0x04,
	FS_TABLE_METHOD = 0x06,
	FS_TABLE_MEMBER_REF = 0x0a,
	FS_TABLE_ATTRIBUTE = 0x0c,
	FS_TABLE_MODULE_REF = 0x1a,
	FS_TABLE_TYPE_SPEC = 0x1b,
	FS_TABLE_ASSEMBLY_REF = 0x23,
	FS_TABLE_NESTING = 0x29,
	FS_TABLE_GENERIC = 0x2a,
	FS_TABLE_DOCUMENT = 0x30,
	FS_TABLE_METHOD_LINES = 0x31,
	FS_TABLE_SCOPE = 0x32,
	FS_TABLE_LOCAL = 0x33,
	FS_TABLE_COUNT, /* later ones are not needed, and their place moves no other */
};

/* The columns that are used. */
enum {
	FS_MODULE_NAME = 1,
	FS_MODULE_VERSION_ID = 2,
	FS_TYPE_REF_SCOPE = 0,
	FS_TYPE_NAME = 1, /* in a reference too */
	FS_TYPE_NAMESPACE = 2,
	FS_TYPE_FIRST_METHOD = 5,
	FS_FIELD_NAME = 1,
	FS_METHOD_RVA = 0,
	FS_METHOD_NAME = 3,
	FS_METHOD_SIGNATURE = 4,
	FS_MEMBER_REF_PARENT = 0,
	FS_MEMBER_REF_NAME = 1,
	FS_MEMBER_REF_SIGNATURE = 2,
	FS_ATTRIBUTE_PARENT = 0,
	FS_ATTRIBUTE_CONSTRUCTOR = 1,
	FS_MODULE_REF_NAME = 0,
	FS_TYPE_SPEC_SIGNATURE = 0,
	FS_ASSEMBLY_REF_NAME = 6,
	FS_NESTING_INNER = 0,
	FS_NESTING_OUTER = 1,
	FS_GENERIC_OWNER = 2,
	FS_GENERIC_NAME = 3,
	FS_DOCUMENT_NAME = 0,
	FS_METHOD_LINES_DOCUMENT = 0,
	FS_METHOD_LINES_POINTS = 1,
	FS_SCOPE_METHOD = 0,
	FS_SCOPE_FIRST_LOCAL = 2,
	FS_SCOPE_START = 4,
	FS_SCOPE_LENGTH = 5,
	FS_LOCAL_FLAGS = 0,
	FS_LOCAL_SLOT = 1,
	FS_LOCAL_NAME = 2,
	FS_COLUMNS_MAX = 9,
};

enum {
	FS_ROW_MAX = 0xffffff,
	FS_IDENTIFIER_MAX = 1024, /* with its NUL; the compiler's own limit */
};

static inline uint32_t fs_token(enum fs_table table, uint32_t row)
{
	return (uint32_t)table << 24 | (row & FS_ROW_MAX);
}

/* 0 if the token is of another table. */
static inline uint32_t fs_token_row(uint32_t token, enum fs_table table)
{
	return token >> 24 == table ? token & FS_ROW_MAX : 0;
}

struct fs_metadata_table {
	uint32_t offset, rows;
	uint16_t wide; /* bit N: column N takes 4 bytes, not 2 */
	uint8_t row_size;
};

/* A zeroed one has no rows. */
struct fs_metadata {
	struct fs_slice rows, strings, blobs, guids, pdb;
	struct fs_metadata_table tables[FS_TABLE_COUNT];
};

/* A column that can refer to one of several tables holds a token. */
struct fs_row {
	uint32_t cells[FS_COLUMNS_MAX];
};

bool fs_metadata_parse(struct fs_slice all, struct fs_metadata *ret);
bool fs_metadata_row(const struct fs_metadata *metadata, enum fs_table table, uint32_t row,
		     struct fs_row *ret);
/* In a table that is sorted by `column`: the first row with at least `key` there, or one past the last. */
bool fs_metadata_search(const struct fs_metadata *metadata, enum fs_table table, unsigned column,
			uint32_t key, uint32_t *ret);
/* False if it is too long. The text may hold any bytes. */
bool fs_metadata_string(const struct fs_metadata *metadata, uint32_t index,
			char out[static FS_IDENTIFIER_MAX]);
/* The string in one cell. */
bool fs_metadata_text(const struct fs_metadata *metadata, enum fs_table table, uint32_t row, unsigned column,
		      char out[static FS_IDENTIFIER_MAX]);
bool fs_metadata_blob(const struct fs_metadata *metadata, uint32_t index, struct fs_slice *ret);

/* The row of the type that declares the method, or 0. */
uint32_t fs_metadata_method_owner(const struct fs_metadata *metadata, uint32_t method_row);
/* The type's methods are the rows from *ret_first up to, but not including, *ret_end. */
bool fs_metadata_methods(const struct fs_metadata *metadata, uint32_t type_row, uint32_t *ret_first,
			 uint32_t *ret_end);
/* *ret is 0 for a type that is not nested. */
bool fs_metadata_outer_type(const struct fs_metadata *metadata, uint32_t type_row, uint32_t *ret);
