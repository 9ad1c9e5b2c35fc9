#include "agent/runtime/dotnet/assembly/names.h"

#include "agent/runtime/dotnet/assembly/private.h"
#include "agent/runtime/dotnet/assembly/spelling.h"
#include "common/base/text.h"

enum {
	METHODS_SEARCHED_MAX = 4096,
	OVERLOADS_MAX = 64,
	ATTRIBUTES_MAX = 64,
};

struct naming {
	struct fs_stored_name name; /* first, so that its callback finds the rest */
	const struct fs_metadata *metadata;
	struct fs_arena *arena;
	uint32_t type_rows[FS_NESTING_MAX];
	bool *failed; /* set by the callback */
};

static bool copy_string(const struct naming *naming, uint32_t index, const char **ret)
{
	char text[FS_IDENTIFIER_MAX];
	*ret = fs_metadata_string(naming->metadata, index, text) ? fs_arena_strdup(naming->arena, text)
								 : NULL;
	return *ret;
}

static bool add_generics(const struct naming *naming, uint32_t owner, struct fs_generics *generics)
{
	const struct fs_metadata *metadata = naming->metadata;
	uint32_t at;
	if (!fs_metadata_search(metadata, FS_TABLE_GENERIC, FS_GENERIC_OWNER, owner, &at))
		return false;
	for (; at <= metadata->tables[FS_TABLE_GENERIC].rows && generics->count < FS_GENERICS_MAX; at++) {
		struct fs_row row;
		if (!fs_metadata_row(metadata, FS_TABLE_GENERIC, at, &row))
			return false;
		if (row.cells[FS_GENERIC_OWNER] != owner)
			break;
		if (!copy_string(naming, row.cells[FS_GENERIC_NAME], &generics->names[generics->count++]))
			return false;
	}
	return true;
}

/* How many generic parameters the method has, if the name's have the same from `first` on; else 0. */
static unsigned count_shared(const struct naming *naming, uint32_t method_row, unsigned first)
{
	const struct fs_generics *all = &naming->name.generics;
	struct fs_generics own = { 0 };
	if (!add_generics(naming, fs_token(FS_TABLE_METHOD, method_row), &own)) {
		*naming->failed = true;
		return 0;
	}
	for (unsigned i = 0; i < own.count; i++)
		if (first + i >= all->count || !fs_equal(own.names[i], all->names[first + i]))
			return 0;
	return own.count;
}

/* Nothing records which overload an inner function came from, so take the one that fits best. */
static unsigned count_inherited(const struct fs_stored_name *name, unsigned level, const char *method,
				unsigned first)
{
	const struct naming *naming = (const struct naming *)name;
	uint32_t row = 0, end = 0;
	*naming->failed |= !fs_metadata_methods(naming->metadata, naming->type_rows[level], &row, &end);
	end = FS_MIN(end, row + METHODS_SEARCHED_MAX);
	unsigned best = 0, most = name->generics.count - first;
	for (unsigned overloads = 0; row < end && best < most && overloads < OVERLOADS_MAX; row++) {
		char text[FS_IDENTIFIER_MAX];
		*naming->failed |=
			!fs_metadata_text(naming->metadata, FS_TABLE_METHOD, row, FS_METHOD_NAME, text);
		if (*naming->failed)
			break;
		if (!fs_equal(text, method))
			continue;
		unsigned shared = count_shared(naming, row, first);
		best = FS_MAX(best, shared);
		overloads++;
	}
	return best;
}

static bool describe_type(struct naming *naming, uint32_t type_row)
{
	struct fs_stored_name *name = &naming->name;
	struct fs_row type;
	uint32_t row = type_row;
	do {
		if (name->depth == FS_NESTING_MAX ||
		    !fs_metadata_row(naming->metadata, FS_TABLE_TYPE, row, &type) ||
		    !copy_string(naming, type.cells[FS_TYPE_NAME], &name->types[name->depth]))
			return false;
		naming->type_rows[name->depth++] = row;
		if (!fs_metadata_outer_type(naming->metadata, row, &row))
			return false;
	} while (row);
	return copy_string(naming, type.cells[FS_TYPE_NAMESPACE], &name->space) &&
	       add_generics(naming, fs_token(FS_TABLE_TYPE, type_row), &name->generics);
}

