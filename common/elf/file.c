#include "common/elf/file.h"

#include <errno.h>
#include <gelf.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "common/base/file.h"
#include "common/base/reader.h"
#include "common/base/text.h"

enum {
	PAGE = 4096,
	SECTIONS_SEARCHED = 128,
	SEGMENTS_MAX = 256
};

static const char *const part_names[FS_ELF_PART_COUNT] = {
	[FS_ELF_SYMTAB] = ".symtab",
	[FS_ELF_STRTAB] = ".strtab",
	[FS_ELF_DYNSYM] = ".dynsym",
	[FS_ELF_DYNSTR] = ".dynstr",
	[FS_ELF_DYNAMIC] = ".dynamic",
	[FS_ELF_EH_FRAME] = ".eh_frame",
	[FS_ELF_EH_FRAME_HDR] = ".eh_frame_hdr",
	[FS_ELF_DEBUGLINK] = ".gnu_debuglink",
	[FS_ELF_RELA_PLT] = ".rela.plt",
	[FS_ELF_RELA_DYN] = ".rela.dyn",
	[FS_ELF_REL_PLT] = ".rel.plt",
	[FS_ELF_REL_DYN] = ".rel.dyn",
	[FS_ELF_GOT] = ".got",
	[FS_ELF_GOT_PLT] = ".got.plt",
	[FS_ELF_DEBUGALTLINK] = ".gnu_debugaltlink",
	[FS_ELF_DEBUGDATA] = ".gnu_debugdata",
	[FS_ELF_TEXT] = ".text",
	[FS_ELF_DEBUG_INFO] = ".debug_info",
	[FS_ELF_DEBUG_ABBREV] = ".debug_abbrev",
	[FS_ELF_DEBUG_ARANGES] = ".debug_aranges",
	[FS_ELF_DEBUG_LINE] = ".debug_line",
	[FS_ELF_DEBUG_LINE_STR] = ".debug_line_str",
	[FS_ELF_DEBUG_STR] = ".debug_str",
	[FS_ELF_DEBUG_STR_OFFSETS] = ".debug_str_offsets",
	[FS_ELF_DEBUG_ADDR] = ".debug_addr",
	[FS_ELF_DEBUG_RANGES] = ".debug_ranges",
	[FS_ELF_DEBUG_RNGLISTS] = ".debug_rnglists",
	[FS_ELF_DEBUG_LOC] = ".debug_loc",
	[FS_ELF_DEBUG_LOCLISTS] = ".debug_loclists",
	[FS_ELF_PLT] = ".plt",
	[FS_ELF_PLT_SEC] = ".plt.sec",
	[FS_ELF_PLT_GOT] = ".plt.got",
	[FS_ELF_IPLT] = ".iplt",
};

const char *fs_elf_part_name(enum fs_elf_part part)
{
	return part_names[part];
}

static struct fs_elf_range checked_range(const struct fs_elf *elf, uint64_t address, uint64_t offset,
					 uint64_t size)
{
	uint64_t file_size = (uint64_t)elf->status.st_size;
	if (offset > file_size || size > file_size - offset || address > UINT64_MAX / 2)
		return (struct fs_elf_range){ 0 };
	return (struct fs_elf_range){ address, offset, size };
}

size_t fs_elf_find_build_id(const uint8_t *notes, size_t size, uint64_t alignment, size_t *ret_offset)
{
	struct fs_reader reader = { .data = notes, .size = size };
	size_t mask = alignment == 8 ? 7 : 3;
	for (Elf64_Nhdr note; fs_reader_copy(&reader, &note, sizeof note);) {
		const uint8_t *name = fs_reader_bytes(&reader, note.n_namesz);
		fs_reader_bytes(&reader, -reader.pos & mask);
		const uint8_t *value = fs_reader_bytes(&reader, note.n_descsz);
		if (name && value && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    memcmp(name, "GNU", 4) == 0 && note.n_descsz <= FS_ELF_BUILD_ID_MAX) {
			*ret_offset = (size_t)(value - notes);
			return note.n_descsz;
		}
		fs_reader_bytes(&reader, -reader.pos & mask);
	}
	return 0;
}

static void find_build_id(struct fs_elf *elf, uint64_t offset, uint64_t size, uint64_t alignment)
{
	uint8_t notes[PAGE];
	size_t at = 0;
	size = FS_MIN(size, sizeof notes);
	if (elf->build_id_size || !fs_read_at(elf->fd, notes, size, offset))
		return;
	elf->build_id_size = fs_elf_find_build_id(notes, size, alignment, &at);
	elf->build_id_offset = offset + at;
	memcpy(elf->build_id, notes + at, elf->build_id_size);
}

