/* A linker's symbol to the name that a programmer knows. */
#pragma once

#include "common/base/buffer.h"

/* Whether it starts as a symbol of C++ or Rust does. */
bool fs_is_mangled(const char *symbol);
/*
 * Appends the name, demangled if it is C++ or Rust, without a symbol version or the
 * compiler's suffix. A name that would expand past all reason stays mangled. Cuts `symbol` in place, and
 * returns the suffix inside it, such as "constprop.0" or "cold", or "".
 */
const char *fs_demangle(char *symbol, struct fs_buffer *out);
