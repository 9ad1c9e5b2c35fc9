/* The files that a core names: finding each, and proving that it is the one that was mapped. */
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "agent/target/core.h"
#include "agent/target/core_headers.h"
#include "common/base/file.h"

#include "agent/target/registers.h"
#include "common/base/text.h"
#include "common/elf/debug_file.h"

enum {
	PAGE = 4096,
	HEADERS_MAX = 256,
	OPEN_FILES_MAX = 8192,
};

/* The mappings of one load follow each other, and the first is that of the file's first page. */
static struct fs_error *add_mapping(struct fs_core *core, struct fs_core_mapping mapping, const char *path)
{
	char *trimmed = fs_arena_copy(&core->arena, path, strnlen(path, PATH_MAX - 1));
	FS_NEED(trimmed);
	fs_proc_trim_deleted(trimmed);
	const struct fs_core_mapping *last =
		core->mappings.count ? &core->mappings.items[core->mappings.count - 1] : NULL;
	/* lld maps the first page again for each segment that starts in it, right behind the one before. */
	if (last && fs_equal(last->file->path, trimmed) &&
	    (mapping.offset || (!last->offset && last->end == mapping.start))) {
		mapping.file = last->file;
	} else {
		FS_NEED(FS_ARENA_NEW(&core->arena, mapping.file, 1) &&
			fs_array_push(&core->files, mapping.file));
		*mapping.file =
			(struct fs_core_file){ .path = trimmed, .base = mapping.offset ? 0 : mapping.start };
	}
	FS_NEED(fs_array_push(&core->mappings, mapping));
	return NULL;
}

/* A count and a page size; a start, an end and a page number for each; and then their paths. */
static struct fs_error *list_mappings(struct fs_core *core)
{
	const struct fs_region *note = &core->notes.files;
	struct fs_memory words = { .stack = *note };
	size_t word = fs_word_size(core->notes.is_32_bit);
	uint64_t count = fs_memory_word(&words, 0, word), page = fs_memory_word(&words, word, word);
	if (count > note->size / (3 * word))
		return NULL;
	size_t path_at = (2 + 3 * count) * word;
	for (size_t i = 0; i < count && path_at < note->size; i++) {
		const char *path = (const char *)note->data + path_at;
		size_t at = (2 + 3 * i) * word;
		path_at += strnlen(path, note->size - path_at) + 1;
		struct fs_core_mapping mapping = { .start = fs_memory_word(&words, at, word),
						   .end = fs_memory_word(&words, at + word, word),
						   .offset = fs_memory_word(&words, at + 2 * word, word) *
							     page };
		if (path_at <= note->size && mapping.start < mapping.end)
			FS_TRY(add_mapping(core, mapping, path));
	}
	fs_array_sort(&core->mappings, fs_compare_leading_u64);
	return NULL;
}

/* False if the first page is not that of an ELF file. */
static bool read_build_id(const struct fs_memory *memory, struct fs_core_file *file)
{
	struct fs_elf_header header;
	Elf64_Phdr segment;
	if (!fs_elf_header_read(memory, file->base, &header))
		return false;
	for (size_t i = 0; i < FS_MIN(header.segment_count, HEADERS_MAX) && !file->build_id_size &&
			   fs_elf_segment_read(memory, file->base, &header, i, &segment);
	     i++) {
		uint8_t notes[PAGE];
		size_t size = FS_MIN(segment.p_filesz, sizeof notes), at = 0;
		if (segment.p_type != PT_NOTE ||
		    !fs_memory_read(memory, file->base + segment.p_offset, notes, size))
			continue;
		file->build_id_size = fs_elf_find_build_id(notes, size, segment.p_align, &at);
		memcpy(file->build_id, notes + at, file->build_id_size);
	}
	return true;
}

static bool looks_alike(const struct fs_core *core, const struct fs_core_file *file, const struct fs_elf *elf)
{
	struct fs_memory memory = fs_core_memory(core);
	uint8_t dumped[PAGE], own[PAGE];
	size_t size = FS_MIN(PAGE, (uint64_t)elf->status.st_size);
	const struct timespec *changed = &elf->status.st_mtim, *written = &core->bytes->written;
	return (FS_COMPARE(changed->tv_sec, written->tv_sec)
			?: FS_COMPARE(changed->tv_nsec, written->tv_nsec)) <= 0 &&
	       fs_memory_read(&memory, file->base, dumped, size) && fs_read_at(elf->fd, own, size, 0) &&
	       memcmp(dumped, own, size) == 0;
}

