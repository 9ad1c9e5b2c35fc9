#include "agent/runtime/dotnet/assembly/members.h"

#include "agent/runtime/dotnet/assembly/private.h"
#include "common/base/text.h"

enum {
	BODY_TINY = 2,
	BODY_FAT_SIZE = 12,
	BODY_SIZE_MAX = 1 << 20,
	IL_LDARG_0 = 0x02,
	IL_STLOC_0 = 0x0a,
	IL_LDC_0 = 0x16,
	IL_LDC_MAX = 8,
	IL_LDC_BYTE = 0x1f,
	IL_LDC_WORD = 0x20,
	IL_DUP = 0x25,
	IL_STFLD = 0x7d,
};

void fs_field_put_spelled(struct fs_buffer *out, const char *stored)
{
	const char *end = *stored == '<' && stored[1] != '>' ? strrchr(stored, '>') : NULL;
	if (end)
		fs_buffer_append(out, stored + 1, (size_t)(end - stored) - 1);
	else
		fs_buffer_puts(out, fs_equal(stored, "<>4__this") ? "this" : stored);
}

bool fs_assembly_put_field(struct fs_assembly *assembly, uint32_t field_row, struct fs_buffer *out)
{
	char name[FS_IDENTIFIER_MAX];
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *clean =
		fs_metadata_text(&assembly->metadata, FS_TABLE_FIELD, field_row, FS_FIELD_NAME, name)
			? fs_text_clean(&arena, name, FS_IDENTIFIER_MAX)
			: NULL;
	if (clean)
		fs_field_put_spelled(out, clean);
	return clean;
}

uint32_t fs_assembly_find_method(struct fs_assembly *assembly, uint32_t type_row, const char *name)
{
	char found[FS_IDENTIFIER_MAX];
	uint32_t row = 0, end = 0;
	if (!fs_metadata_methods(&assembly->metadata, type_row, &row, &end))
		return 0;
	for (;
	     row < end && fs_metadata_text(&assembly->metadata, FS_TABLE_METHOD, row, FS_METHOD_NAME, found);
	     row++)
		if (fs_equal(found, name))
			return row;
	return 0;
}

static struct fs_slice body_of(const struct fs_assembly *assembly, uint32_t method_row)
{
	struct fs_row method = { 0 };
	fs_metadata_row(&assembly->metadata, FS_TABLE_METHOD, method_row, &method);
	struct fs_cursor cursor = { .slice = fs_pe_from(&assembly->image, method.cells[FS_METHOD_RVA]) };
	uint8_t first = fs_cursor_byte(&cursor);
	if ((first & 3) == BODY_TINY)
		return fs_slice_part(cursor.slice, 1, first >> 2);
	cursor.at = sizeof(uint32_t);
	return fs_slice_part(cursor.slice, BODY_FAT_SIZE, fs_cursor_fixed(&cursor, sizeof(uint32_t)));
}

/* The compiler writes `this.state = local = N` just before each suspension. */
bool fs_assembly_find_await(struct fs_assembly *assembly, uint32_t method_row, int32_t state,
			    uint32_t *ret_offset)
{
	const uint8_t store[] = { IL_DUP, IL_STLOC_0, IL_STFLD };
	uint8_t code[2 + sizeof state + sizeof store] = { IL_LDARG_0, (uint8_t)(IL_LDC_0 + (uint32_t)state) };
	size_t size = 2;
	if (state > IL_LDC_MAX) {
		size_t width = state > INT8_MAX ? sizeof state : 1;
		code[1] = state > INT8_MAX ? IL_LDC_WORD : IL_LDC_BYTE;
		memcpy(code + size, &state, width);
		size += width;
	}
	memcpy(code + size, store, sizeof store);
	size += sizeof store;
	struct fs_slice slice = body_of(assembly, method_row);
	FS_AUTO(free)
	uint8_t *body = state >= 0 ? fs_slice_dup(slice, BODY_SIZE_MAX) : NULL;
	const uint8_t *found = body ? memmem(body, slice.size, code, size) : NULL;
	if (!found)
		return false;
	*ret_offset = (uint32_t)(found - body);
	return !memmem(found + 1, slice.size - *ret_offset - 1, code, size);
}
