#include "common/elf/dwarf_type.h"

#include <dwarf.h>

#include "common/base/array.h"
#include "common/base/text.h"

enum {
	DEPTH_MAX = 16,
	CHILDREN_MAX = 4096,
	NAME_MAX_BYTES = 200,
};

/* By the start of the type's name. The pointer is the first thing in its member. */
static const struct {
	const char *name, *text, *length;
} counted_strings[] = {
	{ "basic_string<char,", "_M_dataplus", "_M_string_length" },
	{ "basic_string_view<char,", "_M_str", "_M_len" },
};

/* NULL for void. `ret` may be `die`. */
static Dwarf_Die *type_of(Dwarf_Die *die, Dwarf_Die *ret)
{
	Dwarf_Attribute value;
	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &value), ret);
}

/* Likewise, behind typedefs and qualifiers. */
static Dwarf_Die *plain_type_of(Dwarf_Die *die, Dwarf_Die *ret)
{
	return type_of(die, ret) && dwarf_peel_type(ret, ret) == 0 ? ret : NULL;
}

static bool number_of(Dwarf_Die *die, unsigned attribute, uint64_t *ret)
{
	Dwarf_Attribute value;
	return dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), ret) == 0;
}

static uint64_t count_elements(Dwarf_Die *range)
{
	uint64_t number = 0;
	if (number_of(range, DW_AT_count, &number))
		return number;
	return number_of(range, DW_AT_upper_bound, &number) ? number + 1 : 0;
}

static void put_dimensions(Dwarf_Die *array, struct fs_buffer *out)
{
	Dwarf_Die range;
	for (int more = dwarf_child(array, &range), i = 0; more == 0 && i < DEPTH_MAX;
	     more = dwarf_siblingof(&range, &range), i++)
		fs_buffer_printf(out, "[%.0llu]", (unsigned long long)count_elements(&range));
}

static const char *qualifier(int tag)
{
	return tag == DW_TAG_const_type	     ? "const"
	       : tag == DW_TAG_volatile_type ? "volatile"
	       : tag == DW_TAG_atomic_type   ? "_Atomic"
					     : NULL;
}

static const char *keyword(int tag)
{
	return tag == DW_TAG_structure_type	? "struct "
	       : tag == DW_TAG_union_type	? "union "
	       : tag == DW_TAG_enumeration_type ? "enum "
						: "";
}

static const char *sigil(int tag)
{
	return tag == DW_TAG_pointer_type	     ? "*"
	       : tag == DW_TAG_reference_type	     ? "&"
	       : tag == DW_TAG_rvalue_reference_type ? "&&"
						     : NULL;
}

/* The name of the type of `die`. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX
static void put_name(Dwarf_Die *die, unsigned depth, struct fs_buffer *out)
{
	Dwarf_Die type, inner;
	if (depth == DEPTH_MAX || !type_of(die, &type)) {
		fs_buffer_puts(out, depth == DEPTH_MAX ? "..." : "void");
		return;
	}
	int tag = dwarf_tag(&type), inner_tag = type_of(&type, &inner) ? dwarf_tag(&inner) : 0;
	const char *name = dwarf_diename(&type);
	if (name || *keyword(tag) || tag == DW_TAG_class_type) {
		fs_buffer_printf(out, "%s%.*s", keyword(tag), NAME_MAX_BYTES, name ?: "{...}");
		return;
	}
	/* An array's elements repeat its qualifier. */
	const char *word = inner_tag == DW_TAG_array_type ? NULL : qualifier(tag);
	if (word && !sigil(inner_tag))
		fs_buffer_printf(out, "%s ", word);
	put_name(&type, depth + 1, out);
	if (word && sigil(inner_tag))
		fs_buffer_puts(out, word);
	else if (sigil(tag) && inner_tag == DW_TAG_subroutine_type)
		fs_buffer_printf(out, " (%s)()", sigil(tag));
	else if (sigil(tag))
		fs_buffer_printf(out, "%s%s", sigil(inner_tag) ? "" : " ", sigil(tag));
	else if (tag == DW_TAG_array_type)
		put_dimensions(&type, out);
}

static void describe_base(Dwarf_Die *die, struct fs_value_type *type)
{
	uint64_t encoding = 0;
	number_of(die, DW_AT_encoding, &encoding);
	type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
	bool is_character = encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char;
	if (!type->size || type->size > FS_SCALAR_MAX)
		return;
	if (is_character && type->size == 1)
		type->kind = FS_VALUE_CHARACTER;
	else if (type->is_signed || is_character || encoding == DW_ATE_unsigned || encoding == DW_ATE_UTF)
		type->kind = FS_VALUE_INTEGER;
	else if (encoding == DW_ATE_boolean)
		type->kind = FS_VALUE_BOOLEAN;
	/* Only its name tells long double from other formats of its size. */
	else if (encoding == DW_ATE_float && (type->size == sizeof(float) || type->size == sizeof(double) ||
					      fs_equal(dwarf_diename(die) ?: "", "long double")))
		type->kind = FS_VALUE_REAL;
}

