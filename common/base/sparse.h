/* Writing files such as cores, which are mostly zeros and may be larger than the disk. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/*
 * Pages of zeros stay holes, so the caller sets the file's size. FS_LIMIT rather than take the last tenth or
 * 256 MB of the file system, which the host's own programs may need.
 */
FS_MUST_CHECK struct fs_error *fs_sparse_write(int fd, const uint8_t *data, size_t size, uint64_t offset);
