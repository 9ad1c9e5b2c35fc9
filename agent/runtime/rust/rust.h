/* Rust's code is native, and unwound and named as such. This plug-in knows its panics and its library. */
#pragma once

#include "agent/runtime/runtime.h"

#define FS_RUNTIME_RUST "rust"

extern const struct fs_runtime_ops fs_rust_runtime;
