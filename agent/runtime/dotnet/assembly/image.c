#include "agent/runtime/dotnet/assembly/image.h"

enum {
	MACHINE_LINUX_X86_64 = 0xfd1d,
	MAGIC_PE32 = 0x10b,
	MAGIC_PE32_PLUS = 0x20b,
};

enum {
	DIRECTORY_EXPORTS = 0,
	DIRECTORY_FUNCTIONS = 3,
	DIRECTORY_DEBUG = 6,
	DIRECTORY_CLI = 14,
	DIRECTORY_COUNT,
};

struct file_header {
	char signature[4];
	uint16_t machine, section_count;
	uint32_t unused[3];
	uint16_t optional_size, flags;
};

struct section_header {
	char name[8];
	uint32_t loaded_size, rva, stored_size, offset;
	uint32_t unused[4];
};

struct cli_header {
	uint32_t size, version;
	struct fs_extent metadata;
	uint32_t unused[12];
	struct fs_extent precompiled;
};

struct export_directory {
	uint32_t unused[3];
	uint32_t own_name, first_ordinal, address_count, name_count, addresses, names, ordinals;
};

struct fs_slice fs_pe_from(const struct fs_pe_image *image, uint32_t rva)
{
	for (unsigned i = 0; i < image->section_count; i++) {
		const struct fs_image_section *section = &image->sections[i];
		uint32_t into = rva - section->rva;
		if (rva >= section->rva && into < section->size)
			return (struct fs_slice){ image->memory, image->start + section->offset + into,
						  section->size - into };
	}
	return (struct fs_slice){ 0 };
}

static bool read_sections(struct fs_pe_image *image, uint64_t position, unsigned count, bool is_loaded)
{
	struct section_header headers[FS_IMAGE_SECTIONS_MAX];
	if (!count || count > FS_COUNT(headers) ||
	    !fs_memory_read(image->memory, position, headers, count * sizeof *headers))
		return false;
	for (const struct section_header *header = headers; header < headers + count; header++) {
		uint32_t offset = is_loaded ? header->rva : header->offset;
		uint64_t end = (uint64_t)offset + (is_loaded ? header->loaded_size : header->stored_size);
		image->size = FS_MAX(image->size, end);
		image->sections[image->section_count++] =
			(struct fs_image_section){ header->rva,
						   FS_MIN(header->loaded_size, header->stored_size), offset };
	}
	return image->size <= UINT64_MAX - image->start;
}

static bool has_bytes(const struct fs_pe_image *image, uint32_t rva, const char *expected, size_t size)
{
	char found[16];
	return fs_pe_read(image, rva, found, size) && memcmp(found, expected, size) == 0;
}

static bool read_cli_header(struct fs_pe_image *image, uint32_t rva)
{
	struct cli_header header;
	if (!fs_pe_read(image, rva, &header, sizeof header) || header.size != sizeof header)
		return false;
	image->metadata = header.metadata;
	image->precompiled = header.precompiled;
	return header.metadata.size && has_bytes(image, header.metadata.rva, "BSJB", 4);
}

/* A composite image exports one symbol, which is its ReadyToRun header. */
static bool read_exports(struct fs_pe_image *image, uint32_t rva)
{
	struct export_directory exports;
	uint32_t name;
	if (!fs_pe_read(image, rva, &exports, sizeof exports))
		return false;
	image->own_name = exports.own_name;
	return fs_pe_read(image, exports.names, &name, sizeof name) &&
	       has_bytes(image, name, "RTR_HEADER", sizeof "RTR_HEADER") &&
	       fs_pe_read(image, exports.addresses, &image->precompiled.rva, sizeof(uint32_t));
}

static bool read_directories(const struct fs_memory *memory, uint64_t optional_header,
			     struct fs_extent ret[static DIRECTORY_COUNT])
{
	uint64_t magic = fs_memory_word(memory, optional_header, 2);
	return (magic == MAGIC_PE32 || magic == MAGIC_PE32_PLUS) &&
	       fs_memory_read(memory, optional_header + (magic == MAGIC_PE32 ? 96 : 112), ret,
			      DIRECTORY_COUNT * sizeof *ret);
}

bool fs_pe_parse(const struct fs_memory *memory, uint64_t start, bool is_loaded, struct fs_pe_image *ret)
{
	uint32_t stub[16]; /* the header for MS-DOS, whose last word leads to the real one */
	struct file_header header;
	if (!fs_memory_read(memory, start, stub, sizeof stub) || memcmp(stub, "MZ", 2) != 0 ||
	    !fs_memory_read(memory, start + stub[15], &header, sizeof header) ||
	    memcmp(header.signature, "PE\0", 4) != 0)
		return false;
	uint64_t optional_header = start + stub[15] + sizeof header;
	struct fs_extent directories[DIRECTORY_COUNT];
	if (!read_directories(memory, optional_header, directories))
		return false;
	*ret = (struct fs_pe_image){ .memory = memory,
				     .start = start,
				     .is_for_this_system = header.machine == MACHINE_LINUX_X86_64,
				     .functions = directories[DIRECTORY_FUNCTIONS],
				     .debug = directories[DIRECTORY_DEBUG] };
	if (!read_sections(ret, optional_header + header.optional_size, header.section_count, is_loaded))
		return false;
	return directories[DIRECTORY_CLI].size ? read_cli_header(ret, directories[DIRECTORY_CLI].rva)
					       : read_exports(ret, directories[DIRECTORY_EXPORTS].rva);
}