static void note_section(struct fs_elf *elf, const char *name, const GElf_Shdr *header)
{
	bool is_gnu = fs_starts_with(name, ".zdebug_");
	uint8_t packing = is_gnu			      ? FS_ELF_PACKED_GNU
			  : header->sh_flags & SHF_COMPRESSED ? FS_ELF_PACKED
							      : FS_ELF_UNPACKED;
	for (size_t part = 0; part < FS_ELF_PART_COUNT; part++) {
		if (!fs_equal(name + 2 * is_gnu, part_names[part] + is_gnu) ||
		    (packing && (part < FS_ELF_DEBUG_INFO || part > FS_ELF_DEBUG_LAST)))
			continue;
		elf->parts[part] = checked_range(elf, header->sh_addr, header->sh_offset, header->sh_size);
		elf->packing[part] = packing;
	}
}

/* Sections are optional: the program headers alone are enough to unwind. */
static void read_sections(struct fs_elf *elf, Elf *handle)
{
	size_t names = 0;
	if (elf_getshdrstrndx(handle, &names) != 0)
		return;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(handle, section));) {
		GElf_Shdr header;
		const char *name =
			gelf_getshdr(section, &header) ? elf_strptr(handle, names, header.sh_name) : NULL;
		elf->lacks_code |= name && header.sh_type == SHT_NOBITS && (header.sh_flags & SHF_EXECINSTR);
		if (!name || header.sh_type == SHT_NOBITS)
			continue;
		if (header.sh_type == SHT_NOTE)
			find_build_id(elf, header.sh_offset, header.sh_size, header.sh_addralign);
		note_section(elf, name, &header);
	}
}

static struct fs_error *read_segments(struct fs_elf *elf, Elf *handle)
{
	GElf_Phdr header;
	for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(handle, i, &header); i++) {
		struct fs_elf_range range =
			checked_range(elf, header.p_vaddr, header.p_offset, header.p_filesz);
		elf->has_interpreter |= header.p_type == PT_INTERP;
		if (header.p_type == PT_NOTE)
			find_build_id(elf, range.offset, range.size, header.p_align);
		else if (header.p_type == PT_GNU_EH_FRAME)
			elf->parts[FS_ELF_EH_FRAME_HDR] = range;
		else if (header.p_type == PT_LOAD && range.size)
			FS_NEED(fs_array_push(&elf->segments,
					      (struct fs_elf_segment){ range, header.p_flags & PF_X }));
	}
	return NULL;
}

static struct fs_error *read_headers(struct fs_elf *elf, Elf *handle)
{
	GElf_Ehdr header;
	if (!handle || !gelf_getehdr(handle, &header) || header.e_ident[EI_DATA] != ELFDATA2LSB)
		return fs_error_new(FS_MALFORMED, "not a little-endian ELF file");
	elf->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
	elf->entry = header.e_entry;
	read_sections(elf, handle);
	return read_segments(elf, handle);
}

/* libelf allocates for every section that a file claims, and reads their names whole. */
static bool has_modest_sections(int fd)
{
	union {
		Elf64_Ehdr wide;
		Elf32_Ehdr narrow;
	} header;
	if (!fs_read_at(fd, &header, sizeof header, 0))
		return false;
	if (header.wide.e_ident[EI_CLASS] == ELFCLASS32) {
		Elf32_Shdr names = { 0 };
		fs_read_at(fd, &names, sizeof names,
			   header.narrow.e_shoff + header.narrow.e_shstrndx * sizeof names);
		return !header.narrow.e_shoff ||
		       (header.narrow.e_shnum && header.narrow.e_shstrndx != SHN_XINDEX &&
			names.sh_size <= 4 * FS_MIB && !(names.sh_flags & SHF_COMPRESSED));
	}
	Elf64_Shdr names = { 0 };
	fs_read_at(fd, &names, sizeof names, header.wide.e_shoff + header.wide.e_shstrndx * sizeof names);
	return !header.wide.e_shoff || (header.wide.e_shnum && header.wide.e_shstrndx != SHN_XINDEX &&
					names.sh_size <= 4 * FS_MIB && !(names.sh_flags & SHF_COMPRESSED));
}

struct fs_error *fs_elf_open(int fd, struct fs_elf **ret)
{
	FS_AUTO(fd) int owned = fd;
	FS_AUTO(elf) struct fs_elf *elf = calloc(1, sizeof *elf);
	FS_NEED(elf);
	elf->fd = fs_take_fd(&owned);
	if (fstat(fd, &elf->status) < 0)
		return fs_error_os(errno, "examine an ELF file");
	if (!has_modest_sections(fd))
		return fs_error_new(FS_MALFORMED, "not an ELF file with a section table of ordinary size");
	elf_version(EV_CURRENT);
	Elf *handle = elf_begin(fd, ELF_C_READ, NULL);
	struct fs_error *error = read_headers(elf, handle);
	elf_end(handle);
	if (!error)
		*ret = fs_take(elf);
	return error;
}

