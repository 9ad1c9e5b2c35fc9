/* The inspector's end of the helper of protocol.h. */
#pragma once

#include "agent/runtime/dotnet/dac/protocol.h"
#include "agent/target/memory.h"
#include "common/base/array.h"
#include "common/base/buffer.h"
#include "common/base/helper.h"

/* Set the first group, and zero the rest. */
struct fs_dac {
	int library; /* a file in memory; borrowed */
	uint64_t runtime;
	struct fs_memory memory;
	const int64_t *deadline; /* besides the limit that each request has */

	struct fs_helper helper;
	unsigned starts; /* a new helper knows nothing of what the last one has read */
	struct fs_buffer answer;
	bool has_failed; /* the DAC has refused the last request, or part of it */
};

/*
 * Starts the helper if it is not running. The answer lasts until the next request. FS_MALFORMED: the helper
 * has crashed or talked nonsense. FS_TIMEOUT. FS_UNSUPPORTED: the DAC cannot be loaded.
 */
FS_MUST_CHECK struct fs_error *fs_dac_ask(struct fs_dac *dac, const struct fs_dac_request *request);
void fs_dac_close(struct fs_dac *dac);

/* Replaces the items of an FS_ARRAY with the answer's records. False when memory runs out. */
#define fs_dac_take(dac, array)                                                                              \
	(fs_array_reserve(array, (dac)->answer.size / FS_ARRAY_ITEM_SIZE(array) + 1) && (array)->items &&    \
	 (memcpy((array)->items, fs_buffer_text(&(dac)->answer), (dac)->answer.size),                        \
	  (array)->count = (dac)->answer.size / FS_ARRAY_ITEM_SIZE(array), true))

/* For an answer of one record. */
static inline bool fs_dac_take_one(const struct fs_dac *dac, void *out, size_t size)
{
	return !dac->has_failed && dac->answer.size == size && memcpy(out, dac->answer.data, size);
}

/* The helper's `main`. */
FS_MUST_CHECK struct fs_error *fs_dac_serve(int socket);
