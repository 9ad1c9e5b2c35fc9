/* The table from machine code to IL, which jitted and precompiled code share. Private to this folder. */
#pragma once

#include "agent/runtime/dotnet/assembly/cursor.h"

/* The cursor is at the sizes that precede the table. .NET 10 packs its entries into bits. */
bool fs_bounds_find(struct fs_cursor *cursor, bool is_packed, uint32_t offset, uint32_t *ret);
