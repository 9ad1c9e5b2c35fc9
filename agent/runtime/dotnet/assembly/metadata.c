#include "agent/runtime/dotnet/assembly/metadata.h"

#include "common/base/text.h"

enum {
	STREAMS_MAX = 16,
	TABLES_POSSIBLE = 64,
	TABLE_METHOD_ORDER = 0x05, /* only in edited images, where it takes the methods out of their order */
	NO_TABLE = 0x3f,
};

enum {
	WIDE_STRINGS = 0x01,
	WIDE_GUIDS = 0x02,
	WIDE_BLOBS = 0x04,
	HAS_EXTRA_WORD = 0x40,
};

/* What a column holds. Zero ends a row. */
enum {
	U16 = 1,
	U32,
	STRING,
	GUID,
	BLOB,
	TYPE_ANY, /* the first of those that refer to one of several tables */
	HAS_CONSTANT,
	HAS_ATTRIBUTE,
	HAS_MARSHAL,
	HAS_SECURITY,
	MEMBER_PARENT,
	HAS_SEMANTICS,
	METHOD_ANY,
	FORWARDED,
	IMPLEMENTATION,
	CONSTRUCTOR,
	SCOPE,
	GENERIC_OWNER,
	ROW_OF, /* plus a table's number */
};

/* The low bits of such a reference pick its table from a list. */
static const struct choice {
	uint8_t bits, count, tables[22];
} choices[ROW_OF] = {
	[TYPE_ANY] = { 2, 3, { 0x02, 0x01, 0x1b } },
	[HAS_CONSTANT] = { 2, 3, { 0x04, 0x08, 0x17 } },
	[HAS_ATTRIBUTE] = { 5, 22, { 0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0a, 0x00, 0x0e, 0x17, 0x14,
				     0x11, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28, 0x2a, 0x2c, 0x2b } },
	[HAS_MARSHAL] = { 1, 2, { 0x04, 0x08 } },
	[HAS_SECURITY] = { 2, 3, { 0x02, 0x06, 0x20 } },
	[MEMBER_PARENT] = { 3, 5, { 0x02, 0x01, 0x1a, 0x06, 0x1b } },
	[HAS_SEMANTICS] = { 1, 2, { 0x14, 0x17 } },
	[METHOD_ANY] = { 1, 2, { 0x06, 0x0a } },
	[FORWARDED] = { 1, 2, { 0x04, 0x06 } },
	[IMPLEMENTATION] = { 2, 3, { 0x26, 0x23, 0x27 } },
	[CONSTRUCTOR] = { 3, 4, { NO_TABLE, NO_TABLE, 0x06, 0x0a } },
	[SCOPE] = { 2, 4, { 0x00, 0x1a, 0x23, 0x01 } },
	[GENERIC_OWNER] = { 1, 2, { 0x02, 0x06 } },
};

