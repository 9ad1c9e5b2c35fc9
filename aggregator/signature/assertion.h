/* The part of the C library's last words that tells one bug from another. */
#pragma once

#include "common/base/buffer.h"
#include "common/stack/stack.h"

/*
 * Appends the expression of the program's failed assert(), or nothing. The library's own checks, of the heap
 * above all, give nothing: which of them notices one bug, and in what words, varies.
 */
void fs_assertion_put(struct fs_buffer *out, const char *message, const struct fs_stack *stack);
