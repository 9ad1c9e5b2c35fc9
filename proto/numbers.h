/* What both ends of a ShortBatch compute alike. */
#pragma once

#include "common/base/hash.h"
#include "proto/ingest.pb-c.h"
#include "proto/message.h"

/* Leaves the packed frame in `packed`. */
FS_MUST_CHECK static inline struct fs_error *fs_numbers_frame_hash(const Fs__Frame *frame,
								   struct fs_buffer *packed,
								   struct fs_hash *ret)
{
	fs_buffer_truncate(packed, 0);
	FS_TRY(fs_message_pack(&frame->base, packed));
	*ret = fs_hash_bytes(packed->data, packed->size);
	return NULL;
}

/* ShortBatch.digest starts at 0, and takes in each numbered stack, and then each use of a numbered frame. */
static inline uint64_t fs_numbers_digest(uint64_t digest, const struct fs_hash *hash)
{
	digest = (digest ^ fs_hash_short(hash)) * UINT64_C(0x9e3779b97f4a7c15);
	return digest ^ digest >> 32;
}

/* Replaces values by their steps. */
static inline void fs_steps_encode(uint32_t *values, size_t count)
{
	for (size_t i = count; i--;) {
		uint32_t step = values[i] - (i ? values[i - 1] : 0);
		values[i] = step << 1 ^ -(step >> 31);
	}
}

static inline uint32_t fs_step_apply(uint32_t value, uint32_t step)
{
	return value + (step >> 1 ^ -(step & 1));
}
