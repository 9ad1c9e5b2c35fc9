#include "common/stack/stack.h"

struct fs_error *fs_stack_hash(const struct fs_stack *stack, struct fs_buffer *scratch, struct fs_hash *ret)
{
	fs_buffer_truncate(scratch, 0);
	fs_buffer_put_varint(scratch, stack->end);
	fs_buffer_put_varint(scratch, stack->fold_count);
	for (size_t i = 0; i < stack->fold_count; i++) {
		fs_buffer_put_varint(scratch, stack->folds[i].start);
		fs_buffer_put_varint(scratch, stack->folds[i].length);
	}
	uint8_t *hashes = fs_buffer_extend(scratch, stack->frame_count * sizeof *ret);
	if (!hashes) {
		fs_buffer_fini(scratch); /* or the failure would outlive this call */
		return &fs_error_nomem;
	}
	for (size_t i = 0; i < stack->frame_count; i++)
		memcpy(hashes + i * sizeof *ret, &stack->frames[i]->hash, sizeof *ret);
	*ret = fs_hash_bytes(scratch->data, scratch->size);
	return NULL;
}

const char *fs_stack_end_text(uint32_t end)
{
	static const char *const texts[] = {
		[FS_END_ROOT] = "it is whole",
		[FS_END_COPY] = "the rest lies outside the memory that was copied",
		[FS_END_NO_RULE] = "this code has no unwind information",
		[FS_END_UNKNOWN_CODE] = "this code is in no file that could be read",
		[FS_END_CORRUPT] = "the stack is damaged, or the unwind information is wrong",
		[FS_END_DEPTH] = "it has more frames than the limit",
		[FS_END_UNREADABLE] = "the thread could not be stopped and read in time",
		[FS_END_ARCHITECTURE] = "the agent could not unwind code of this architecture",
		[FS_END_LATE] = "its runtime's own frames could not be read at that instant",
	};
	return end < FS_COUNT(texts) ? texts[end] : "the reason is one that this version does not know";
}
