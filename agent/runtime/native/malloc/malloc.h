/* The heap of glibc's malloc, read without symbols. Its objects are blocks, as large as the program may use.
 */
#pragma once

#include "agent/runtime/heap_reader.h"

extern const struct fs_heap_ops fs_malloc_heap;
