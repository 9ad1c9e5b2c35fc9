/* Putting the core handler in place, and taking it out. Each prints what it does or finds. */
#pragma once

#include "common/base/error.h"

/* Changes nothing if it fails. Installing again keeps what the first installation replaced. */
FS_MUST_CHECK struct fs_error *fs_core_handler_install(const char *state_dir);
/* Restores each setting that nobody has changed since. */
FS_MUST_CHECK struct fs_error *fs_core_handler_remove(void);
/* *ret_works tells whether the handler is in place with all that it needs. */
FS_MUST_CHECK struct fs_error *fs_core_handler_status(bool *ret_works);
/* Root writes there, so it must be root's alone. */
FS_MUST_CHECK struct fs_error *fs_core_state_dir_open(const char *path, int *ret_fd);
