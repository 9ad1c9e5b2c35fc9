/* A function's name without the parts that differ between builds of the same code. */
#pragma once

#include "common/base/buffer.h"

/*
 * Appends `function` without template arguments and lambda numbers. Parameters tell overloads apart, so they
 * stay if `with_parameters`, but not in a template, where they repeat its arguments.
 */
void fs_name_normalise(struct fs_buffer *out, const char *function, bool with_parameters);
