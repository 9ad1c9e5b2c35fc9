/* HotSpot 17 and later, read through the tables that it exports for debuggers. */
#pragma once

#include "agent/runtime/runtime.h"

#define FS_RUNTIME_JVM "jvm"

extern const struct fs_runtime_ops fs_jvm_runtime;
