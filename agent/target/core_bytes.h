/* The bytes of a core file, which may be compressed, at any offset and in bounded memory. */
#pragma once

#include <sys/stat.h>

#include "common/base/error.h"

/* Read-only outside core_bytes.c. */
struct fs_core_bytes {
	int fd;
	uint64_t size; /* uncompressed */
	struct timespec written;
	bool is_damaged; /* the compressed data is bad, and only what comes before the fault is here */
	struct fs_core_block *cache;
};

/*
 * A zstd file is unpacked into a sparse file without a name, under $TMPDIR or /var/tmp. FS_LIMIT: there is no
 * room for that. FS_MALFORMED: not a regular file, or empty. FS_UNSUPPORTED: another kind of compression.
 * FS_UNAVAILABLE: `cancel`, unless it is -1, became readable meanwhile.
 */
FS_MUST_CHECK struct fs_error *fs_core_bytes_open(const char *path, int cancel, struct fs_core_bytes **ret);
void fs_core_bytes_close(struct fs_core_bytes *bytes); /* accepts NULL */
FS_DEFINE_CLEANUP(core_bytes, fs_core_bytes_close)
/* Whether all `size` bytes were there. Not thread-safe. */
bool fs_core_bytes_read(struct fs_core_bytes *bytes, uint64_t offset, void *out, size_t size);
