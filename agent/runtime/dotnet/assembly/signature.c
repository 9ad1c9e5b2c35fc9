#include "agent/runtime/dotnet/assembly/signature.h"

enum {
	METHOD_HAS_ARGUMENTS = 0x04,
	METHOD_BY_SLOT = 0x08,
	METHOD_BY_REFERENCE = 0x10,
	METHOD_CONSTRAINED = 0x20,
	METHOD_HAS_OWNER = 0x40,
	METHOD_HAS_MODULE = 0x80,
	METHOD_FLAGS = 0xff, /* the lowest two mark stubs, which take their method's name */
};

enum {
	TYPE_VOID = 0x01,
	TYPE_STRING = 0x0e,
	TYPE_POINTER = 0x0f,
	TYPE_BY_REFERENCE = 0x10,
	TYPE_VALUE = 0x11,
	TYPE_CLASS = 0x12,
	TYPE_PARAMETER = 0x13,
	TYPE_ARRAY = 0x14,
	TYPE_INSTANCE = 0x15,
	TYPE_TYPED_REFERENCE = 0x16,
	TYPE_NATIVE_INT = 0x18,
	TYPE_NATIVE_UINT = 0x19,
	TYPE_FUNCTION_POINTER = 0x1b,
	TYPE_OBJECT = 0x1c,
	TYPE_VECTOR = 0x1d,
	TYPE_METHOD_PARAMETER = 0x1e,
	TYPE_ANY_CLASS = 0x3e, /* System.__Canon */
	TYPE_IN_MODULE = 0x3f,
};

enum {
	DEPTH_MAX = 64
};

struct type {
	int32_t module;
	uint32_t token;
};

static const struct type nameless = { FS_MODULE_UNKNOWN, 0 };

static bool is_built_in(unsigned kind)
{
	return (kind >= TYPE_VOID && kind <= TYPE_STRING) || kind == TYPE_TYPED_REFERENCE ||
	       kind == TYPE_NATIVE_INT || kind == TYPE_NATIVE_UINT || kind == TYPE_OBJECT ||
	       kind == TYPE_ANY_CLASS;
}

static uint32_t read_type_token(struct fs_cursor *cursor)
{
	uint32_t coded = fs_cursor_packed(cursor);
	static const enum fs_table tables[] = { FS_TABLE_TYPE, FS_TABLE_TYPE_REF, FS_TABLE_TYPE_SPEC,
						FS_TABLE_COUNT };
	return fs_token(tables[coded & 3], coded >> 2);
}

static void skip_array_shape(struct fs_cursor *cursor)
{
	uint32_t rank = fs_cursor_packed(cursor);
	for (unsigned list = 0; rank && list < 2; list++) /* sizes, then lower bounds */
		for (uint32_t count = fs_cursor_packed(cursor); count && !cursor->failed; count--)
			fs_cursor_packed(cursor);
}

// NOLINTBEGIN(misc-no-recursion): DEPTH_MAX bounds it
static struct type read_type(struct fs_cursor *cursor, int32_t module, unsigned depth);

static void skip_types(struct fs_cursor *cursor, uint32_t count, unsigned depth)
{
	for (; count && !cursor->failed; count--)
		read_type(cursor, FS_MODULE_UNKNOWN, depth);
}

static struct type read_type(struct fs_cursor *cursor, int32_t module, unsigned depth)
{
	cursor->failed |= ++depth > DEPTH_MAX;
	unsigned kind = fs_cursor_byte(cursor);
	struct type generic;
	switch (kind) {
	case TYPE_VALUE:
	case TYPE_CLASS:
		return (struct type){ module, read_type_token(cursor) };
	case TYPE_IN_MODULE:
		return read_type(cursor, (int32_t)fs_cursor_packed(cursor), depth);
	case TYPE_INSTANCE:
		generic = read_type(cursor, module, depth);
		skip_types(cursor, fs_cursor_packed(cursor), depth);
		return generic;
	case TYPE_POINTER:
	case TYPE_BY_REFERENCE:
	case TYPE_VECTOR:
		skip_types(cursor, 1, depth);
		return nameless;
	case TYPE_ARRAY:
		skip_types(cursor, 1, depth);
		skip_array_shape(cursor);
		return nameless;
	case TYPE_FUNCTION_POINTER:
		fs_cursor_byte(cursor); /* its calling convention */
		skip_types(cursor, 1 + fs_cursor_packed(cursor), depth);
		return nameless;
	case TYPE_PARAMETER:
	case TYPE_METHOD_PARAMETER:
		fs_cursor_packed(cursor);
		return nameless;
	default:
		cursor->failed |= !is_built_in(kind);
		return (struct type){ FS_MODULE_CORE, 0 };
	}
}
// NOLINTEND(misc-no-recursion)

uint32_t fs_signature_read_type(struct fs_cursor *cursor)
{
	uint32_t token = read_type(cursor, FS_MODULE_OWN, 0).token;
	return cursor->failed ? 0 : token;
}

bool fs_signature_read_method(struct fs_cursor *cursor, struct fs_method_signature *ret)
{
	uint32_t flags = fs_cursor_packed(cursor);
	int32_t module = flags & METHOD_HAS_MODULE ? (int32_t)fs_cursor_packed(cursor) : FS_MODULE_OWN;
	struct type owner =
		flags & METHOD_HAS_OWNER ? read_type(cursor, module, 0) : (struct type){ module, 0 };
	uint32_t row = fs_cursor_packed(cursor);
	if (flags & METHOD_HAS_ARGUMENTS)
		skip_types(cursor, fs_cursor_packed(cursor), 0);
	if (flags & METHOD_CONSTRAINED)
		skip_types(cursor, 1, 0);
	/* Unless its module is stated, a definition lies where its type does. */
	if (!(flags & (METHOD_HAS_MODULE | METHOD_BY_REFERENCE)))
		module = owner.module;
	*ret = (struct fs_method_signature){
		.module = flags & METHOD_BY_SLOT || row > FS_ROW_MAX ? FS_MODULE_UNKNOWN : module,
		.method = fs_token(flags & METHOD_BY_REFERENCE ? FS_TABLE_MEMBER_REF : FS_TABLE_METHOD, row),
		.owner = owner.module == module ? owner.token : 0,
	};
	return !cursor->failed && flags <= METHOD_FLAGS;
}