/* Tables lie end to end, so finding one takes the shape of all before it. */
static const uint8_t shapes[FS_TABLE_COUNT][FS_COLUMNS_MAX + 1] = {
	[0x00] = { U16, STRING, GUID, GUID, GUID },
	[0x01] = { SCOPE, STRING, STRING },
	[0x02] = { U32, STRING, STRING, TYPE_ANY, ROW_OF + 0x04, ROW_OF + 0x06 },
	[0x03] = { ROW_OF + 0x04 },
	[0x04] = { U16, STRING, BLOB },
	[0x05] = { ROW_OF + 0x06 },
	[0x06] = { U32, U16, U16, STRING, BLOB, ROW_OF + 0x08 },
	[0x07] = { ROW_OF + 0x08 },
	[0x08] = { U16, U16, STRING },
	[0x09] = { ROW_OF + 0x02, TYPE_ANY },
	[0x0a] = { MEMBER_PARENT, STRING, BLOB },
	[0x0b] = { U16, HAS_CONSTANT, BLOB },
	[0x0c] = { HAS_ATTRIBUTE, CONSTRUCTOR, BLOB },
	[0x0d] = { HAS_MARSHAL, BLOB },
	[0x0e] = { U16, HAS_SECURITY, BLOB },
	[0x0f] = { U16, U32, ROW_OF + 0x02 },
	[0x10] = { U32, ROW_OF + 0x04 },
	[0x11] = { BLOB },
	[0x12] = { ROW_OF + 0x02, ROW_OF + 0x14 },
	[0x13] = { ROW_OF + 0x14 },
	[0x14] = { U16, STRING, TYPE_ANY },
	[0x15] = { ROW_OF + 0x02, ROW_OF + 0x17 },
	[0x16] = { ROW_OF + 0x17 },
	[0x17] = { U16, STRING, BLOB },
	[0x18] = { U16, ROW_OF + 0x06, HAS_SEMANTICS },
	[0x19] = { ROW_OF + 0x02, METHOD_ANY, METHOD_ANY },
	[0x1a] = { STRING },
	[0x1b] = { BLOB },
	[0x1c] = { U16, FORWARDED, STRING, ROW_OF + 0x1a },
	[0x1d] = { U32, ROW_OF + 0x04 },
	[0x1e] = { U32, U32 },
	[0x1f] = { U32 },
	[0x20] = { U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING },
	[0x21] = { U32 },
	[0x22] = { U32, U32, U32 },
	[0x23] = { U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB },
	[0x24] = { U32, ROW_OF + 0x23 },
	[0x25] = { U32, U32, U32, ROW_OF + 0x23 },
	[0x26] = { U32, STRING, BLOB },
	[0x27] = { U32, U32, STRING, STRING, IMPLEMENTATION },
	[0x28] = { U32, U32, STRING, IMPLEMENTATION },
	[0x29] = { ROW_OF + 0x02, ROW_OF + 0x02 },
	[0x2a] = { U16, U16, GENERIC_OWNER, STRING },
	[0x2b] = { METHOD_ANY, BLOB },
	[0x2c] = { ROW_OF + 0x2a, TYPE_ANY },
	[0x30] = { BLOB, GUID, BLOB, GUID },
	[0x31] = { ROW_OF + 0x30, BLOB },
	[0x32] = { ROW_OF + 0x06, ROW_OF + 0x35, ROW_OF + 0x33, ROW_OF + 0x34, U32, U32 },
	[0x33] = { U16, U16, STRING },
};

/* NULL for a column of another kind. */
static const struct choice *choice_of(unsigned kind)
{
	return kind >= TYPE_ANY && kind < ROW_OF ? &choices[kind] : NULL;
}

static bool is_wide(unsigned kind, unsigned flags, const uint32_t rows[static TABLES_POSSIBLE])
{
	if (kind == ROW_OF + FS_TABLE_METHOD) /* a PDB has none, but a row of lines for each */
		return FS_MAX(rows[FS_TABLE_METHOD], rows[FS_TABLE_METHOD_LINES]) > UINT16_MAX;
	if (kind >= ROW_OF)
		return rows[kind - ROW_OF] > UINT16_MAX;
	const struct choice *choice = choice_of(kind);
	for (unsigned i = 0; choice && i < choice->count; i++)
		if (rows[choice->tables[i]] >> (16 - choice->bits))
			return true;
	return kind == U32 || (kind == STRING && flags & WIDE_STRINGS) ||
	       (kind == GUID && flags & WIDE_GUIDS) || (kind == BLOB && flags & WIDE_BLOBS);
}

static bool place_tables(struct fs_metadata *metadata, uint64_t offset, unsigned flags,
			 const uint32_t rows[static TABLES_POSSIBLE])
{
	for (unsigned i = 0; i < FS_TABLE_COUNT; i++) {
		struct fs_metadata_table *table = &metadata->tables[i];
		*table = (struct fs_metadata_table){ .offset = (uint32_t)offset, .rows = rows[i] };
		for (unsigned column = 0; shapes[i][column]; column++) {
			bool wide = is_wide(shapes[i][column], flags, rows);
			table->wide |= wide << column;
			table->row_size += wide ? 4 : 2;
		}
		offset += (uint64_t)table->rows * table->row_size;
		if (table->rows > FS_ROW_MAX || (table->rows && !table->row_size))
			return false;
	}
	return offset <= metadata->rows.size;
}

