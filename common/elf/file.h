/*
 * One ELF file: where its parts lie. Bytes are read on demand and the file is never mapped, so one that is
 * cut short meanwhile gives failed reads and not SIGBUS. Addresses are the file's own. Not thread-safe.
 */
#pragma once

#include <sys/stat.h>

#include "common/base/array.h"
#include "common/base/error.h"

enum {
	FS_ELF_BUILD_ID_MAX = 64
};

enum fs_elf_part {
	FS_ELF_SYMTAB,
	FS_ELF_STRTAB,
	FS_ELF_DYNSYM,
	FS_ELF_DYNSTR,
	FS_ELF_DYNAMIC,
	FS_ELF_EH_FRAME,
	FS_ELF_EH_FRAME_HDR,
	FS_ELF_DEBUGLINK,
	FS_ELF_RELA_PLT,
	FS_ELF_RELA_DYN,
	FS_ELF_REL_PLT,
	FS_ELF_REL_DYN,
	FS_ELF_GOT,
	FS_ELF_GOT_PLT,
	FS_ELF_DEBUGALTLINK,
	FS_ELF_DEBUGDATA,
	FS_ELF_TEXT,
	FS_ELF_DEBUG_INFO, /* the first of DWARF; only these may be compressed */
	FS_ELF_DEBUG_ABBREV,
	FS_ELF_DEBUG_ARANGES,
	FS_ELF_DEBUG_LINE,
	FS_ELF_DEBUG_LINE_STR,
	FS_ELF_DEBUG_STR,
	FS_ELF_DEBUG_STR_OFFSETS,
	FS_ELF_DEBUG_ADDR,
	FS_ELF_DEBUG_RANGES,
	FS_ELF_DEBUG_RNGLISTS,
	FS_ELF_DEBUG_LOC, /* this and the next are only for variables */
	FS_ELF_DEBUG_LOCLISTS,
	FS_ELF_DEBUG_LAST = FS_ELF_DEBUG_LOCLISTS,
	FS_ELF_PLT, /* the stub sections come last */
	FS_ELF_PLT_SEC,
	FS_ELF_PLT_GOT,
	FS_ELF_IPLT,
	FS_ELF_PART_COUNT
};

/* What a part starts with. */
enum fs_elf_packing {
	FS_ELF_UNPACKED,
	FS_ELF_PACKED,	   /* ELF's compression header */
	FS_ELF_PACKED_GNU, /* the older one, of .zdebug_* */
};

/* Lies within the file. `size` is 0 if the part is absent. */
struct fs_elf_range {
	uint64_t address, offset, size;
};

struct fs_elf_segment {
	struct fs_elf_range range;
	bool executable;
};

/* Read-only outside file.c. */
struct fs_elf {
	int fd;
	bool is_64_bit;
	bool has_interpreter; /* it is a program that loads libraries */
	bool lacks_code;      /* it is a separate debug file */
	uint64_t entry;
	uint8_t build_id[FS_ELF_BUILD_ID_MAX];
	size_t build_id_size; /* 0 if it has none */
	struct fs_elf_range parts[FS_ELF_PART_COUNT];
	uint8_t packing[FS_ELF_PART_COUNT];
	FS_ARRAY(struct fs_elf_segment) segments;
	struct stat status;
	uint64_t build_id_offset;
};

/* That of its section, such as ".symtab". */
const char *fs_elf_part_name(enum fs_elf_part part);

/* Takes `fd`, even on failure. FS_MALFORMED: not a little-endian ELF file. */
FS_MUST_CHECK struct fs_error *fs_elf_open(int fd, struct fs_elf **ret);
void fs_elf_close(struct fs_elf *elf); /* accepts NULL */
FS_DEFINE_CLEANUP(elf, fs_elf_close)

/* The size of the build ID among some notes, and where it starts; 0 if there is none. */
size_t fs_elf_find_build_id(const uint8_t *notes, size_t size, uint64_t alignment, size_t *ret_offset);
/* For a section that is no part. Its size is 0 if the file has none of that name, or is not 64-bit. */
struct fs_elf_range fs_elf_find_section(const struct fs_elf *elf, const char *name);
/* Whether the file was overwritten in place since it was opened, so that nothing more may be read from it. */
bool fs_elf_has_changed(struct fs_elf *elf);
/* For code mapped at `start` from file offset `offset`: what to subtract to get the file's addresses. */
bool fs_elf_load_bias(const struct fs_elf *elf, uint64_t start, uint64_t offset, uint64_t *ret);
/* Reads what a loader would put at `address`. What no segment backs reads as zero. False if that is all of
 * it. */
bool fs_elf_read(const struct fs_elf *elf, uint64_t address, void *out, size_t size);
/* Reads `size` bytes from `offset` into a part; false if they are not all inside it. */
bool fs_elf_read_part(const struct fs_elf *elf, enum fs_elf_part part, uint64_t offset, void *out,
		      size_t size);

/*
 * Opens `path` for reading only if it is a regular file, so that a FIFO or a device in its place does
 * nothing. With a `root` other than AT_FDCWD, neither ".." nor a symlink leads out of that directory. -1 on
 * failure.
 */
int fs_open_regular(int root, const char *path);
