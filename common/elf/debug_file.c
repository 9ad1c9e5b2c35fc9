#include "common/elf/debug_file.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#include "common/base/text.h"

/* Reading more would hold up sampling; programs that large have a build ID. */
#define CHECKSUM_SIZE_MAX (256 * FS_MIB)

struct search {
	const uint8_t *build_id;
	size_t build_id_size;
	enum fs_elf_part needed;
	int root;
	uint32_t checksum;
};

static bool has_checksum(const struct fs_elf *file, uint32_t expected)
{
	if ((uint64_t)file->status.st_size > CHECKSUM_SIZE_MAX)
		return false;
	uint8_t chunk[16 * FS_KIB];
	uLong checksum = 0;
	ssize_t count = 0;
	for (off_t at = 0;
	     (count = pread(file->fd, chunk, sizeof chunk, at)) > 0 && at < file->status.st_size; at += count)
		checksum = crc32(checksum, chunk, (uInt)count);
	return checksum == expected;
}

FS_PRINTF(2, 3) static struct fs_elf *try_path(const struct search *search, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(path, sizeof path, format, args);
	va_end(args);

	int fd = fs_open_regular(search->root, path);
	FS_AUTO(elf) struct fs_elf *file = NULL;
	if (fd < 0 || fs_failed(fs_elf_open(fd, &file)) || !file->parts[search->needed].size)
		return NULL;
	bool matches = search->build_id_size
			       ? file->build_id_size == search->build_id_size &&
					 memcmp(file->build_id, search->build_id, search->build_id_size) == 0
			       : has_checksum(file, search->checksum);
	return matches ? fs_take(file) : NULL;
}

static struct fs_elf *try_build_id(const struct search *search, const char *debug_dir)
{
	char id[2 * FS_ELF_BUILD_ID_MAX + 1];
	fs_text_hex(id, search->build_id, search->build_id_size);
	return search->build_id_size > 1
		       ? try_path(search, "%s/.build-id/%.2s/%s.debug", debug_dir, id, id + 2)
		       : NULL;
}

struct fs_elf *fs_debug_file_find(const struct fs_elf *elf, int root, const char *path, bool is_there,
				  const char *debug_dir)
{
	struct search search = { elf->build_id, elf->build_id_size,
				 elf->parts[FS_ELF_SYMTAB].size ? FS_ELF_DEBUG_INFO : FS_ELF_SYMTAB,
				 .root = root };
	struct fs_elf *found = try_build_id(&search, debug_dir);
	if (found)
		return found;

	/* A file name, padding, and the checksum. */
	char link[NAME_MAX + 9] = "";
	size_t size = elf->parts[FS_ELF_DEBUGLINK].size;
	if (size < 8 || size >= sizeof link || !fs_elf_read_part(elf, FS_ELF_DEBUGLINK, 0, link, size) ||
	    strchr(link, '/'))
		return NULL;
	memcpy(&search.checksum, link + size - sizeof search.checksum, sizeof search.checksum);
	int dir = (int)(fs_path_name(path) - path);
	if (is_there) {
		found = try_path(&search, "%.*s%s", dir, path, link);
		found = found ?: try_path(&search, "%.*s.debug/%s", dir, path, link);
	}
	return found ?: try_path(&search, "%s%.*s%s", debug_dir, dir, path, link);
}

struct fs_elf *fs_debug_file_find_shared(const struct fs_elf *debug, int root, const char *debug_dir)
{
	/* A path, and then the build ID. */
	char link[PATH_MAX] = "";
	size_t size = debug->parts[FS_ELF_DEBUGALTLINK].size;
	if (size >= sizeof link || !fs_elf_read_part(debug, FS_ELF_DEBUGALTLINK, 0, link, size))
		return NULL;
	size_t id_at = strlen(link) + 1;
	if (id_at >= size || size - id_at > FS_ELF_BUILD_ID_MAX)
		return NULL;
	struct search search = { (const uint8_t *)link + id_at, size - id_at, FS_ELF_DEBUG_STR,
				 .root = root };
	struct fs_elf *found = try_build_id(&search, debug_dir);
	const char *place = strstr(link, ".dwz/");
	return found || !place || strstr(place, "/../") ? found
							: try_path(&search, "%s/%s", debug_dir, place);
}
