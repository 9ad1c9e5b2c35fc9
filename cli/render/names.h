/* Names of functions and types, made to fit. */
#pragma once

#include "cli/render/page.h"

/*
 * `name`, escaped, in at most `width` columns; 0 for any width. What tells the least goes first: nested
 * template arguments and parameters, then all of them, then the outer scopes, and only then the end.
 */
const char *fs_page_shorten(struct fs_page *page, const char *name, size_t width);
/* Escaped text in at most `width` columns, which is not 0, with its end cut off if need be. */
const char *fs_page_cut(struct fs_page *page, const char *escaped, size_t width);
