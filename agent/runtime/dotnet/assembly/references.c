#include "agent/runtime/dotnet/assembly/references.h"

#include "agent/runtime/dotnet/assembly/signature.h"
#include "common/base/text.h"

enum {
	ROWS_SEARCHED_MAX = 16384,
	CONVENTION_GENERIC = 0x10,
};

/* The start of a method's signature. */
struct shape {
	uint32_t convention, generics, parameters;
};

static uint32_t without_arguments(const struct fs_metadata *metadata, uint32_t type)
{
	struct fs_row row;
	struct fs_cursor cursor = { 0 };
	if (!fs_metadata_row(metadata, FS_TABLE_TYPE_SPEC, fs_token_row(type, FS_TABLE_TYPE_SPEC), &row) ||
	    !fs_metadata_blob(metadata, row.cells[FS_TYPE_SPEC_SIGNATURE], &cursor.slice))
		return type;
	return fs_signature_read_type(&cursor);
}

bool fs_reference_read(const struct fs_metadata *from, uint32_t member_row, struct fs_reference *ret)
{
	*ret = (struct fs_reference){ .from = from };
	if (!fs_metadata_row(from, FS_TABLE_MEMBER_REF, member_row, &ret->member))
		return false;
	ret->scope = without_arguments(from, ret->member.cells[FS_MEMBER_REF_PARENT]);
	for (uint32_t row; (row = fs_token_row(ret->scope, FS_TABLE_TYPE_REF));) {
		if (ret->depth == FS_NESTING_MAX ||
		    !fs_metadata_row(from, FS_TABLE_TYPE_REF, row, &ret->types[ret->depth]))
			return false;
		ret->scope = ret->types[ret->depth++].cells[FS_TYPE_REF_SCOPE];
	}
	return ret->depth;
}

/* The type of that name directly within `outer`, which is 0 or an earlier row; or 0. */
static uint32_t find_type(const struct fs_metadata *home, uint32_t outer, const char *space, const char *name)
{
	char text[FS_IDENTIFIER_MAX];
	uint32_t found_outer;
	for (uint32_t row = outer + 1;
	     row < ROWS_SEARCHED_MAX && fs_metadata_text(home, FS_TABLE_TYPE, row, FS_TYPE_NAME, text); row++)
		if (fs_equal(text, name) &&
		    fs_metadata_text(home, FS_TABLE_TYPE, row, FS_TYPE_NAMESPACE, text) &&
		    fs_equal(text, space) && fs_metadata_outer_type(home, row, &found_outer) &&
		    found_outer == outer)
			return row;
	return 0;
}

static uint32_t find_owner(const struct fs_reference *reference, const struct fs_metadata *home)
{
	uint32_t row = 0;
	for (unsigned level = reference->depth; level--;) {
		const struct fs_row *type = &reference->types[level];
		char space[FS_IDENTIFIER_MAX], name[FS_IDENTIFIER_MAX];
		if (!fs_metadata_string(reference->from, type->cells[FS_TYPE_NAMESPACE], space) ||
		    !fs_metadata_string(reference->from, type->cells[FS_TYPE_NAME], name))
			return 0;
		row = find_type(home, row, space, name);
		if (!row)
			return 0;
	}
	return row;
}

static bool read_shape(const struct fs_metadata *metadata, uint32_t blob, struct shape *ret)
{
	struct fs_cursor cursor = { 0 };
	if (!fs_metadata_blob(metadata, blob, &cursor.slice))
		return false;
	ret->convention = fs_cursor_byte(&cursor);
	ret->generics = ret->convention & CONVENTION_GENERIC ? fs_cursor_packed(&cursor) : 0;
	ret->parameters = fs_cursor_packed(&cursor);
	return !cursor.failed;
}

uint32_t fs_reference_find(const struct fs_reference *reference, const struct fs_metadata *home,
			   bool *ret_is_alone)
{
	char name[FS_IDENTIFIER_MAX], text[FS_IDENTIFIER_MAX];
	struct shape wanted, shape;
	uint32_t row, end, found = 0;
	if (!fs_metadata_string(reference->from, reference->member.cells[FS_MEMBER_REF_NAME], name) ||
	    !read_shape(reference->from, reference->member.cells[FS_MEMBER_REF_SIGNATURE], &wanted) ||
	    !fs_metadata_methods(home, find_owner(reference, home), &row, &end) ||
	    end - row > ROWS_SEARCHED_MAX)
		return 0;
	for (; row < end; row++) {
		struct fs_row method;
		if (!fs_metadata_row(home, FS_TABLE_METHOD, row, &method) ||
		    !fs_metadata_string(home, method.cells[FS_METHOD_NAME], text) ||
		    !read_shape(home, method.cells[FS_METHOD_SIGNATURE], &shape))
			return 0;
		if (fs_equal(text, name) && memcmp(&shape, &wanted, sizeof shape) == 0) {
			*ret_is_alone = !found;
			found = found ? found : row;
		}
	}
	return found;
}
