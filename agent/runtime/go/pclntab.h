/* Go's table of functions: their names, frame sizes, lines and inlined calls. Addresses are the file's own.
 */
#pragma once

#include "agent/runtime/go/binary.h"
#include "common/stack/frame.h"

enum {
	FS_GO_FILE_MAX = 1024,
	/* A function's flags. */
	FS_GO_IS_TOP_FRAME = 1,
	FS_GO_WRITES_SP = 2, /* in a way that its frame sizes do not tell */
};

struct fs_go_function {
	uint64_t entry, end;
	uint32_t name, unit;
	uint8_t kind; /* its numbers differ between versions */
	uint8_t flags;
	uint32_t sizes, files, lines, inlinings; /* tables of values by address; 0 if there is none */
	uint64_t calls; /* the inlined ones; 0 if there are none, or they cannot be found */
};

/* One frame of the source. The name is empty, and the line 0, if the tables do not tell them for certain. */
struct fs_go_source {
	char name[FS_FUNCTION_MAX + 1], file[FS_GO_FILE_MAX + 1];
	uint32_t line;
	uint8_t kind;
	uint64_t caller; /* an address that stands for the call, if this frame is inlined; else 0 */
};

/* `position` is below the binary's count. */
bool fs_go_function_get(struct fs_go_binary *binary, uint32_t position, struct fs_go_function *ret);
/* False if the address is not in Go's code. */
bool fs_go_function_at(struct fs_go_binary *binary, uint64_t address, struct fs_go_function *ret);
void fs_go_function_name(struct fs_go_binary *binary, const struct fs_go_function *function, char *out,
			 size_t size);
/* The bytes between the stack pointer and the return address, before the instruction at `address`. */
bool fs_go_frame_size(struct fs_go_binary *binary, const struct fs_go_function *function, uint64_t address,
		      int32_t *ret);
/* The innermost frame at `address`. Type arguments are left out of its name, as Go itself does. */
void fs_go_source_at(struct fs_go_binary *binary, const struct fs_go_function *function, uint64_t address,
		     struct fs_go_source *ret);
