/* What in a core depends on the processor: its headers, and the notes on the process and its threads. */
#pragma once

#include <elf.h>

#include "agent/inspect/dump.h"
#include "common/base/buffer.h"

/* The first thread that has registers, and whether it runs 32-bit code. 0 if there is none. */
pid_t fs_dump_first_thread(const struct fs_dump_source *source, bool *ret_is_32_bit);
void fs_dump_put_note(struct fs_buffer *out, uint32_t type, const void *body, size_t size);
/* Appends every note but NT_FILE. `proc` is the directory of the first thread. */
FS_MUST_CHECK struct fs_error *fs_dump_put_notes(const struct fs_dump_source *source, int proc,
						 struct fs_buffer *out);
/* Appends the file's header and the table of segments. Their size depends only on `count` and the width. */
void fs_dump_put_headers(struct fs_buffer *out, bool is_32_bit, const Elf64_Phdr *segments, size_t count);
