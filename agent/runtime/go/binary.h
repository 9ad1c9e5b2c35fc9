/*
 * The file of a Go program: its build information, and where its tables lie. Bytes are read on demand.
 * Addresses are the file's own. Not thread-safe.
 */
#pragma once

#include "common/elf/file.h"

enum {
	FS_GO_BLOCK = 2048,
	FS_GO_BLOCKS = 16,
	FS_GO_NEWEST = 26, /* the last minor version whose module data is known */
};

/* What the linker recorded. An empty string is unknown; any bytes may be in them. */
struct fs_go_build {
	unsigned version; /* the minor one; 0 if unknown */
	char package[256], module[256], release[256];
};

struct fs_go_binary {
	const struct fs_elf *elf;
	struct fs_go_build build;
	/* The parts of pclntab. `function_count` is 0 if that was not found, or has an unknown format. */
	uint64_t names, units, files, values, functions;
	uint32_t function_count;
	bool has_start_lines; /* the format of Go 1.20 and later */
	uint64_t text, text_end;
	uint64_t types, function_data; /* both 0 in an unknown version */

	struct {
		uint64_t address;
		uint8_t bytes[FS_GO_BLOCK];
	} blocks[FS_GO_BLOCKS];
};

/* Whether Go's linker made it. That takes a few reads. */
bool fs_go_is_program(const struct fs_elf *elf);
/* Borrows `elf`. False if it is no Go program. */
bool fs_go_binary_open(struct fs_go_binary *binary, const struct fs_elf *elf);
/* On failure `out` is zeroed. */
bool fs_go_read(struct fs_go_binary *binary, uint64_t address, void *out, size_t size);
/* 0 if it cannot be read. */
uint32_t fs_go_u32(struct fs_go_binary *binary, uint64_t address);
/* Reads a C string, or as much of it as fits. */
void fs_go_text(struct fs_go_binary *binary, uint64_t address, char *out, size_t size);

/* build_info.c. `data` starts with the magic. False if it does not. */
bool fs_go_build_parse(const uint8_t *data, size_t size, struct fs_go_build *ret);
