/* A function's name without the parts that differ between builds of the same code. */
#pragma once

#include "common/base/buffer.h"

/*
 * Appends `function` without template arguments, lambda numbers, ABI tags and the marks of a version for
 * one CPU. Parameters tell overloads apart, so they stay if `with_parameters`, but not in a template, where
 * they repeat its arguments.
 */
void fs_name_normalise(struct fs_buffer *out, const char *function, bool with_parameters);
/*
 * The compiler inlines a lambda into the library code through which std::function or std::thread calls it.
 * For such code, where in `function` the lambda's name starts; else NULL. fs_name_normalise gives that name.
 */
const char *fs_name_invoked_lambda(const char *function);
/* The bytes of `function` before its list of parameters; all of them if it has none. */
size_t fs_name_before_parameters(const char *function);
