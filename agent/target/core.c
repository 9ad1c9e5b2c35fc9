#include "agent/target/core.h"

#include <elf.h>

#include "agent/target/core_headers.h"
#include "common/base/file.h"

enum {
	SEGMENTS_MAX = 1 << 22
};

static bool read_bytes(const void *context, uint64_t offset, void *out, size_t size)
{
	const struct fs_core *core = context;
	return fs_core_bytes_read(core->bytes, offset, out, size);
}

static struct fs_error *cut_too_early(const struct fs_core *core, const char *path)
{
	return fs_error_remedy(
		fs_error_new(FS_MALFORMED,
			     "%s is %s after %llu bytes, before the registers of its first thread", path,
			     core->bytes->is_damaged ? "damaged" : "truncated",
			     (unsigned long long)core->bytes->size),
		FS_CORE_CUT_REMEDY);
}

static struct fs_error *read_header(const struct fs_core *core, const char *path, struct fs_elf_header *ret)
{
	struct fs_memory bytes = { .read = read_bytes, .context = core };
	char magic[SELFMAG] = "";
	size_t size = FS_MIN(core->bytes->size, SELFMAG);
	if (!fs_memory_read(&bytes, 0, magic, size) || memcmp(magic, ELFMAG, size) != 0)
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "%s is not a core file", path),
				       "give one that the kernel, gcore, coredumpctl dump or fleetstack "
				       "catch --save-core wrote");
	if (!fs_elf_header_read(&bytes, 0, ret))
		return cut_too_early(core, path);
	if (ret->type != ET_CORE)
		return fs_error_remedy(
			fs_error_new(FS_MALFORMED, "%s is a program or a library, not a core file", path),
			"give the core that it left, or the PID at which it runs");
	if (!fs_core_is_native(ret->machine, ret->is_32_bit))
		return fs_error_remedy(fs_error_new(FS_UNSUPPORTED,
						    "%s is the core of another architecture (ELF machine %u)",
						    path, ret->machine),
				       "read it with a debugger for that architecture");
	return NULL;
}

/* A count that does not fit the header is in a section at the very end, which a cut would take. */
static uint64_t count_segments(const struct fs_memory *bytes, const struct fs_elf_header *header)
{
	if (header->segment_count != PN_XNUM)
		return header->segment_count;
	size_t info = header->is_32_bit ? offsetof(Elf32_Shdr, sh_info) : offsetof(Elf64_Shdr, sh_info);
	Elf64_Phdr notes = { 0 };
	fs_elf_segment_read(bytes, 0, header, 0, &notes);
	return fs_memory_word(bytes, header->sections + info, sizeof(Elf64_Word))
		       ?: (notes.p_offset - header->segments) /
				  (header->is_32_bit ? sizeof(Elf32_Phdr) : sizeof notes);
}

static struct fs_error *read_notes(struct fs_core *core, const Elf64_Phdr *segment)
{
	uint64_t there = core->bytes->size - FS_MIN(core->bytes->size, segment->p_offset);
	size_t size = FS_MIN(FS_MIN(segment->p_filesz, there),
			     FS_CORE_NOTES_MAX - FS_MIN(core->arena.used, FS_CORE_NOTES_MAX));
	core->lacks_notes |= size < segment->p_filesz;
	uint8_t *data;
	FS_NEED(FS_ARENA_NEW(&core->arena, data, size + 1));
	return fs_core_bytes_read(core->bytes, segment->p_offset, data, size)
		       ? fs_core_notes_parse_segment(data, size, &core->notes)
		       : NULL;
}

