/* Programs compiled to ELF. The walker unwinds and names their frames by itself; this adds the rest. */
#pragma once

#include "agent/runtime/runtime.h"

extern const struct fs_runtime_ops fs_native_runtime;
