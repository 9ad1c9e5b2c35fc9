/* What the C and C++ libraries know of an abort. */
#pragma once

#include "agent/runtime/runtime.h"

/* As `read_last_words` in struct fs_runtime_ops. */
void fs_native_read_last_words(const struct fs_dying *dying, struct fs_last_words *words);
