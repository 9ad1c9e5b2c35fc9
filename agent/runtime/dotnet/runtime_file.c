#include "agent/runtime/dotnet/runtime_file.h"

#include <elf.h>
#include <stdio.h>

#include "agent/runtime/dotnet/code_x86_64.h"
#include "common/base/file.h"
#include "common/base/map.h"
#include "common/base/text.h"
#include "common/elf/symbols.h"

#define VERSION_MARK "@(#)Version "
#define PART_MAX (4 * FS_MIB)
#define EXPORTS_MAX (64 * FS_KIB)

enum {
	FILES_KNOWN_MAX = 512,
	NAME_BYTES = 24,
};

/* The caller frees it. NULL if it is larger than `max`. It ends in a NUL. */
static char *copy_range(const struct fs_elf *elf, const struct fs_elf_range *range, size_t max)
{
	FS_AUTO(free) char *copy = range->size > max ? NULL : calloc(1, range->size + 1);
	return copy && fs_read_at(elf->fd, copy, range->size, range->offset) ? fs_take(copy) : NULL;
}

/* Every program is asked, so this reads little. */
static bool exports_globals(const struct fs_elf *elf)
{
	const struct fs_elf_range *range = &elf->parts[FS_ELF_DYNSTR];
	FS_AUTO(free) char *names = copy_range(elf, range, EXPORTS_MAX);
	return names && memmem(names, range->size, FS_DOTNET_GLOBALS, sizeof FS_DOTNET_GLOBALS);
}

bool fs_version_text_find(const void *data, size_t size, char out[static FS_VERSION_TEXT_MAX])
{
	const char *mark = size ? memmem(data, size, VERSION_MARK, strlen(VERSION_MARK)) : NULL;
	if (!mark)
		return false;
	mark += strlen(VERSION_MARK);
	size_t rest = size - (size_t)(mark - (const char *)data);
	snprintf(out, FS_VERSION_TEXT_MAX, "%.*s", (int)FS_MIN(rest, FS_VERSION_TEXT_MAX), mark);
	return true;
}

static void find_version(const struct fs_elf *elf, struct fs_runtime_file *out)
{
	for (size_t i = elf->segments.count; i--;) {
		const struct fs_elf_segment *segment = &elf->segments.items[i];
		FS_AUTO(free)
		char *data = segment->executable ? NULL : copy_range(elf, &segment->range, PART_MAX);
		if (data && fs_version_text_find(data, segment->range.size, out->version_text))
			break;
	}
	out->version = (unsigned)strtoul(out->version_text, NULL, 10);
}

static bool is_code(const struct fs_elf *elf, uint64_t address)
{
	FS_ARRAY_EACH(segment, &elf->segments)
		if (segment->executable && address - segment->range.address < segment->range.size)
			return true;
	return false;
}

/* The table of functions that managed code calls directly has each one's address, and then its name's. */
static void find_functions(const struct fs_elf *elf, struct fs_runtime_file *out)
{
	const struct fs_elf_range *range = &elf->parts[FS_ELF_RELA_DYN];
	FS_AUTO(free) Elf64_Rela *relocations = (Elf64_Rela *)copy_range(elf, range, PART_MAX);
	size_t fail_fasts = 0;
	for (size_t i = 1; relocations && i < range->size / sizeof *relocations; i++) {
		const Elf64_Rela *function = &relocations[i - 1], *text = &relocations[i];
		char name[NAME_BYTES] = "";
		uint8_t code[FS_GETTER_SIZE];
		uint64_t start = (uint64_t)function->r_addend;
		if (text->r_offset != function->r_offset + sizeof start || !is_code(elf, start) ||
		    is_code(elf, (uint64_t)text->r_addend) ||
		    !fs_elf_read(elf, (uint64_t)text->r_addend, name, sizeof name - 1))
			continue;
		if (fs_equal(name, "FailFast") && fail_fasts < FS_FAIL_FASTS_MAX)
			out->fail_fasts[fail_fasts++] = start;
		if (fs_equal(name, "GetExceptionCount") && fs_elf_read(elf, start, code, sizeof code))
			out->throw_counter = fs_code_getter_variable(code, start);
	}
}

bool fs_runtime_file_read(struct fs_elf *elf, struct fs_runtime_file *ret)
{
	static struct fs_map known;
	if (!elf->is_64_bit)
		return false;
	uint64_t key[] = { elf->status.st_dev, elf->status.st_ino, (uint64_t)elf->status.st_ctim.tv_sec,
			   (uint64_t)elf->status.st_ctim.tv_nsec };
	if (fs_map_count(&known) > FILES_KNOWN_MAX)
		fs_map_fini(&known);
	bool added = false;
	struct fs_runtime_file *file = fs_map_put(&known, key, sizeof key, sizeof *file, &added);
	if (!file)
		return false;
	if (added && !fs_elf_has_changed(elf) && exports_globals(elf) &&
	    (file->globals = fs_symbol_address(elf, FS_DOTNET_GLOBALS))) {
		find_version(elf, file);
		find_functions(elf, file);
	}
	*ret = *file;
	return file->globals;
}
