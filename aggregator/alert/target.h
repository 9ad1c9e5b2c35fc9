/* A channel as the settings name it: "ADDRESS" or "@FILE", and then perhaps " service=GLOB[,GLOB]...". */
#pragma once

#include "common/base/options.h"

struct fs_target {
	const char *address; /* a URL or a key, and so perhaps a secret: no error repeats it */
	struct fs_strings services;
};

/* Reads the file, if it names one. The result lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_target_load(struct fs_arena *arena, const char *text,
					      struct fs_target *ret);
/* For option checks. An address in a file is checked only when its channel is opened. */
FS_MUST_CHECK struct fs_error *fs_target_check(const char *text,
					       struct fs_error *(*check_address)(const char *));
FS_MUST_CHECK struct fs_error *fs_target_check_url(const char *text);