static bool holds_characters(Dwarf_Die *die)
{
	Dwarf_Die element;
	struct fs_value_type type = { 0 };
	if (plain_type_of(die, &element) && dwarf_tag(&element) == DW_TAG_base_type &&
	    number_of(&element, DW_AT_byte_size, &type.size))
		describe_base(&element, &type);
	return type.kind == FS_VALUE_CHARACTER;
}

static struct fs_error *describe_enumeration(struct fs_arena *arena, Dwarf_Die *die,
					     struct fs_value_type *type)
{
	Dwarf_Die child;
	describe_base(plain_type_of(die, &child) ?: die, type);
	FS_AUTO(array) FS_ARRAY(struct fs_enumerator) list = { 0 };
	for (int more = dwarf_child(die, &child), i = 0; more == 0 && i < CHILDREN_MAX;
	     more = dwarf_siblingof(&child, &child), i++) {
		struct fs_enumerator entry = { .name = dwarf_diename(&child) };
		FS_NEED(!entry.name || !number_of(&child, DW_AT_const_value, &entry.value) ||
			fs_array_push(&list, entry));
	}
	FS_NEED(!list.count ||
		(type->enumerators = fs_arena_copy(arena, list.items, list.count * sizeof *list.items)));
	type->enumerator_count = list.count;
	type->kind = type->size && type->size <= sizeof(uint64_t) ? FS_VALUE_ENUMERATION : FS_VALUE_OTHER;
	return NULL;
}

static void describe_array(Dwarf_Die *die, struct fs_value_type *type)
{
	Dwarf_Die range, second;
	if (!holds_characters(die) || dwarf_child(die, &range) != 0 || dwarf_siblingof(&range, &second) == 0)
		return;
	type->size = count_elements(&range);
	type->kind = type->size ? FS_VALUE_CHARACTERS : FS_VALUE_OTHER;
}

static bool find_member(Dwarf_Die *die, const char *name, uint64_t *ret_offset)
{
	Dwarf_Die child;
	for (int more = dwarf_child(die, &child), i = 0; more == 0 && i < CHILDREN_MAX;
	     more = dwarf_siblingof(&child, &child), i++)
		if (dwarf_tag(&child) == DW_TAG_member && fs_equal(dwarf_diename(&child) ?: "", name))
			return number_of(&child, DW_AT_data_member_location, ret_offset);
	return false;
}

static void describe_class(Dwarf_Die *die, struct fs_value_type *type)
{
	for (size_t i = 0; i < FS_COUNT(counted_strings); i++)
		if (fs_starts_with(dwarf_diename(die) ?: "", counted_strings[i].name) &&
		    find_member(die, counted_strings[i].text, &type->text_at) &&
		    find_member(die, counted_strings[i].length, &type->length_at))
			type->kind = FS_VALUE_COUNTED_STRING;
}

static struct fs_error *describe(struct fs_arena *arena, Dwarf_Die *die, struct fs_value_type *type)
{
	int tag = dwarf_tag(die);
	number_of(die, DW_AT_byte_size, &type->size);
	if (tag == DW_TAG_base_type)
		describe_base(die, type);
	else if (tag == DW_TAG_pointer_type)
		type->kind = holds_characters(die) ? FS_VALUE_C_STRING : FS_VALUE_POINTER;
	else if (tag == DW_TAG_array_type)
		describe_array(die, type);
	else if (tag == DW_TAG_class_type || tag == DW_TAG_structure_type)
		describe_class(die, type);
	return tag == DW_TAG_enumeration_type ? describe_enumeration(arena, die, type) : NULL;
}

struct fs_error *fs_dwarf_type(struct fs_arena *arena, Dwarf_Die *variable, const struct fs_value_type **ret)
{
	struct fs_value_type *type;
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	put_name(variable, 0, &name);
	FS_NEED(!name.failed && FS_ARENA_NEW(arena, type, 1) &&
		(type->name = fs_arena_strdup(arena, fs_buffer_text(&name))));
	*ret = type;
	Dwarf_Die die;
	if (!plain_type_of(variable, &die))
		return NULL;
	type->is_reference =
		dwarf_tag(&die) == DW_TAG_reference_type || dwarf_tag(&die) == DW_TAG_rvalue_reference_type;
	return type->is_reference && !plain_type_of(&die, &die) ? NULL : describe(arena, &die, type);
}
