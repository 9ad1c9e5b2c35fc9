/* One batch as a file of the spool. docs/formats.md has the layout. */
#pragma once

#include "proto/ingest.pb-c.h"
#include "proto/message.h"

/* What is lost with a batch: its own content, and the losses that it was to report. */
struct fs_tally {
	uint64_t batches, samples, crashes;
};

enum {
	FS_SPOOL_HEADER_SIZE = 56,
	FS_SPOOL_NAME_MAX = 128
};

#define FS_SPOOL_FILE_MAX (FS_MESSAGE_MAX + FS_MIB)

/* How a file's name ends. */
#define FS_PROFILE_SUFFIX ".profile"
#define FS_CRASH_SUFFIX ".crash"
#define FS_REPEAT_SUFFIX ".again" FS_CRASH_SUFFIX

/* For a sealed batch. `is_repeat`: it only gives the detail of a death that another batch counts. Returns
 * `name`.
 */
const char *fs_spool_file_name(char name[static FS_SPOOL_NAME_MAX], const Fs__Batch *batch, bool is_repeat);
struct fs_tally fs_tally_of(const Fs__Batch *batch);
void fs_tally_add(struct fs_tally *sum, const struct fs_tally *more);

/* `out` must be empty. */
FS_MUST_CHECK struct fs_error *fs_spool_file_encode(const Fs__Batch *batch, struct fs_buffer *out);
/* Reads only the header. FS_MALFORMED: damaged. FS_UNSUPPORTED: written by a later version. */
FS_MUST_CHECK struct fs_error *fs_spool_file_tally(const void *data, size_t size, struct fs_tally *ret);
/* Fails likewise, unless the body can be shown to be whole. The batch lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_spool_file_decode(struct fs_arena *arena, const void *data, size_t size,
						    Fs__Batch **ret);
