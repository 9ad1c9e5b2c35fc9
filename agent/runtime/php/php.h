/* PHP 8.2, built without thread safety. */
#pragma once

#include "agent/runtime/runtime.h"

extern const struct fs_runtime_ops fs_php_runtime;