void fs_elf_close(struct fs_elf *elf)
{
	if (!elf)
		return;
	fs_cleanup_fd(&elf->fd);
	fs_array_fini(&elf->segments);
	free(elf);
}

struct fs_elf_range fs_elf_find_section(const struct fs_elf *elf, const char *name)
{
	Elf64_Ehdr header;
	Elf64_Shdr sections[SECTIONS_SEARCHED];
	char names[PAGE];
	size_t count = 0, size = strlen(name) + 1;
	if (elf->is_64_bit && fs_read_at(elf->fd, &header, sizeof header, 0))
		count = FS_MIN(header.e_shnum, FS_COUNT(sections));
	if (!count || header.e_shstrndx >= count ||
	    !fs_read_at(elf->fd, sections, count * sizeof *sections, header.e_shoff))
		return (struct fs_elf_range){ 0 };
	size_t names_size = FS_MIN(sections[header.e_shstrndx].sh_size, sizeof names);
	if (!fs_read_at(elf->fd, names, names_size, sections[header.e_shstrndx].sh_offset))
		return (struct fs_elf_range){ 0 };
	for (const Elf64_Shdr *section = sections; section < sections + count; section++)
		if (section->sh_type != SHT_NOBITS && section->sh_name + size <= names_size &&
		    memcmp(names + section->sh_name, name, size) == 0)
			return checked_range(elf, section->sh_addr, section->sh_offset, section->sh_size);
	return (struct fs_elf_range){ 0 };
}

bool fs_elf_has_changed(struct fs_elf *elf)
{
	struct stat now;
	if (fstat(elf->fd, &now) < 0 || now.st_size != elf->status.st_size)
		return true;
	if (memcmp(&now.st_ctim, &elf->status.st_ctim, sizeof now.st_ctim) == 0)
		return false;
	/* Renaming, deleting or touching a file moves its times too. The build ID settles it, if there is
	 * one. */
	uint8_t build_id[sizeof elf->build_id];
	bool same = elf->build_id_size
			    ? fs_read_at(elf->fd, build_id, elf->build_id_size, elf->build_id_offset) &&
				      memcmp(build_id, elf->build_id, elf->build_id_size) == 0
			    : memcmp(&now.st_mtim, &elf->status.st_mtim, sizeof now.st_mtim) == 0;
	if (same)
		elf->status = now;
	return !same;
}

bool fs_elf_load_bias(const struct fs_elf *elf, uint64_t start, uint64_t offset, uint64_t *ret)
{
	bool found = false;
	/* lld packs segments, so the page at which code is mapped may begin inside the segment before it. */
	FS_ARRAY_EACH(segment, &elf->segments) {
		const struct fs_elf_range *range = &segment->range;
		if (segment->executable && range->offset / PAGE * PAGE <= offset &&
		    offset < range->offset + range->size) {
			*ret = start - offset + range->offset - range->address;
			found = true;
		}
	}
	return found;
}

bool fs_elf_read(const struct fs_elf *elf, uint64_t address, void *out, size_t size)
{
	bool any = false;
	memset(out, 0, size);
	FS_ARRAY_EACH(segment, &elf->segments) {
		const struct fs_elf_range *range = &segment->range;
		uint64_t from = FS_MAX(address, range->address),
			 to = FS_MIN(address + size, range->address + range->size);
		if (from >= to)
			continue;
		if (!fs_read_at(elf->fd, (char *)out + (from - address), to - from,
				range->offset + (from - range->address)))
			return false;
		any = true;
	}
	return any;
}

bool fs_elf_read_part(const struct fs_elf *elf, enum fs_elf_part part, uint64_t offset, void *out,
		      size_t size)
{
	const struct fs_elf_range *range = &elf->parts[part];
	return offset <= range->size && size <= range->size - offset &&
	       fs_read_at(elf->fd, out, size, range->offset + offset);
}

int fs_open_regular(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	FS_AUTO(fd)
	int handle = root == AT_FDCWD ? open(path, O_PATH | O_CLOEXEC)
				      : (int)syscall(SYS_openat2, root, path, &how, sizeof how);
	struct stat status;
	/* Files of /proc and /sys call themselves regular, and have no size. */
	if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
		return -1;
	char again[32];
	snprintf(again, sizeof again, "/proc/self/fd/%d", handle);
	return open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a lease on the file must not stall us */
}
