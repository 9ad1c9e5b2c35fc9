/*
 * What the kernel runs for each process that dumps core. The process stays until we close our standard input,
 * so it is copied first, and unwound only then: by the agent's reporter or, failing that, by us.
 */
#pragma once

#include "common/base/error.h"

/* `arguments` are those that the specifiers of our pattern expand to. Failures go to the kernel's log. */
FS_MUST_CHECK struct fs_error *fs_core_handle(char *const *arguments);