static bool read_tables(struct fs_metadata *metadata)
{
	struct fs_cursor cursor = { .slice = metadata->rows, .at = 6 };
	unsigned flags = fs_cursor_fixed(&cursor, 2);
	uint64_t present = fs_cursor_fixed(&cursor, 4);
	present |= (uint64_t)fs_cursor_fixed(&cursor, 4) << 32;
	cursor.at += 8;
	uint32_t rows[TABLES_POSSIBLE];
	for (unsigned i = 0; i < TABLES_POSSIBLE; i++)
		rows[i] = present >> i & 1 ? fs_cursor_fixed(&cursor, 4) : 0;
	return !cursor.failed && !rows[TABLE_METHOD_ORDER] && !rows[NO_TABLE] &&
	       place_tables(metadata, cursor.at + (flags & HAS_EXTRA_WORD ? 4 : 0), flags, rows);
}

static bool read_text(struct fs_cursor *cursor, char *out, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		out[i] = (char)fs_cursor_byte(cursor);
		if (!out[i])
			return !cursor->failed;
	}
	out[0] = '\0';
	return false;
}

static bool read_stream(struct fs_cursor *cursor, struct fs_metadata *metadata)
{
	uint32_t offset = fs_cursor_fixed(cursor, 4);
	struct fs_slice stream = fs_slice_part(cursor->slice, offset, fs_cursor_fixed(cursor, 4));
	char name[32];
	if (!read_text(cursor, name, sizeof name))
		return false;
	cursor->at += -cursor->at % 4;
	if (fs_equal(name, "#~") || fs_equal(name, "#-"))
		metadata->rows = stream;
	else if (fs_equal(name, "#Strings"))
		metadata->strings = stream;
	else if (fs_equal(name, "#Blob"))
		metadata->blobs = stream;
	else if (fs_equal(name, "#GUID"))
		metadata->guids = stream;
	else if (fs_equal(name, "#Pdb"))
		metadata->pdb = stream;
	return true;
}

bool fs_metadata_parse(struct fs_slice all, struct fs_metadata *ret)
{
	struct fs_cursor cursor = { .slice = all };
	if (fs_cursor_fixed(&cursor, 4) != 0x424a5342) /* "BSJB" */
		return false;
	cursor.at = 12;
	uint64_t version_size = fs_cursor_fixed(&cursor, 4);
	cursor.at += version_size + 2;
	unsigned streams = fs_cursor_fixed(&cursor, 2);
	struct fs_metadata metadata = { 0 };
	for (unsigned i = 0; i < streams; i++)
		if (i == STREAMS_MAX || !read_stream(&cursor, &metadata))
			return false;
	if (!read_tables(&metadata))
		return false;
	*ret = metadata;
	return true;
}

/* As they are stored. */
static bool read_cells(const struct fs_metadata *metadata, enum fs_table number, uint32_t row,
		       struct fs_row *ret)
{
	const struct fs_metadata_table *table = &metadata->tables[number];
	uint8_t bytes[4 * FS_COLUMNS_MAX];
	if (!row || row > table->rows ||
	    !fs_slice_read(metadata->rows, table->offset + (uint64_t)(row - 1) * table->row_size, bytes,
			   table->row_size))
		return false;
	*ret = (struct fs_row){ 0 };
	for (unsigned column = 0, at = 0; shapes[number][column]; column++) {
		unsigned size = table->wide >> column & 1 ? 4 : 2;
		memcpy(&ret->cells[column], bytes + at, size);
		at += size;
	}
	return true;
}

static uint32_t to_token(const struct choice *choice, uint32_t cell)
{
	unsigned tag = cell & ((1U << choice->bits) - 1);
	return fs_token(tag < choice->count ? choice->tables[tag] : NO_TABLE, cell >> choice->bits);
}

static uint32_t from_token(const struct choice *choice, uint32_t token)
{
	unsigned tag = 0;
	while (tag < choice->count && choice->tables[tag] != token >> 24)
		tag++;
	return (token & FS_ROW_MAX) << choice->bits | tag;
}

