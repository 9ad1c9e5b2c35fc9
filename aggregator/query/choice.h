/* From what a user typed to the function that they mean. */
#pragma once

#include "aggregator/query/functions.h"

/*
 * Sets `chosen`, one for each function. It takes the whole name, else the name without its parameters, else a
 * pattern that fits one name; functions of that name in several modules all count. FS_USAGE: it fits several
 * names. FS_GONE: it fits none.
 */
FS_MUST_CHECK struct fs_error *fs_functions_choose(const struct fs_functions *functions, const char *typed,
						   bool *chosen);