static bool describe_method(struct naming *naming, uint32_t method_row)
{
	struct fs_row method;
	return fs_metadata_row(naming->metadata, FS_TABLE_METHOD, method_row, &method) &&
	       copy_string(naming, method.cells[FS_METHOD_NAME], &naming->name.method) &&
	       add_generics(naming, fs_token(FS_TABLE_METHOD, method_row), &naming->name.generics);
}

/* `method_row` is 0 for the type itself. */
static bool put_name(struct fs_assembly *assembly, uint32_t type_row, uint32_t method_row,
		     struct fs_buffer *out)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	bool failed = false;
	struct naming naming = { .name.count_inherited = count_inherited,
				 .metadata = &assembly->metadata,
				 .arena = &arena,
				 .failed = &failed };
	size_t size = out->size;
	if (!describe_type(&naming, type_row) || (method_row && !describe_method(&naming, method_row)) ||
	    !fs_spell(&naming.name, &arena, out))
		return false;
	if (failed)
		fs_buffer_truncate(out, size);
	return !failed;
}

bool fs_assembly_put_type(struct fs_assembly *assembly, uint32_t type_row, struct fs_buffer *out)
{
	return put_name(assembly, type_row, 0, out);
}

bool fs_assembly_put_method(struct fs_assembly *assembly, uint32_t method_row, struct fs_buffer *out)
{
	return put_name(assembly, fs_assembly_method_owner(assembly, method_row), method_row, out);
}

uint32_t fs_assembly_method_owner(struct fs_assembly *assembly, uint32_t method_row)
{
	return fs_metadata_method_owner(&assembly->metadata, method_row);
}

/* The token of a constructor's type, which only the core library defines itself; or 0. */
static uint32_t attribute_type(const struct fs_metadata *metadata, uint32_t constructor)
{
	struct fs_row reference;
	if (fs_metadata_row(metadata, FS_TABLE_MEMBER_REF, fs_token_row(constructor, FS_TABLE_MEMBER_REF),
			    &reference))
		return reference.cells[FS_MEMBER_REF_PARENT];
	return fs_token(FS_TABLE_TYPE,
			fs_metadata_method_owner(metadata, fs_token_row(constructor, FS_TABLE_METHOD)));
}

static bool is_hiding_attribute(const struct fs_metadata *metadata, uint32_t type)
{
	enum fs_table table = fs_token_row(type, FS_TABLE_TYPE) ? FS_TABLE_TYPE : FS_TABLE_TYPE_REF;
	uint32_t row = fs_token_row(type, table);
	char text[FS_IDENTIFIER_MAX];
	return fs_metadata_text(metadata, table, row, FS_TYPE_NAME, text) &&
	       fs_equal(text, "StackTraceHiddenAttribute") &&
	       fs_metadata_text(metadata, table, row, FS_TYPE_NAMESPACE, text) &&
	       fs_equal(text, "System.Diagnostics");
}

static bool is_marked_hidden(const struct fs_metadata *metadata, uint32_t token)
{
	uint32_t first;
	if (!fs_metadata_search(metadata, FS_TABLE_ATTRIBUTE, FS_ATTRIBUTE_PARENT, token, &first))
		return false;
	for (uint32_t at = first; at < first + ATTRIBUTES_MAX; at++) {
		struct fs_row row;
		if (!fs_metadata_row(metadata, FS_TABLE_ATTRIBUTE, at, &row) ||
		    row.cells[FS_ATTRIBUTE_PARENT] != token)
			break;
		if (is_hiding_attribute(metadata,
					attribute_type(metadata, row.cells[FS_ATTRIBUTE_CONSTRUCTOR])))
			return true;
	}
	return false;
}

bool fs_assembly_method_is_hidden(struct fs_assembly *assembly, uint32_t method_row)
{
	uint32_t owner = fs_assembly_method_owner(assembly, method_row);
	return owner && (is_marked_hidden(&assembly->metadata, fs_token(FS_TABLE_METHOD, method_row)) ||
			 is_marked_hidden(&assembly->metadata, fs_token(FS_TABLE_TYPE, owner)));
}
