#include "common/elf/dwarf_file.h"

#include <endian.h>
#include <libdeflate.h>
#include <stdio.h>
#include <sys/mman.h>
#include <zstd.h>

/* About a third of a second's work. */
#define UNPACKED_BYTES_MAX (256 * FS_MIB)
/* libdw reads this section whole. */
#define ARANGES_BYTES_MAX (64 * FS_MIB)

enum {
	PAGE = 4096,
	SECTION_COUNT = FS_ELF_DEBUG_LAST - FS_ELF_DEBUG_INFO + 1,
	COMPRESSED_BY_ZSTD = 2, /* newer than our elf.h */
};

/* The first page of the image. */
struct directory {
	Elf64_Ehdr file;
	Elf64_Shdr none, names, sections[SECTION_COUNT];
	char text[256];
};

struct packing {
	uint32_t method; /* 0 if the section is not compressed */
	uint64_t header_size, size;
};

/* "ZLIB", and the size with its high byte first. */
static struct packing read_gnu_packing(const struct fs_elf *elf, enum fs_elf_part part)
{
	char mark[4];
	uint64_t size = 0;
	if (!fs_elf_read_part(elf, part, 0, mark, sizeof mark) || memcmp(mark, "ZLIB", sizeof mark) != 0 ||
	    !fs_elf_read_part(elf, part, sizeof mark, &size, sizeof size))
		return (struct packing){ 0 };
	return (struct packing){ ELFCOMPRESS_ZLIB, sizeof mark + sizeof size, be64toh(size) };
}

static struct packing read_packing(const struct fs_elf *elf, enum fs_elf_part part)
{
	Elf64_Chdr wide;
	Elf32_Chdr narrow;
	if (elf->packing[part] == FS_ELF_PACKED_GNU)
		return read_gnu_packing(elf, part);
	if (elf->packing[part] == FS_ELF_UNPACKED)
		return (struct packing){ .size = elf->parts[part].size };
	if (elf->is_64_bit && fs_elf_read_part(elf, part, 0, &wide, sizeof wide) && wide.ch_type)
		return (struct packing){ wide.ch_type, sizeof wide, wide.ch_size };
	if (!elf->is_64_bit && fs_elf_read_part(elf, part, 0, &narrow, sizeof narrow) && narrow.ch_type)
		return (struct packing){ narrow.ch_type, sizeof narrow, narrow.ch_size };
	return (struct packing){ 0 };
}

uint64_t fs_dwarf_file_size(const struct fs_elf *elf)
{
	uint64_t size = 0;
	for (enum fs_elf_part part = FS_ELF_DEBUG_INFO; part < FS_ELF_DEBUG_LOC; part++) {
		uint64_t one = read_packing(elf, part).size;
		size += FS_MIN(one, UINT64_MAX / SECTION_COUNT);
	}
	return elf->parts[FS_ELF_DEBUG_INFO].size ? size : 0;
}

static bool decompress(const struct packing *packing, const uint8_t *packed, size_t size, uint8_t *out)
{
	if (packing->method == COMPRESSED_BY_ZSTD)
		return ZSTD_decompress(out, packing->size, packed, size) == packing->size;
	struct libdeflate_decompressor *inflater =
		packing->method == ELFCOMPRESS_ZLIB ? libdeflate_alloc_decompressor() : NULL;
	bool whole = inflater && libdeflate_zlib_decompress(inflater, packed, size, out, packing->size,
							    NULL) == LIBDEFLATE_SUCCESS;
	libdeflate_free_decompressor(inflater);
	return whole;
}

static bool unpack(const struct fs_elf *elf, enum fs_elf_part part, const struct packing *packing,
		   uint8_t *out)
{
	size_t size = elf->parts[part].size - packing->header_size;
	uint64_t offset = elf->parts[part].offset + packing->header_size, lead = offset % PAGE;
	uint8_t *pages =
		size <= FS_MAX(packing->size, UNPACKED_BYTES_MAX)
			? mmap(NULL, lead + size, PROT_READ, MAP_PRIVATE, elf->fd, (off_t)(offset - lead))
			: MAP_FAILED;
	if (pages == MAP_FAILED)
		return false;
	bool whole = decompress(packing, pages + lead, size, out);
	munmap(pages, lead + size);
	return whole;
}

static bool fill_section(const struct fs_elf *elf, enum fs_elf_part part, const struct packing *packing,
			 uint8_t *out)
{
	if (!packing->size || packing->method)
		return !packing->size || unpack(elf, part, packing, out);
	uint64_t offset = elf->parts[part].offset, lead = offset % PAGE;
	return mmap(out - lead, lead + packing->size, PROT_READ, MAP_PRIVATE | MAP_FIXED, elf->fd,
		    (off_t)(offset - lead)) != MAP_FAILED;
}

struct filling {
	const struct fs_elf *elf;
	const struct packing *packings;
	const struct directory *directory;
	uint8_t *image;
	unsigned from, to;
	bool is_whole;
};

