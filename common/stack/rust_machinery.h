/* Hosts and the aggregator both name Rust's frames, and must agree on which are its standard library's. */
#pragma once

#include "common/stack/frame.h"

bool fs_rust_is_machinery(const struct fs_frame *frame);
