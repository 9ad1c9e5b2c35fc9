/* ELF headers of either class, read from memory: those of a core, and those of the files inside it. */
#pragma once

#include <elf.h>

#include "agent/target/memory.h"

struct fs_elf_header {
	bool is_32_bit;
	unsigned type, machine, segment_count;
	uint64_t segments, sections; /* the offsets of their tables */
};

/* Of the file that starts at `base`. False if it is not all there, or not ELF. */
static inline bool fs_elf_header_read(const struct fs_memory *memory, uint64_t base,
				      struct fs_elf_header *ret)
{
	Elf32_Ehdr narrow;
	Elf64_Ehdr wide;
	if (!fs_memory_read(memory, base, &wide, sizeof wide) || memcmp(wide.e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	memcpy(&narrow, &wide, sizeof narrow);
	*ret = wide.e_ident[EI_CLASS] == ELFCLASS32
		       ? (struct fs_elf_header){ true,		 narrow.e_type,	 narrow.e_machine,
						 narrow.e_phnum, narrow.e_phoff, narrow.e_shoff }
		       : (struct fs_elf_header){ false,	       wide.e_type,  wide.e_machine,
						 wide.e_phnum, wide.e_phoff, wide.e_shoff };
	return true;
}

static inline bool fs_elf_segment_read(const struct fs_memory *memory, uint64_t base,
				       const struct fs_elf_header *header, size_t index, Elf64_Phdr *ret)
{
	Elf32_Phdr narrow;
	if (!header->is_32_bit)
		return fs_memory_read(memory, base + header->segments + index * sizeof *ret, ret,
				      sizeof *ret);
	if (!fs_memory_read(memory, base + header->segments + index * sizeof narrow, &narrow, sizeof narrow))
		return false;
	*ret = (Elf64_Phdr){ narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
			     narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align };
	return true;
}
