#include "agent/runtime/dotnet/assembly/primitives.h"

#include <string.h>

const struct fs_primitive fs_primitives[] = {
	{ "System.Boolean", "bool", FS_ELEMENT_BOOLEAN, 1, false },
	{ "System.Char", "char", FS_ELEMENT_CHAR, 2, false },
	{ "System.SByte", "sbyte", 0x04, 1, true },
	{ "System.Byte", "byte", 0x05, 1, false },
	{ "System.Int16", "short", 0x06, 2, true },
	{ "System.UInt16", "ushort", 0x07, 2, false },
	{ "System.Int32", "int", FS_ELEMENT_INT, 4, true },
	{ "System.UInt32", "uint", 0x09, 4, false },
	{ "System.Int64", "long", 0x0a, 8, true },
	{ "System.UInt64", "ulong", 0x0b, 8, false },
	{ "System.Single", "float", FS_ELEMENT_FLOAT, 4, true },
	{ "System.Double", "double", FS_ELEMENT_DOUBLE, 8, true },
	{ "System.IntPtr", "nint", FS_ELEMENT_NATIVE_INT, 8, true },
	{ "System.UIntPtr", "nuint", FS_ELEMENT_NATIVE_UINT, 8, false },
	{ "System.Decimal", "decimal", FS_ELEMENT_STRUCT, 0, true },
	{ "System.String", "string", FS_ELEMENT_CLASS, 0, false },
	{ "System.Object", "object", FS_ELEMENT_CLASS, 0, false },
	{ 0 },
};

static bool is_word(const char *word, const char *text, size_t length)
{
	return strlen(word) == length && memcmp(word, text, length) == 0;
}

const struct fs_primitive *fs_primitive_named(const char *name, size_t length)
{
	for (const struct fs_primitive *primitive = fs_primitives; primitive->name; primitive++)
		if (is_word(primitive->name, name, length) || is_word(primitive->keyword, name, length))
			return primitive;
	return NULL;
}