static struct fs_error *read_segments(struct fs_core *core, const struct fs_elf_header *header)
{
	struct fs_memory bytes = { .read = read_bytes, .context = core };
	uint64_t count = count_segments(&bytes, header);
	Elf64_Phdr segment;
	for (size_t i = 0; i < FS_MIN(count, SEGMENTS_MAX); i++) {
		if (!fs_elf_segment_read(&bytes, 0, header, i, &segment)) {
			core->lacks_notes = true;
			break;
		}
		if (segment.p_filesz > UINT64_MAX - segment.p_offset ||
		    segment.p_memsz > UINT64_MAX - segment.p_vaddr)
			continue;
		if (segment.p_filesz)
			core->whole_size = FS_MAX(core->whole_size, segment.p_offset + segment.p_filesz);
		if (segment.p_type == PT_NOTE)
			FS_TRY(read_notes(core, &segment));
		else if (segment.p_type == PT_LOAD && segment.p_memsz)
			FS_NEED(fs_array_push(
				&core->segments,
				(struct fs_core_segment){ segment.p_vaddr, segment.p_memsz, segment.p_offset,
							  FS_MIN(segment.p_filesz, segment.p_memsz),
							  segment.p_flags }));
	}
	fs_array_sort(&core->segments, fs_compare_leading_u64);
	return NULL;
}

struct fs_error *fs_core_open(const char *path, const struct fs_core_options *options, struct fs_core **ret)
{
	FS_AUTO(core) struct fs_core *core = calloc(1, sizeof *core);
	FS_NEED(core);
	FS_TRY(fs_core_bytes_open(path, options->cancel, &core->bytes));
	struct fs_elf_header header = { 0 };
	FS_TRY(read_header(core, path, &header));
	core->notes.is_32_bit = header.is_32_bit;
	FS_TRY(read_segments(core, &header));
	if (!core->notes.threads.count)
		return core->lacks_notes
			       ? cut_too_early(core, path)
			       : fs_error_remedy(fs_error_new(FS_MALFORMED,
							      "%s is damaged: it lists no thread", path),
						 "take the core again");
	FS_TRY(fs_core_find_files(core, options));
	*ret = fs_take(core);
	return NULL;
}

void fs_core_close(struct fs_core *core)
{
	if (!core)
		return;
	FS_ARRAY_EACH(file, &core->files)
		fs_elf_close((*file)->elf);
	fs_array_fini(&core->files);
	fs_array_fini(&core->mappings);
	fs_array_fini(&core->segments);
	fs_cleanup_core_notes(&core->notes);
	fs_core_bytes_close(core->bytes);
	fs_arena_fini(&core->arena);
	free(core);
}

const struct fs_core_segment *fs_core_segment_at(const struct fs_core *core, uint64_t address)
{
	size_t count = fs_array_count_up_to(&core->segments, address);
	const struct fs_core_segment *segment = count ? &core->segments.items[count - 1] : NULL;
	return segment && address - segment->start < segment->size ? segment : NULL;
}

const struct fs_core_mapping *fs_core_mapping_at(const struct fs_core *core, uint64_t address)
{
	size_t count = fs_array_count_up_to(&core->mappings, address);
	return count && address < core->mappings.items[count - 1].end ? &core->mappings.items[count - 1]
								      : NULL;
}

/* How many bytes it read. A page that was dumped may differ from its file, so a cut is never made up for. */
static size_t read_part(const struct fs_core *core, uint64_t address, void *out, size_t size)
{
	const struct fs_core_segment *segment = fs_core_segment_at(core, address);
	if (segment && address - segment->start < segment->dumped) {
		size = FS_MIN(size, segment->dumped - (address - segment->start));
		return fs_core_bytes_read(core->bytes, segment->offset + (address - segment->start), out,
					  size)
			       ? size
			       : 0;
	}
	const struct fs_core_mapping *mapping = fs_core_mapping_at(core, address);
	if (!mapping || !mapping->file->elf)
		return 0;
	size_t next = fs_array_count_up_to(&core->segments, address);
	uint64_t end = next < core->segments.count ? FS_MIN(core->segments.items[next].start, mapping->end)
						   : mapping->end;
	size = FS_MIN(size, end - address);
	return fs_read_at(mapping->file->elf->fd, out, size, mapping->offset + (address - mapping->start))
		       ? size
		       : 0;
}

static bool read_memory(const void *context, uint64_t address, void *out, size_t size)
{
	for (size_t done = 0, part = 0; done < size; done += part)
		if (!(part = read_part(context, address + done, (char *)out + done, size - done)))
			return false;
	return true;
}

struct fs_memory fs_core_memory(const struct fs_core *core)
{
	return (struct fs_memory){ .read = read_memory, .context = core };
}