bool fs_metadata_row(const struct fs_metadata *metadata, enum fs_table table, uint32_t row,
		     struct fs_row *ret)
{
	if (!read_cells(metadata, table, row, ret))
		return false;
	for (unsigned column = 0; column < FS_COLUMNS_MAX; column++) {
		const struct choice *choice = choice_of(shapes[table][column]);
		if (choice)
			ret->cells[column] = to_token(choice, ret->cells[column]);
	}
	return true;
}

bool fs_metadata_search(const struct fs_metadata *metadata, enum fs_table table, unsigned column,
			uint32_t key, uint32_t *ret)
{
	const struct choice *choice = choice_of(shapes[table][column]);
	uint32_t stored_key = choice ? from_token(choice, key) : key;
	uint32_t low = 1;
	for (uint32_t high = metadata->tables[table].rows + 1; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		struct fs_row row;
		if (!read_cells(metadata, table, middle, &row))
			return false;
		if (row.cells[column] < stored_key)
			low = middle + 1;
		else
			high = middle;
	}
	*ret = low;
	return true;
}

bool fs_metadata_string(const struct fs_metadata *metadata, uint32_t index,
			char out[static FS_IDENTIFIER_MAX])
{
	struct fs_cursor cursor = { .slice = metadata->strings, .at = index };
	return read_text(&cursor, out, FS_IDENTIFIER_MAX);
}

bool fs_metadata_text(const struct fs_metadata *metadata, enum fs_table table, uint32_t row, unsigned column,
		      char out[static FS_IDENTIFIER_MAX])
{
	struct fs_row found;
	return read_cells(metadata, table, row, &found) &&
	       fs_metadata_string(metadata, found.cells[column], out);
}

bool fs_metadata_blob(const struct fs_metadata *metadata, uint32_t index, struct fs_slice *ret)
{
	struct fs_cursor cursor = { .slice = metadata->blobs, .at = index };
	uint32_t size = fs_cursor_packed(&cursor);
	*ret = fs_slice_part(metadata->blobs, cursor.at, size);
	return !cursor.failed && ret->size == size;
}

uint32_t fs_metadata_method_owner(const struct fs_metadata *metadata, uint32_t method_row)
{
	uint32_t next;
	if (!method_row || method_row > metadata->tables[FS_TABLE_METHOD].rows ||
	    !fs_metadata_search(metadata, FS_TABLE_TYPE, FS_TYPE_FIRST_METHOD, method_row + 1, &next))
		return 0;
	return next - 1;
}

bool fs_metadata_methods(const struct fs_metadata *metadata, uint32_t type_row, uint32_t *ret_first,
			 uint32_t *ret_end)
{
	struct fs_row type;
	struct fs_row next = { .cells[FS_TYPE_FIRST_METHOD] = metadata->tables[FS_TABLE_METHOD].rows + 1 };
	if (!read_cells(metadata, FS_TABLE_TYPE, type_row, &type) ||
	    (type_row < metadata->tables[FS_TABLE_TYPE].rows &&
	     !read_cells(metadata, FS_TABLE_TYPE, type_row + 1, &next)))
		return false;
	*ret_first = type.cells[FS_TYPE_FIRST_METHOD];
	*ret_end = next.cells[FS_TYPE_FIRST_METHOD];
	return *ret_first <= *ret_end;
}

bool fs_metadata_outer_type(const struct fs_metadata *metadata, uint32_t type_row, uint32_t *ret)
{
	uint32_t at;
	struct fs_row row = { 0 };
	if (!fs_metadata_search(metadata, FS_TABLE_NESTING, FS_NESTING_INNER, type_row, &at) ||
	    (at <= metadata->tables[FS_TABLE_NESTING].rows &&
	     !read_cells(metadata, FS_TABLE_NESTING, at, &row)))
		return false;
	*ret = row.cells[FS_NESTING_INNER] == type_row ? row.cells[FS_NESTING_OUTER] : 0;
	return true;
}
