/* CPython 3.10 to 3.13. */
#pragma once

#include "agent/runtime/runtime.h"

extern const struct fs_runtime_ops fs_python_runtime;
