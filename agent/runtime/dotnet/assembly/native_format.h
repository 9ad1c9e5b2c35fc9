/* The numbers, sparse arrays and hash tables of ReadyToRun sections. Private to this folder. */
#pragma once

#include "agent/runtime/dotnet/assembly/cursor.h"

uint32_t fs_native_number(struct fs_cursor *cursor);

/* In each of these, the array or table starts where the cursor's slice does. */
uint32_t fs_native_array_count(struct fs_cursor *cursor);
/* Moves to an item. False if there is none, or if the cursor has failed. */
bool fs_native_array_seek(struct fs_cursor *cursor, uint32_t index);

/* The entries of all buckets of a hash table, which lie end to end. */
struct fs_native_entries {
	uint64_t at, end;
};

struct fs_native_entries fs_native_table_entries(struct fs_cursor *cursor);
/* Moves to the next entry's value. False at the end, or if the cursor has failed. */
bool fs_native_table_next(struct fs_cursor *cursor, struct fs_native_entries *entries);
