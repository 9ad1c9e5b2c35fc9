#include "agent/target/core_notes.h"

#include <elf.h>
#include <errno.h>

#include "agent/target/registers.h"
#include "common/base/reader.h"

struct extent {
	uint64_t offset, size;
};

void fs_cleanup_core_notes(struct fs_core_notes *notes)
{
	fs_array_fini(&notes->threads);
}

static bool is_32_bit(const uint8_t *head, size_t size)
{
	return size > EI_CLASS && head[EI_CLASS] == ELFCLASS32;
}

/* The kernel puts the program headers right behind the file's, and that of the notes first. */
static struct extent find_notes(const uint8_t *head, size_t size)
{
	struct fs_region bytes = { 0, head, size };
	Elf32_Phdr narrow;
	Elf64_Phdr wide;
	if (size < SELFMAG || memcmp(head, ELFMAG, SELFMAG) != 0)
		return (struct extent){ 0 };
	if (is_32_bit(head, size) && fs_region_read(&bytes, sizeof(Elf32_Ehdr), &narrow, sizeof narrow) &&
	    narrow.p_type == PT_NOTE)
		return (struct extent){ narrow.p_offset, narrow.p_filesz };
	if (!is_32_bit(head, size) && fs_region_read(&bytes, sizeof(Elf64_Ehdr), &wide, sizeof wide) &&
	    wide.p_type == PT_NOTE)
		return (struct extent){ FS_MIN(wide.p_offset, FS_CORE_NOTES_MAX),
					FS_MIN(wide.p_filesz, FS_CORE_NOTES_MAX) };
	return (struct extent){ 0 };
}

static void read_up_to(int fd, struct fs_buffer *head, size_t wanted)
{
	while (head->size < wanted) {
		size_t done = head->size, step = FS_MIN(wanted - done, FS_MIB);
		uint8_t *room = fs_buffer_extend(head, step);
		ssize_t count = room ? TEMP_FAILURE_RETRY(read(fd, room, step)) : 0;
		fs_buffer_truncate(head, done + (size_t)FS_MAX(count, 0));
		if (count <= 0)
			return;
	}
}

void fs_core_read_head(int fd, struct fs_buffer *head)
{
	read_up_to(fd, head, sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr));
	struct extent notes = find_notes(head->data, head->size);
	read_up_to(fd, head, FS_MIN(notes.offset + notes.size, FS_CORE_NOTES_MAX));
}

struct fs_error *fs_core_notes_parse(const uint8_t *head, size_t size, struct fs_core_notes *out)
{
	struct extent notes = find_notes(head, size);
	out->is_32_bit = is_32_bit(head, size);
	if (notes.offset >= size)
		return NULL;
	return fs_core_notes_parse_segment(head + notes.offset, FS_MIN(notes.size, size - notes.offset), out);
}

struct fs_error *fs_core_notes_parse_segment(const uint8_t *data, size_t size, struct fs_core_notes *out)
{
	struct fs_reader reader = { .data = data, .size = size };
	for (Elf64_Nhdr note; fs_reader_copy(&reader, &note, sizeof note);) {
		fs_reader_bytes(&reader, note.n_namesz + (-(uint64_t)note.n_namesz & 3));
		struct fs_region body = { 0, fs_reader_bytes(&reader, note.n_descsz), note.n_descsz };
		fs_reader_bytes(&reader, -(uint64_t)note.n_descsz & 3);
		if (body.data && note.n_type == NT_AUXV)
			out->auxv = body;
		else if (body.data && note.n_type == NT_FILE)
			out->files = body;
		else if (body.data)
			FS_NEED(fs_core_notes_take(out, note.n_type, &body));
	}
	return NULL;
}

uint64_t fs_core_notes_auxiliary(const struct fs_core_notes *notes, uint64_t type)
{
	struct fs_memory entries = { .stack = notes->auxv };
	size_t word = fs_word_size(notes->is_32_bit);
	for (size_t at = 0; at < notes->auxv.size; at += 2 * word)
		if (fs_memory_word(&entries, at, word) == type)
			return fs_memory_word(&entries, at + word, word);
	return 0;
}
