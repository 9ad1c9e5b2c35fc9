/* What the runtime prints as it dies, read from its memory, as standard error may lead anywhere. */
#pragma once

#include "agent/runtime/go/code_x86_64.h"

struct fs_go_process {
	struct fs_go_binary *binary;
	uint64_t bias;
	const struct fs_memory *memory; /* it may lack what the file has */
};

/* Appends the value of the goroutine's panic, and of those during which it began; or nothing. */
void fs_go_put_panic(const struct fs_go_process *process, uint64_t goroutine, struct fs_buffer *out);
/* Appends the argument of runtime.throw or runtime.fatal, whose frame that is; or nothing. */
void fs_go_put_thrown(const struct fs_go_process *process, uint64_t sp, size_t frame_size,
		      struct fs_buffer *out);
/* The fault at `ip` that a handler has noted in the goroutine. It sets no registers. */
bool fs_go_find_fault(const struct fs_memory *memory, uint64_t goroutine, uint64_t ip,
		      struct fs_go_signal *ret);
