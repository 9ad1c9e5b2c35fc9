/* The batches that real agents have spooled: those of earlier releases, and any that were recorded. */
#pragma once

#include "agent/uplink/spool_file.h"
#include "tests/fuzz/fuzz.h"

#define FUZZ_SPOOL_FILES "{released/*,released/*/state,live/state}/{spool,inbox}/*"

/* Each batch lives in the arena. */
static inline void fuzz_each_batch(const char *pattern, void (*visit)(Fs__Batch *batch))
{
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	for (char **path = fuzz_material(pattern); *path; path++) {
		Fs__Batch *batch = NULL;
		fuzz_load(*path, &file);
		fuzz_ok(fs_spool_file_decode(&fuzz_arena, file.data, file.size, &batch));
		visit(batch);
	}
}

/* A seed of the form FUZZ_MESSAGE. */
static inline void fuzz_seed_message(uint8_t first, const ProtobufCMessage *message)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	fuzz_ok(fs_message_pack(message, &packed));
	fuzz_seed_after(first, fs_buffer_text(&packed), packed.size);
}

/* From an input of that form; NULL if it is no such message. */
static inline void *fuzz_message(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size)
{
	void *message = NULL;
	return size && !fs_failed(fs_message_unpack(&fuzz_arena, type, data + 1, size - 1, &message))
		       ? message
		       : NULL;
}
