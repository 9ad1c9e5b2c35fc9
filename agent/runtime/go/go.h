/* Go 1.19 and later, on x86-64. */
#pragma once

#include "agent/runtime/runtime.h"

#define FS_RUNTIME_GO "go"

extern const struct fs_runtime_ops fs_go_runtime;
