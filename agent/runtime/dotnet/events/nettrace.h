/*
 * The stream of an EventPipe session, in version 4 of the nettrace format, parsed as it arrives. Only its
 * throws are of interest. The bytes are hostile: memory is bounded, and time is linear in their number.
 */
#pragma once

#include "common/base/array.h"
#include "common/base/buffer.h"
#include "common/base/map.h"

#define FS_RUNTIME_PROVIDER u"Microsoft-Windows-DotNETRuntime"

enum {
	FS_EVENT_FRAMES_MAX = 100 /* the runtime's own limit */
};

/* UTF-16 without its NUL, at any alignment. */
struct fs_wide_text {
	const uint8_t *data;
	size_t size; /* in bytes */
};

/* Lent for the call. */
struct fs_throw_event {
	struct fs_wide_text type, message;
	bool is_rethrow;	  /* by `throw;` */
	const uint8_t *addresses; /* 8 bytes each, innermost first */
	size_t depth;		  /* 0 if the stack is unknown */
};

typedef void fs_throw_event_fn(void *context, const struct fs_throw_event *event);

struct fs_nettrace_stack {
	uint32_t offset, size;
};

/* Zeroed, it is at the start of a stream. */
struct fs_nettrace {
	bool has_ended;	    /* by its end mark, which a process that is killed does not write */
	uint64_t dropped;   /* events that the sequence numbers miss; the caller may reset it */
	bool seems_partial; /* the last block of events was so full that the runtime may be writing more */

	uint64_t position; /* of `pending` in the stream */
	struct fs_buffer pending;
	uint32_t throw_ids[8]; /* the metadata that stand for a throw */
	size_t throw_id_count;
	uint32_t first_stack_id;
	FS_ARRAY(struct fs_nettrace_stack) stacks;
	struct fs_buffer addresses;
	struct fs_map sequences; /* the latest of each thread */
};

/* Takes the next bytes, cut anywhere. After an error, FS_MALFORMED or FS_UNSUPPORTED, it takes no more. */
FS_MUST_CHECK struct fs_error *fs_nettrace_feed(struct fs_nettrace *stream, const void *data, size_t size,
						fs_throw_event_fn *on_throw, void *context);
/* Leaves it zeroed. */
void fs_nettrace_fini(struct fs_nettrace *stream);
#define fs_cleanup_nettrace fs_nettrace_fini
