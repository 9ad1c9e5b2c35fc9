/*
 * Stacks and their samples, eight to a block. Within a block all take equally many bits, so that reading them
 * takes no branch. docs/formats.md has the layout.
 */
#pragma once

#include "aggregator/store/sqlite/counts.h"
#include "common/base/reader.h"

/* Whether a block can hold a row that follows one of the stack `previous`. */
bool fs_blocks_can_hold(const struct fs_count *row, uint64_t previous);
/* The rows are in order of their stacks. */
void fs_blocks_pack(const struct fs_count *rows, size_t count, struct fs_buffer *out);
/* Appends `count` entries. Bad data fails the reader. */
FS_MUST_CHECK struct fs_error *fs_blocks_unpack(struct fs_reader *reader, uint64_t count,
						fs_count_entries *out);
