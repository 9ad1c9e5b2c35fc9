/*
 * Several aggregators, as --server gives them. A list is a text of URLs with
 * commas or white space between them; one URL is a list too.
 */
#pragma once

#include "common/base/options.h"

/* An option check: FS_USAGE unless each is an address. */
FS_MUST_CHECK struct fs_error *fs_servers_check(const char *list);
/* Appends the URLs that `out` lacks. They live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_servers_split(struct fs_arena *arena, const char *list,
						struct fs_strings *out);
/* One list, with commas, of the checked lists that a repeated option gave; FS_DEFAULT_SERVER for none. */
FS_MUST_CHECK struct fs_error *fs_servers_join(struct fs_arena *arena, const struct fs_strings *lists,
					       const char **ret);
/* As fs_address_require_private, for each. */
FS_MUST_CHECK struct fs_error *fs_servers_require_private(const char *list);
bool fs_servers_have_tls(const char *list);
