/* Frames and stacks to and from their messages. Results live in the arena given. */
#pragma once

#include "common/base/map.h"
#include "common/stack/stack.h"
#include "proto/message.h"
#include "proto/stack.pb-c.h"

/* The frames of a message that is being built, each once. Zeroed, with `arena` set, it is ready for use. */
struct fs_frame_table {
	struct fs_arena *arena;
	FS_ARRAY(Fs__Frame *) frames; /* valid until the next add */
	struct fs_map index_by_hash;
};

void fs_frame_table_fini(struct fs_frame_table *table);
#define fs_cleanup_frame_table fs_frame_table_fini
/* Gives a message its list of frames, which outlives the table. */
FS_MUST_CHECK struct fs_error *fs_frame_table_export(const struct fs_frame_table *table,
						     Fs__Frame ***ret_frames, size_t *ret_count);

/* A deep copy; NULL when memory runs out. */
Fs__Frame *fs_frame_encode(struct fs_arena *arena, const struct fs_frame *frame);
/* Copies the stack, and adds to `table` the frames that it lacks. They must be sealed. */
FS_MUST_CHECK struct fs_error *fs_stack_encode(struct fs_frame_table *table, const struct fs_stack *stack,
					       Fs__Stack **ret);

/* Borrows from `message`. Not sealed. */
struct fs_frame fs_frame_view(const Fs__Frame *message);
/* Sealed frames that borrow from the messages. FS_MALFORMED: a field is over its bound. */
FS_MUST_CHECK struct fs_error *fs_frames_decode(struct fs_arena *arena, Fs__Frame *const *messages,
						size_t count, struct fs_frame **ret);
/* Points into `frames`. FS_MALFORMED: `message` is NULL, or has a bad index or fold. */
FS_MUST_CHECK struct fs_error *fs_stack_decode(struct fs_arena *arena, const Fs__Stack *message,
					       const struct fs_frame *frames, size_t frame_count,
					       struct fs_stack *ret);
/* As fs_stack_decode, but leaves the frames NULL, for the caller to look up. */
FS_MUST_CHECK struct fs_error *fs_stack_decode_shape(struct fs_arena *arena, const Fs__Stack *message,
						     struct fs_stack *ret);
/* As fs_stack_decode, and checks that the thread has a place for each frame. */
FS_MUST_CHECK struct fs_error *fs_thread_decode(struct fs_arena *arena, const Fs__Thread *thread,
						const struct fs_frame *frames, size_t frame_count,
						struct fs_stack *ret);
/* As fs_thread_decode, for the thread of a Snapshot, which may have FS_INSPECTED_FRAMES_MAX frames. */
FS_MUST_CHECK struct fs_error *fs_inspected_thread_decode(struct fs_arena *arena, const Fs__Thread *thread,
							  const struct fs_frame *frames, size_t frame_count,
							  struct fs_stack *ret);
