#include "proto/exceptions.h"

#include "proto/stacks.h"

struct fs_error *fs_exceptions_decode(struct fs_arena *arena, const Fs__Crash *crash,
				      const struct fs_frame *frames, struct fs_exceptions *ret)
{
	if (crash->n_inner_exceptions > (crash->exception ? FS_INNER_EXCEPTIONS_MAX : 0))
		return fs_error_new(FS_MALFORMED, "inner exceptions need an outer one, and are at most %d",
				    FS_INNER_EXCEPTIONS_MAX);
	struct fs_exceptions all = { .count = crash->exception ? 1 + crash->n_inner_exceptions : 0 };
	FS_NEED(FS_ARENA_NEW(arena, all.items, all.count));
	for (size_t i = 0; i < all.count; i++) {
		const Fs__Exception *message = i ? crash->inner_exceptions[i - 1] : crash->exception;
		if (i && (!message->depth || message->depth > all.items[i - 1].depth + 1))
			return fs_error_new(FS_MALFORMED, "no exception holds inner exception %zu", i);
		all.items[i] = (struct fs_exception){ message->type, message->message,
						      .depth = i ? message->depth : 0 };
		if (message->stack)
			FS_TRY(fs_stack_decode(arena, message->stack, frames, crash->n_frames,
					       &all.items[i].trace));
	}
	*ret = all;
	return NULL;
}
