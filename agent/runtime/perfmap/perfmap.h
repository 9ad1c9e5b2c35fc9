/* Any JIT compiler that writes /tmp/perf-PID.map. It gets the code that no other plug-in has claimed. */
#pragma once

#include "agent/runtime/runtime.h"

#define FS_RUNTIME_JIT "jit"

extern const struct fs_runtime_ops fs_perfmap_runtime;
