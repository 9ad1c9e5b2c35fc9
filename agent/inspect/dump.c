#include "agent/inspect/dump.h"

#include <errno.h>
#include <stdio.h>

#include "agent/inspect/dump_notes.h"
#include "agent/target/registers.h"
#include "common/base/file.h"
#include "common/base/procfs.h"
#include "common/base/sparse.h"
#include "common/base/text.h"

#define PAGE (4 * FS_KIB)
#define CHUNK (1 * FS_MIB)
#define SMAPS_MAX (1024 * FS_MIB)
/* Of an entry of /proc/PID/pagemap: present, or swapped. */
#define PAGE_EXISTS (UINT64_C(3) << 62)

enum {
	PAGES_PER_LOOK = 8192
};

struct area {
	struct fs_proc_mapping mapping;
	bool deleted, shared, huge, excluded;
	bool written; /* it has pages of its own */
};

struct dump {
	const struct fs_dump_source *source;
	int out, proc, memory, pagemap;
	bool is_32_bit;
	struct fs_buffer smaps, notes;
	FS_ARRAY(struct area) areas;
	FS_ARRAY(Elf64_Phdr) segments; /* the notes, and then one for each area */
};

static void fs_cleanup_dump(struct dump *dump)
{
	fs_cleanup_fd(&dump->proc);
	fs_cleanup_fd(&dump->memory);
	fs_cleanup_fd(&dump->pagemap);
	fs_buffer_fini(&dump->smaps);
	fs_buffer_fini(&dump->notes);
	fs_array_fini(&dump->areas);
	fs_array_fini(&dump->segments);
}

static void take_detail(struct area *area, const char *line)
{
	if (fs_starts_with(line, "Anonymous:") || fs_starts_with(line, "Swap:")) {
		area->written |= strtoull(strchr(line, ':') + 1, NULL, 10) > 0;
	} else if (fs_starts_with(line, "VmFlags:")) {
		area->shared = strstr(line, " sh");
		area->huge = strstr(line, " ht");
		area->excluded = strstr(line, " dd") || strstr(line, " io");
	}
}

static struct fs_error *read_areas(struct dump *dump)
{
	FS_TRY(fs_file_read(dump->proc, "smaps", SMAPS_MAX, &dump->smaps));
	for (char *rest = (char *)dump->smaps.data, *line; (line = fs_text_next_line(&rest));) {
		struct area area = { .deleted = fs_ends_with(line, " (deleted)") };
		bool is_detail = *line >= 'A' && *line <= 'Z';
		if (is_detail && dump->areas.count)
			take_detail(&dump->areas.items[dump->areas.count - 1], line);
		else if (fs_proc_next_mapping(&line, &area.mapping))
			FS_NEED(fs_array_push(&dump->areas, area));
	}
	return dump->areas.count ? NULL : fs_error_new(FS_GONE, "the process has ended");
}

/* The kernel's vma_dump_size. */
static uint64_t dumped_size(const struct dump *dump, const struct area *area)
{
	const struct fs_proc_mapping *mapping = &area->mapping;
	uint64_t whole = mapping->end - mapping->start;
	if (area->excluded)
		return 0;
	if (area->shared)
		return area->deleted && !area->huge ? whole : 0;
	if (area->written || area->huge || fs_equal(mapping->path, "[vdso]"))
		return whole;
	/* A file's first page has its build ID. */
	char magic[SELFMAG];
	return mapping->inode && !mapping->offset && mapping->readable &&
			       fs_read_at(dump->memory, magic, sizeof magic, mapping->start) &&
			       memcmp(magic, ELFMAG, SELFMAG) == 0
		       ? PAGE
		       : 0;
}

static struct fs_error *put_file_note(struct dump *dump)
{
	size_t word = fs_word_size(dump->is_32_bit);
	FS_AUTO(buffer) struct fs_buffer body = { 0 };
	uint64_t count = 0;
	FS_ARRAY_EACH(area, &dump->areas)
		count += area->mapping.inode != 0;
	fs_buffer_append(&body, &count, word);
	fs_buffer_append(&body, &(uint64_t){ PAGE }, word);
	FS_ARRAY_EACH(area, &dump->areas) {
		uint64_t place[] = { area->mapping.start, area->mapping.end, area->mapping.offset / PAGE };
		for (size_t i = 0; area->mapping.inode && i < FS_COUNT(place); i++)
			fs_buffer_append(&body, &place[i], word);
	}
	FS_ARRAY_EACH(area, &dump->areas) {
		if (!area->mapping.inode)
			continue;
		fs_buffer_printf(&body, "%s%s", area->mapping.path, area->deleted ? " (deleted)" : "");
		fs_buffer_append(&body, "", 1);
	}
	FS_TRY(fs_buffer_check(&body));
	fs_dump_put_note(&dump->notes, NT_FILE, body.data, body.size);
	return fs_buffer_check(&dump->notes);
}

