#include "agent/runtime/dotnet/assembly/instances.h"

#include "agent/runtime/dotnet/assembly/entry_points.h"
#include "agent/runtime/dotnet/assembly/names.h"
#include "agent/runtime/dotnet/assembly/references.h"
#include "agent/runtime/dotnet/assembly/signature.h"
#include "common/base/text.h"

#define CORE_LIBRARY "System.Private.CoreLib"

static struct fs_assembly *find_sibling(const struct fs_siblings *siblings, const char *name)
{
	return siblings->find ? siblings->find(siblings->context, name) : NULL;
}

static struct fs_assembly *find_referenced(const struct fs_siblings *siblings,
					   const struct fs_metadata *metadata, uint32_t row)
{
	char name[FS_IDENTIFIER_MAX];
	return fs_metadata_text(metadata, FS_TABLE_ASSEMBLY_REF, row, FS_ASSEMBLY_REF_NAME, name)
		       ? find_sibling(siblings, name)
		       : NULL;
}

/* Modules are numbered through the assembly's own references, the manifest, and the manifest's references. */
static int32_t manifest_module(const struct fs_assembly *assembly)
{
	return (int32_t)assembly->metadata.tables[FS_TABLE_ASSEMBLY_REF].rows + 1;
}

static struct fs_assembly *find_module(struct fs_assembly *assembly, int32_t module,
				       const struct fs_siblings *siblings)
{
	if (module == FS_MODULE_OWN ||
	    (module == FS_MODULE_CORE && fs_equal(assembly->file_name, CORE_LIBRARY ".dll")))
		return assembly;
	if (module == FS_MODULE_CORE)
		return find_sibling(siblings, CORE_LIBRARY);
	if (module == FS_MODULE_UNKNOWN)
		return NULL;
	if (module < manifest_module(assembly))
		return find_referenced(siblings, &assembly->metadata, module);
	struct fs_metadata manifest;
	return fs_metadata_parse(assembly->entry_points->manifest, &manifest)
		       ? find_referenced(siblings, &manifest, module - manifest_module(assembly))
		       : NULL;
}

/* The manifest calls the core library by its name, and another module "#:" and its number. */
static int32_t module_of(const struct fs_reference *reference)
{
	char name[FS_IDENTIFIER_MAX];
	uint64_t number;
	if (!fs_metadata_text(reference->from, FS_TABLE_MODULE_REF,
			      fs_token_row(reference->scope, FS_TABLE_MODULE_REF), FS_MODULE_REF_NAME, name))
		return FS_MODULE_UNKNOWN;
	if (fs_starts_with(name, "#:") && fs_parse_uint(name + 2, &number) && number <= FS_ROW_MAX)
		return (int32_t)number;
	return fs_equal(name, CORE_LIBRARY) ? FS_MODULE_CORE : FS_MODULE_UNKNOWN;
}

/* Rows mean nothing outside of the assemblies that ship together, so there the manifest gives names. */
static bool put_by_reference(struct fs_assembly *assembly, uint32_t member_row,
			     const struct fs_siblings *siblings, struct fs_buffer *out,
			     struct fs_definition *ret)
{
	struct fs_metadata manifest;
	struct fs_reference reference;
	if (!fs_metadata_parse(assembly->entry_points->manifest, &manifest) ||
	    !fs_reference_read(&manifest, member_row, &reference))
		return false;
	struct fs_assembly *home = find_module(assembly, module_of(&reference), siblings);
	bool is_alone = false;
	uint32_t row = home ? fs_reference_find(&reference, &home->metadata, &is_alone) : 0;
	*ret = is_alone ? (struct fs_definition){ home, row } : (struct fs_definition){ 0 };
	return row && fs_assembly_put_method(home, row, out);
}

bool fs_instance_put_method(struct fs_assembly *assembly, uint32_t offset, const struct fs_siblings *siblings,
			    struct fs_buffer *out, struct fs_definition *ret)
{
	struct fs_cursor cursor = { .slice = assembly->entry_points->instances, .at = offset };
	struct fs_method_signature signature;
	if (!fs_signature_read_method(&cursor, &signature))
		return false;
	if (signature.module == manifest_module(assembly))
		return put_by_reference(assembly, fs_token_row(signature.method, FS_TABLE_MEMBER_REF),
					siblings, out, ret);
	struct fs_assembly *home = find_module(assembly, signature.module, siblings);
	uint32_t row = fs_token_row(signature.method, FS_TABLE_METHOD);
	/* Another build of the sibling would have other rows. */
	if (!home || (signature.owner &&
		      signature.owner != fs_token(FS_TABLE_TYPE, fs_assembly_method_owner(home, row))))
		return false;
	*ret = (struct fs_definition){ home, row };
	return fs_assembly_put_method(home, row, out);
}
