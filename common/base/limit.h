/* This process's own resource limits. */
#pragma once

#include <sys/resource.h>

#include "common/base/error.h"

/* For good: the hard limit comes down too. One that is lower already stays. */
FS_MUST_CHECK struct fs_error *fs_limit_lower(int resource, rlim_t value);
