#include "agent/unwind/fde_index.h"

#include "common/base/reader.h"

#define TABLE_BYTES_MAX (128 * FS_MIB)

static struct fs_error *load_header(struct fs_fde_index *index, const struct fs_elf *elf)
{
	/* Version 1, with the encodings that every linker uses. */
	static const uint8_t usual[4] = { 0x01, 0x1b, 0x03, 0x3b };
	struct {
		uint8_t format[4];
		int32_t eh_frame;
		uint32_t count;
	} header;
	if (!fs_elf_read_part(elf, FS_ELF_EH_FRAME_HDR, 0, &header, sizeof header) ||
	    memcmp(header.format, usual, sizeof usual) != 0)
		return NULL;
	size_t bytes = header.count * sizeof(struct fs_fde_entry);
	if (!bytes || bytes > FS_MIN(elf->parts[FS_ELF_EH_FRAME_HDR].size, TABLE_BYTES_MAX))
		return NULL;
	FS_NEED(fs_array_reserve(&index->entries, header.count));
	if (fs_elf_read_part(elf, FS_ELF_EH_FRAME_HDR, sizeof header, index->entries.items, bytes))
		index->entries.count = header.count;
	index->base = elf->parts[FS_ELF_EH_FRAME_HDR].address;
	return NULL;
}

static int compare_entries(const void *a, const void *b)
{
	const struct fs_fde_entry *left = a, *right = b;
	return FS_COMPARE(left->start, right->start);
}

/* Takes each start to be 4 bytes and relative to itself. Where it is not, the FDE will disown the address. */
static struct fs_error *scan_section(struct fs_fde_index *index, const struct fs_elf *elf)
{
	size_t size = FS_MIN(elf->parts[FS_ELF_EH_FRAME].size, TABLE_BYTES_MAX);
	FS_AUTO(free) uint8_t *section = malloc(size + 1);
	FS_NEED(section);
	if (!fs_elf_read_part(elf, FS_ELF_EH_FRAME, 0, section, size))
		return NULL;
	index->base = elf->parts[FS_ELF_EH_FRAME].address;
	for (struct fs_reader reader = { .data = section, .size = size }; fs_reader_left(&reader);) {
		uint32_t at = (uint32_t)reader.pos, length = fs_reader_u32(&reader);
		struct fs_reader record = { .data = fs_reader_bytes(&reader, length), .size = length };
		if (!record.data)
			break;
		bool is_fde = fs_reader_u32(&record) != 0;
		struct fs_fde_entry entry = { (int32_t)(at + 8 + fs_reader_u32(&record)), (int32_t)at };
		bool has_extent = fs_reader_u32(&record) != 0;
		FS_NEED(!is_fde || !has_extent || fs_array_push(&index->entries, entry));
	}
	fs_array_sort(&index->entries, compare_entries);
	return NULL;
}

struct fs_error *fs_fde_index_load(struct fs_fde_index *index, const struct fs_elf *elf)
{
	FS_TRY(load_header(index, elf));
	return index->entries.count ? NULL : scan_section(index, elf);
}

const struct fs_fde_entry *fs_fde_index_find(const struct fs_fde_index *index, uint64_t address)
{
	int64_t relative = (int64_t)(address - index->base);
	size_t low = 0, high = index->entries.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (index->entries.items[middle].start <= relative)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &index->entries.items[low - 1] : NULL;
}

void fs_fde_index_fini(struct fs_fde_index *index)
{
	fs_array_fini(&index->entries);
}