static void *fill_sections(void *context)
{
	struct filling *filling = context;
	filling->is_whole = true;
	for (unsigned i = filling->from; i < filling->to && filling->is_whole; i++)
		filling->is_whole = fill_section(filling->elf, FS_ELF_DEBUG_INFO + i, &filling->packings[i],
						 filling->image + filling->directory->sections[i].sh_offset);
	return NULL;
}

/* Inflating the C library's is half the time of an inspection, and the first section is half of that. */
static bool fill_image(struct filling first)
{
	struct filling rest = first;
	first.to = rest.from = 1;
	pthread_t helper;
	bool is_shared = first.packings[0].method && first.packings[0].size > FS_MIB &&
			 pthread_create(&helper, NULL, fill_sections, &rest) == 0;
	fill_sections(&first);
	if (is_shared)
		pthread_join(helper, NULL);
	else
		fill_sections(&rest);
	return first.is_whole && rest.is_whole;
}

/* Each section gets pages of its own, and the place within a page that it has in the file. 0 if too large. */
static size_t lay_out(const struct fs_elf *elf, bool with_variables, size_t unpacked_max,
		      struct packing packings[SECTION_COUNT], struct directory *out)
{
	*out = (struct directory){
		.file = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				       EV_CURRENT },
			  .e_type = ET_DYN,
			  .e_version = EV_CURRENT,
			  .e_shoff = offsetof(struct directory, none),
			  .e_shentsize = sizeof(Elf64_Shdr),
			  .e_shnum = 2 + SECTION_COUNT,
			  .e_shstrndx = 1 },
		.names = { .sh_type = SHT_STRTAB,
			   .sh_offset = offsetof(struct directory, text),
			   .sh_size = sizeof out->text },
	};
	size_t size = PAGE, unpacked = 0, name = 1;
	for (unsigned i = 0; i < SECTION_COUNT; i++) {
		enum fs_elf_part part = FS_ELF_DEBUG_INFO + i;
		packings[i] = with_variables || part < FS_ELF_DEBUG_LOC ? read_packing(elf, part)
									: (struct packing){ 0 };
		if ((packings[i].method && packings[i].size > unpacked_max - unpacked) ||
		    (part == FS_ELF_DEBUG_ARANGES && packings[i].size > ARANGES_BYTES_MAX))
			return 0;
		unpacked += packings[i].method ? packings[i].size : 0;
		out->sections[i] = (Elf64_Shdr){ .sh_name = (Elf64_Word)name,
						 .sh_type = SHT_PROGBITS,
						 .sh_offset = size + elf->parts[part].offset % PAGE,
						 .sh_size = packings[i].size };
		name += 1 + (size_t)snprintf(out->text + name, sizeof out->text - name, "%s",
					     fs_elf_part_name(part));
		/* A page of zeros follows, which ends a string that the section leaves open. */
		size = (out->sections[i].sh_offset + packings[i].size) / PAGE * PAGE + 2 * PAGE;
	}
	return size;
}

static bool open_file(struct fs_dwarf_file *file, const struct fs_elf *elf, bool with_variables,
		      size_t unpacked_max)
{
	struct packing packings[SECTION_COUNT];
	struct directory directory;
	size_t size = lay_out(elf, with_variables, unpacked_max, packings, &directory);
	void *image = size ? mmap(NULL, size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
			   : MAP_FAILED;
	if (image == MAP_FAILED)
		return false;
	/* Faulting in small pages takes half as long as inflating into them. */
	madvise(image, size, MADV_HUGEPAGE);
	*file = (struct fs_dwarf_file){ .image = memcpy(image, &directory, sizeof directory), .size = size };
	bool whole = fill_image((struct filling){ elf, packings, &directory, image, .to = SECTION_COUNT });
	const Elf64_Shdr *lines = &directory.sections[FS_ELF_DEBUG_LINE - FS_ELF_DEBUG_INFO];
	file->lines = file->image + lines->sh_offset;
	file->lines_size = lines->sh_size;
	file->handle = whole ? elf_memory(image, size) : NULL;
	file->dwarf = file->handle ? dwarf_begin_elf(file->handle, DWARF_C_READ, NULL) : NULL;
	if (!file->dwarf)
		fs_dwarf_file_close(file);
	return file->dwarf;
}

bool fs_dwarf_file_open(struct fs_dwarf_file *file, const struct fs_elf *elf, bool with_variables)
{
	return open_file(file, elf, with_variables, UNPACKED_BYTES_MAX);
}

bool fs_dwarf_file_open_whole(struct fs_dwarf_file *file, const struct fs_elf *elf)
{
	return open_file(file, elf, false, SIZE_MAX / 4);
}

void fs_dwarf_file_close(struct fs_dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->handle);
	if (file->image)
		munmap(file->image, file->size);
	*file = (struct fs_dwarf_file){ 0 };
}
