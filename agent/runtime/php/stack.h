/* PHP's frames. Private to this folder. */
#pragma once

#include "agent/runtime/runtime.h"

#define FS_RUNTIME_PHP "php"

struct php {
	uint64_t serial;
	uint64_t globals; /* executor_globals; 0 unless the layout is known */
	uint64_t loop;	  /* execute_ex */
	bool is_thread_safe;
	struct fs_module *module; /* a reference; NULL while a capture is written */
	uint64_t bias;
	const struct fs_target *target;
	const struct fs_space *space;
	struct fs_arena arena;
};

bool fs_php_plan(const void *state, struct fs_chain_plan *ret);
fs_finish_fn fs_php_finish;
/* Reads what naming the frames will. */
void fs_php_keep_frames(const struct php *php);
