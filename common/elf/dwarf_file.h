/*
 * A file's DWARF, opened for libdw. libdw is given an image in memory that holds only the sections we chose,
 * and no name, descriptor or link, so it has nothing by which to find another file.
 */
#pragma once

#include <elfutils/libdw.h>

#include "common/elf/file.h"

/* Zeroed, it is closed. */
struct fs_dwarf_file {
	Dwarf *dwarf;
	Elf *handle;
	uint8_t *image;
	size_t size;
	const uint8_t *lines; /* .debug_line, within the image */
	size_t lines_size;
};

/*
 * False, and closed, if there is no DWARF, or it is damaged or too large. Sections are mapped, as they may be
 * huge: if the file is cut short while it is open, reading them raises SIGBUS.
 */
bool fs_dwarf_file_open(struct fs_dwarf_file *file, const struct fs_elf *elf, bool with_variables);
/* Likewise, however much there is to decompress. For a process whose memory and time have limits of their
 * own. */
bool fs_dwarf_file_open_whole(struct fs_dwarf_file *file, const struct fs_elf *elf);
void fs_dwarf_file_close(struct fs_dwarf_file *file);
/* The bytes that opening it without variables takes; 0 if it has no DWARF. Reads only headers. */
uint64_t fs_dwarf_file_size(const struct fs_elf *elf);
