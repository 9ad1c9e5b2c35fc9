/* What V8's heap says of a function. */
#pragma once

#include "agent/runtime/node/heap.h"

/* Zeroed, it is ready to be filled. Any bytes may be in the texts. */
struct fs_v8_place {
	struct fs_buffer function, file; /* the first is empty for an anonymous one */
	uint32_t line;			 /* 0 if unknown */
};

void fs_v8_place_fini(struct fs_v8_place *place);
#define fs_cleanup_v8_place fs_v8_place_fini

/* Appends the name of a function. False if the value is none. */
bool fs_v8_put_function_name(const struct fs_v8_heap *heap, uint64_t function, struct fs_buffer *out);
/* Where a function is defined, as the perf map would say. */
bool fs_v8_place_of_function(const struct fs_v8_heap *heap, uint64_t function, struct fs_v8_place *out);
/* Where a value was thrown, from the message that V8 made of the throw. */
bool fs_v8_place_of_message(const struct fs_v8_heap *heap, uint64_t message, struct fs_v8_place *out);
