/* One spelling for a function of Rust, whichever mangling its compiler used. */
#pragma once

#include "common/base/buffer.h"

/*
 * Rewrites a demangled v0 name, which stands in `name` from `start` on, as the legacy mangling has it: with
 * no arguments of generic functions, no numbers of closures, and no brackets round the type of a method.
 */
void fs_rust_name_respell(struct fs_buffer *name, size_t start);