/* Writes the headers and the notes, and gives the file its whole size. */
static struct fs_error *lay_out(struct dump *dump)
{
	FS_NEED(fs_array_push(&dump->segments,
			      (Elf64_Phdr){ .p_type = PT_NOTE, .p_filesz = dump->notes.size, .p_align = 4 }));
	FS_ARRAY_EACH(area, &dump->areas) {
		const struct fs_proc_mapping *mapping = &area->mapping;
		Elf64_Phdr segment = { .p_type = PT_LOAD,
				       .p_flags = mapping->readable * PF_R | mapping->writable * PF_W |
						  mapping->executable * PF_X,
				       .p_vaddr = mapping->start,
				       .p_filesz = dumped_size(dump, area),
				       .p_memsz = mapping->end - mapping->start,
				       .p_align = PAGE };
		FS_NEED(fs_array_push(&dump->segments, segment));
	}
	FS_AUTO(buffer) struct fs_buffer headers = { 0 };
	fs_dump_put_headers(&headers, dump->is_32_bit, dump->segments.items, dump->segments.count);
	uint64_t offset = headers.size;
	FS_ARRAY_EACH(segment, &dump->segments) {
		segment->p_offset = offset;
		offset = (offset + segment->p_filesz + PAGE - 1) / PAGE * PAGE;
	}
	fs_buffer_truncate(&headers, 0);
	fs_dump_put_headers(&headers, dump->is_32_bit, dump->segments.items, dump->segments.count);
	FS_TRY(fs_buffer_check(&headers));
	FS_TRY(fs_write_all(dump->out, headers.data, headers.size));
	FS_TRY(fs_write_all(dump->out, dump->notes.data, dump->notes.size));
	return ftruncate(dump->out, (off_t)offset) < 0 ? fs_error_os(errno, "set its size") : NULL;
}

/* `from` and `to` count from the segment's start. A page that cannot be read stays a hole, as the kernel
 * leaves it. */
static struct fs_error *copy_range(const struct dump *dump, const Elf64_Phdr *segment, uint64_t from,
				   uint64_t to)
{
	static uint8_t chunk[CHUNK];
	while (from < to) {
		FS_TRY(dump->source->keep_going(dump->source->context));
		ssize_t count = pread(dump->memory, chunk, FS_MIN(to - from, CHUNK),
				      (off_t)(segment->p_vaddr + from));
		if (count == 0)
			return fs_error_new(FS_GONE, "the process has ended");
		if (count > 0)
			FS_TRY(fs_sparse_write(dump->out, chunk, (size_t)count, segment->p_offset + from));
		from += count > 0 ? (size_t)count : PAGE;
	}
	return NULL;
}

/* Reading a page that was never touched would make the process grow. */
static struct fs_error *copy_touched(const struct dump *dump, const Elf64_Phdr *segment)
{
	static uint64_t entries[PAGES_PER_LOOK];
	uint64_t pages = segment->p_filesz / PAGE;
	for (uint64_t base = 0; base < pages; base += PAGES_PER_LOOK) {
		size_t count = FS_MIN(pages - base, PAGES_PER_LOOK);
		FS_TRY(dump->source->keep_going(dump->source->context));
		if (!fs_read_at(dump->pagemap, entries, count * sizeof *entries,
				(segment->p_vaddr / PAGE + base) * sizeof *entries))
			return copy_range(dump, segment, base * PAGE, segment->p_filesz);
		for (size_t from = 0, to = 0; from < count; from = to + 1) {
			for (to = from; to < count && entries[to] & PAGE_EXISTS;)
				to++;
			FS_TRY(copy_range(dump, segment, (base + from) * PAGE, (base + to) * PAGE));
		}
	}
	return NULL;
}

/* Likewise; but a page that only another process has touched is known to the file behind the mapping alone.
 */
static struct fs_error *copy_shared(const struct dump *dump, const struct fs_proc_mapping *mapping,
				    const Elf64_Phdr *segment)
{
	char name[FS_PROC_PATH_MAX];
	struct stat status;
	fs_proc_mapped_name(name, mapping);
	bool is_file = fstatat(dump->proc, name, &status, 0) == 0 && S_ISREG(status.st_mode);
	FS_AUTO(fd) int fd = is_file ? openat(dump->proc, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	for (uint64_t done = 0; done < segment->p_filesz;) {
		off_t data = lseek(fd, (off_t)(mapping->offset + done), SEEK_DATA);
		if (data < 0 && errno == ENXIO)
			break;
		off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);
		if (hole <= data)
			return copy_range(dump, segment, done, segment->p_filesz);
		done = FS_MIN(((uint64_t)hole - mapping->offset + PAGE - 1) / PAGE * PAGE, segment->p_filesz);
		FS_TRY(copy_range(dump, segment, ((uint64_t)data - mapping->offset) / PAGE * PAGE, done));
	}
	return NULL;
}

static struct fs_error *copy_area(const struct dump *dump, const struct area *area, const Elf64_Phdr *segment)
{
	if (!segment->p_filesz)
		return NULL;
	if (area->shared)
		return copy_shared(dump, &area->mapping, segment);
	bool is_anonymous = area->mapping.inode ? area->huge && area->deleted : area->written;
	return is_anonymous ? copy_touched(dump, segment) : copy_range(dump, segment, 0, segment->p_filesz);
}

struct fs_error *fs_dump_write(const struct fs_dump_source *source, int fd)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(dump)
	struct dump dump = { .source = source, .out = fd, .proc = -1, .memory = -1, .pagemap = -1 };
	pid_t first = fs_dump_first_thread(source, &dump.is_32_bit);
	if (!first)
		return fs_error_new(FS_GONE, "the process has ended");
	dump.proc = open(fs_proc_path(path, first, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	dump.memory = dump.proc < 0 ? -1 : openat(dump.proc, "mem", O_RDONLY | O_CLOEXEC);
	if (dump.memory < 0)
		return fs_error_os(errno, "open %smem", path);
	dump.pagemap = openat(dump.proc, "pagemap", O_RDONLY | O_CLOEXEC);
	FS_TRY(read_areas(&dump));
	FS_TRY(fs_dump_put_notes(source, dump.proc, &dump.notes));
	FS_TRY(put_file_note(&dump));
	FS_TRY(lay_out(&dump));
	for (size_t i = 0; i < dump.areas.count; i++)
		FS_TRY(copy_area(&dump, &dump.areas.items[i], &dump.segments.items[i + 1]));
	return NULL;
}
