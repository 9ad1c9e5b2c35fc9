#include "agent/runtime/dotnet/assembly/private.h"

#include "common/base/hash.h"
#include "common/base/text.h"

enum {
	PAGE = 4096,
	ALIGNMENT = 16, /* a single-file program aligns its assemblies to 64 bytes; older ones to 16 */
	LOOK_BACK_MAX = 256 << 20,
	CANDIDATES_MAX = 1024,
	FILE_NAME_MAX = 255,
};

struct search {
	const struct fs_memory *bytes;
	uint64_t position;
	bool may_be_loaded;
	unsigned candidates;
};

/*
 * A section is mapped in whole pages, so one that starts in the file's first page brings a second copy of the
 * headers with it. That copy passes for a flat image. This replaces it with the loaded one.
 */
static bool find_loaded_around(struct fs_pe_image *image)
{
	for (unsigned i = 0; i < image->section_count; i++) {
		const struct fs_image_section *section = &image->sections[i];
		struct fs_pe_image loaded;
		if (section->offset < PAGE && section->rva > section->offset &&
		    fs_pe_parse(image->memory, image->start + section->offset - section->rva, true,
				&loaded) &&
		    image->start - loaded.start < loaded.size) {
			*image = loaded;
			return true;
		}
	}
	return false;
}

static bool try_start(struct search *search, uint64_t start, struct fs_assembly_place *ret)
{
	struct fs_pe_image image;
	search->candidates++;
	/* The first page of a loaded image is that of its file, so a small one also passes for flat. */
	bool is_loaded = search->may_be_loaded && fs_pe_parse(search->bytes, start, true, &image);
	if (!is_loaded && !fs_pe_parse(search->bytes, start, false, &image))
		return false;
	is_loaded = is_loaded || (search->may_be_loaded && find_loaded_around(&image));
	if (search->position - image.start >= image.size)
		return false;
	*ret = (struct fs_assembly_place){ image.start, image.start + image.size, is_loaded };
	return true;
}

/* Both ends are aligned, included, and in one page. */
static bool try_page(struct search *search, uint64_t low, uint64_t high, struct fs_assembly_place *ret)
{
	uint8_t page[PAGE];
	if (!fs_memory_read(search->bytes, low, page, high - low + 2))
		return false;
	for (int at = (int)(high - low); at >= 0; at -= ALIGNMENT)
		if (page[at] == 'M' && page[at + 1] == 'Z' && try_start(search, low + at, ret))
			return true;
	return false;
}

bool fs_assembly_locate(const struct fs_memory *bytes, uint64_t position, uint64_t floor, bool may_be_loaded,
			struct fs_assembly_place *ret)
{
	struct search search = { bytes, position, may_be_loaded, 0 };
	if (position < floor)
		return false;
	if (try_start(&search, floor, ret))
		return true;
	floor = position - FS_MIN(position - floor, (uint64_t)LOOK_BACK_MAX);
	uint64_t high = position - position % ALIGNMENT;
	while (high >= floor && search.candidates < CANDIDATES_MAX) {
		uint64_t low = FS_MAX(high - high % PAGE, floor + -floor % ALIGNMENT);
		if (try_page(&search, low, high, ret))
			return true;
		if (low < ALIGNMENT)
			break;
		high = low - ALIGNMENT;
	}
	return false;
}

static bool identify_module(struct fs_assembly *assembly, char name[static FS_IDENTIFIER_MAX])
{
	struct fs_metadata *metadata = &assembly->metadata;
	struct fs_row module;
	const uint64_t size = sizeof assembly->version_id;
	return fs_metadata_parse(fs_pe_slice(&assembly->image, assembly->image.metadata), metadata) &&
	       fs_metadata_row(metadata, FS_TABLE_MODULE, 1, &module) &&
	       fs_metadata_string(metadata, module.cells[FS_MODULE_NAME], name) &&
	       fs_slice_read(metadata->guids, (module.cells[FS_MODULE_VERSION_ID] - 1) * size,
			     assembly->version_id, size);
}

/* It has no id of its own, but its headers hold a time stamp and every section's size. */
static bool identify_composite(struct fs_assembly *assembly, char name[static FS_IDENTIFIER_MAX])
{
	uint8_t headers[512];
	struct fs_slice own_name = fs_pe_from(&assembly->image, assembly->image.own_name);
	if (!own_name.size ||
	    !fs_memory_read(&assembly->bytes, assembly->image.start, headers, sizeof headers))
		return false;
	memcpy(assembly->version_id, fs_hash_bytes(headers, sizeof headers).bytes,
	       sizeof assembly->version_id);
	return fs_memory_text(&assembly->bytes, own_name.start, name, FS_IDENTIFIER_MAX);
}

static struct fs_error *set_file_name(struct fs_assembly *assembly, const char *name)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *clean = fs_text_clean(&arena, name, FILE_NAME_MAX);
	FS_NEED(clean && (assembly->file_name = strdup(clean)));
	return NULL;
}

struct fs_error *fs_assembly_open(const struct fs_memory *bytes, const struct fs_assembly_place *place,
				  struct fs_assembly **ret)
{
	FS_AUTO(assembly) struct fs_assembly *assembly = calloc(1, sizeof *assembly);
	FS_NEED(assembly);
	assembly->bytes = *bytes;
	if (!fs_pe_parse(&assembly->bytes, place->start, place->is_loaded, &assembly->image))
		return fs_error_new(FS_MALFORMED, "not a .NET assembly");
	char name[FS_IDENTIFIER_MAX];
	if (!(assembly->image.metadata.size ? identify_module : identify_composite)(assembly, name))
		return fs_error_new(FS_MALFORMED, "the assembly's metadata cannot be read");
	FS_TRY(set_file_name(assembly, name));
	*ret = fs_take(assembly);
	return NULL;
}

struct fs_error *fs_assembly_open_emitted(const struct fs_memory *bytes, uint64_t metadata, uint32_t size,
					  const char *file_name, struct fs_assembly **ret)
{
	FS_AUTO(assembly) struct fs_assembly *assembly = calloc(1, sizeof *assembly);
	FS_NEED(assembly);
	assembly->bytes = *bytes;
	assembly->image.memory = &assembly->bytes;
	if (!fs_metadata_parse((struct fs_slice){ &assembly->bytes, metadata, size }, &assembly->metadata))
		return fs_error_new(FS_MALFORMED, "the assembly's metadata cannot be read");
	FS_TRY(set_file_name(assembly, file_name));
	*ret = fs_take(assembly);
	return NULL;
}

void fs_assembly_close(struct fs_assembly *assembly)
{
	if (!assembly)
		return;
	free(assembly->entry_points);
	free(assembly->file_name);
	free(assembly);
}

const char *fs_assembly_file_name(const struct fs_assembly *assembly)
{
	return assembly->file_name;
}

const uint8_t *fs_assembly_version_id(const struct fs_assembly *assembly)
{
	return assembly->version_id;
}

bool fs_assembly_rva(const struct fs_assembly *assembly, uint64_t position, uint32_t *ret)
{
	const struct fs_pe_image *image = &assembly->image;
	for (unsigned i = 0; i < image->section_count; i++) {
		uint64_t into = position - image->start - image->sections[i].offset;
		if (into < image->sections[i].size) {
			*ret = image->sections[i].rva + (uint32_t)into;
			return true;
		}
	}
	return false;
}

bool fs_assembly_read(const struct fs_assembly *assembly, uint32_t rva, void *out, size_t size)
{
	return fs_pe_read(&assembly->image, rva, out, size);
}
