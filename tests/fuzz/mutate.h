/* Changes an input in a way that suits its form. */
#pragma once

#include "tests/fuzz/fuzz.h"

struct fuzz_mutator {
	uint64_t state;
	bool is_blind; /* it takes nothing from libFuzzer, so the result depends on `state` alone */
};

uint64_t fuzz_random(struct fuzz_mutator *mutator);
/* `input` is without its letter. It may grow past any limit. */
void fuzz_mutate(struct fuzz_mutator *mutator, enum fuzz_form form, struct fs_buffer *input);
