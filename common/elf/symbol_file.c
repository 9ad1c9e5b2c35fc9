#include "common/elf/symbol_file.h"

#include <limits.h>

bool fs_symbol_file_is_shared(const struct fs_elf *elf)
{
	return !elf->segments.count && !elf->parts[FS_ELF_SYMTAB].size && !elf->parts[FS_ELF_TEXT].size &&
	       (elf->parts[FS_ELF_DEBUG_INFO].size || elf->parts[FS_ELF_DEBUG_STR].size);
}

struct fs_error *fs_symbol_file_open(int fd, struct fs_elf **ret)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	FS_AUTO(error) struct fs_error *error = fs_elf_open(fd, &elf);
	if (error && error->code != FS_MALFORMED)
		return fs_take(error);
	if (!elf)
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "it is not an ELF file, or is damaged"),
				       "give an executable, a shared library or a debug file");
	if (!elf->build_id_size)
		return fs_error_remedy(
			fs_error_new(FS_MALFORMED, "it has no build ID, so no frame can be matched to it"),
			"link it with -Wl,--build-id, and deploy that build");
	if (!elf->parts[FS_ELF_SYMTAB].size && !fs_symbol_file_is_shared(elf))
		return fs_error_remedy(
			fs_error_new(FS_MALFORMED, "it has no symbols: it is stripped, or cut short"),
			"give the file as it was before strip, or its debug file");
	*ret = fs_take(elf);
	return NULL;
}

size_t fs_symbol_file_needs(const struct fs_elf *elf, uint8_t id[static FS_ELF_BUILD_ID_MAX])
{
	/* A path, and then the build ID. */
	char link[PATH_MAX] = "";
	size_t size = elf->parts[FS_ELF_DEBUGALTLINK].size;
	if (size >= sizeof link || !fs_elf_read_part(elf, FS_ELF_DEBUGALTLINK, 0, link, size))
		return 0;
	size_t at = strlen(link) + 1;
	if (at >= size || size - at > FS_ELF_BUILD_ID_MAX)
		return 0;
	memcpy(id, link + at, size - at);
	return size - at;
}