FS_PRINTF(3, 4) static void try_path(struct fs_core *core, struct fs_core_file *file, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(path, sizeof path, format, arguments);
	va_end(arguments);
	int fd = file->elf ? -1 : fs_open_regular(AT_FDCWD, path);
	if (fd < 0)
		return;
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	if (fs_equal(path, file->path))
		file->trust = FS_CORE_CHANGED;
	if (fs_failed(fs_elf_open(fd, &elf)) || elf->lacks_code ||
	    !(file->build_id_size ? elf->build_id_size == file->build_id_size &&
					    memcmp(elf->build_id, file->build_id, file->build_id_size) == 0
				  : looks_alike(core, file, elf)) ||
	    !(file->found = fs_arena_strdup(&core->arena, path)))
		return;
	file->trust = file->build_id_size ? FS_CORE_VERIFIED : FS_CORE_LOOKS_ALIKE;
	file->elf = fs_take(elf);
}

static void look_for(struct fs_core *core, struct fs_core_file *file, const struct fs_core_options *options)
{
	char id[2 * FS_ELF_BUILD_ID_MAX + 1];
	fs_text_hex(id, file->build_id, file->build_id_size);
	file->trust = FS_CORE_MISSING;
	if (file->is_executable)
		try_path(core, file, "%s", options->executable);
	try_path(core, file, "%s", file->path);
	for (size_t i = 0; i <= options->debug_dir_count; i++) {
		const char *dir = i < options->debug_dir_count ? options->debug_dirs[i] : FS_SYSTEM_DEBUG_DIR;
		if (file->build_id_size > 1) {
			try_path(core, file, "%s/.build-id/%.2s/%s", dir, id, id + 2);
			try_path(core, file, "%s/.build-id/%.2s/%s.debug", dir, id, id + 2);
		}
		try_path(core, file, "%s/%s", dir, file->path);
		try_path(core, file, "%s/%s", dir, fs_path_name(file->path));
	}
}

struct fs_error *fs_core_find_files(struct fs_core *core, const struct fs_core_options *options)
{
	FS_TRY(list_mappings(core));
	const struct fs_core_mapping *program =
		fs_core_mapping_at(core, fs_core_notes_auxiliary(&core->notes, AT_ENTRY));
	if (program)
		program->file->is_executable = true;
	struct fs_memory memory = fs_core_memory(core);
	size_t searched = 0;
	FS_ARRAY_EACH(entry, &core->files) {
		struct fs_core_file *file = *entry;
		uint8_t first_page[PAGE];
		if (!file->base || !fs_memory_read(&memory, file->base, first_page, sizeof first_page))
			file->trust = FS_CORE_UNVERIFIABLE;
		else if (read_build_id(&memory, file) && searched++ < OPEN_FILES_MAX)
			look_for(core, file, options);
	}
	return NULL;
}

/* gcore writes no segment for what it leaves out, so only the file can say whether that was code. */
static bool is_code(const struct fs_core *core, const struct fs_core_mapping *mapping)
{
	const struct fs_core_segment *segment = fs_core_segment_at(core, mapping->start);
	const struct fs_elf *elf = mapping->file->elf;
	uint64_t bias = 0;
	if (segment)
		return segment->flags & PF_X;
	return !elf || fs_elf_load_bias(elf, mapping->start, mapping->offset, &bias);
}

static struct fs_error *map_file(const struct fs_core_mapping *mapping, struct fs_modules *modules,
				 struct fs_target *target)
{
	const struct fs_core_file *file = mapping->file;
	/* No file has this inode, so whatever is at the path does not count. */
	struct fs_proc_mapping mapped = { .start = mapping->start,
					  .end = mapping->end,
					  .offset = mapping->offset,
					  .inode = UINT64_MAX,
					  .executable = true,
					  .path = file->path };
	struct fs_file_source source = { .fd = -1, .root = -1, .found_at = file->found };
	if (file->elf) {
		source.fd = file->elf->fd;
		mapped.device = file->elf->status.st_dev;
		mapped.inode = file->elf->status.st_ino;
	}
	return fs_target_map(target, modules, &mapped, &source, file->is_executable);
}

struct fs_error *fs_core_load_target(const struct fs_core *core, struct fs_modules *modules,
				     struct fs_target *target)
{
	struct fs_memory memory = fs_core_memory(core);
	struct fs_file_source source = { .fd = -1, .root = -1, .memory = &memory, .is_foreign = true };
	uint64_t vdso = fs_core_notes_auxiliary(&core->notes, AT_SYSINFO_EHDR);
	FS_ARRAY_EACH(segment, &core->segments) {
		struct fs_proc_mapping mapped = { .start = segment->start,
						  .end = segment->start + segment->size,
						  .executable = true,
						  .path = segment->start == vdso ? "[vdso]" : "" };
		if ((segment->flags & PF_X) && !fs_core_mapping_at(core, segment->start))
			FS_TRY(fs_target_map(target, modules, &mapped, &source, false));
	}
	FS_ARRAY_EACH(mapping, &core->mappings)
		if (is_code(core, mapping))
			FS_TRY(map_file(mapping, modules, target));
	return NULL;
}
