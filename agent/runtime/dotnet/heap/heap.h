/* The managed heap. The DAC tells where objects and roots are; the objects themselves are read in bulk. */
#pragma once

#include "agent/runtime/heap_reader.h"

extern const struct fs_heap_ops fs_dotnet_heap;
