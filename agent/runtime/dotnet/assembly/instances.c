#include "agent/runtime/dotnet/assembly/instances.h"

#include "agent/runtime/dotnet/assembly/entry_points.h"
#include "agent/runtime/dotnet/assembly/names.h"
#include "agent/runtime/dotnet/assembly/signature.h"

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
static uint32_t manifest_module(const struct fs_assembly *assembly)
{
	return assembly->metadata.tables[FS_TABLE_ASSEMBLY_REF].rows + 1;
}

static struct fs_assembly *find_module(struct fs_assembly *assembly, int32_t module,
				       const struct fs_siblings *siblings)
{
	if (module == FS_MODULE_OWN)
		return assembly;
	if (module == FS_MODULE_CORE) /* no other assembly can do without references */
		return manifest_module(assembly) == 1 ? assembly
						      : find_sibling(siblings, "System.Private.CoreLib");
	if (module == FS_MODULE_UNKNOWN)
		return NULL;
	if ((uint32_t)module < manifest_module(assembly))
		return find_referenced(siblings, &assembly->metadata, module);
	struct fs_metadata manifest;
	return fs_metadata_parse(assembly->entry_points->manifest, &manifest)
		       ? find_referenced(siblings, &manifest, module - manifest_module(assembly))
		       : NULL;
}

bool fs_instance_put_method(struct fs_assembly *assembly, uint32_t offset, const struct fs_siblings *siblings,
			    struct fs_buffer *out, struct fs_definition *ret)
{
	struct fs_cursor cursor = { .span = assembly->entry_points->instances, .at = offset };
	struct fs_method_signature signature;
	if (!fs_signature_read_method(&cursor, &signature))
		return false;
	struct fs_assembly *home = find_module(assembly, signature.module, siblings);
	uint32_t row = fs_token_row(signature.method, FS_TABLE_METHOD);
	/* Another build of the sibling would have other rows. */
	if (!home || (signature.owner &&
		      signature.owner != fs_token(FS_TABLE_TYPE, fs_assembly_method_owner(home, row))))
		return false;
	*ret = (struct fs_definition){ home, row };
	return fs_assembly_put_method(home, row, out);
}
