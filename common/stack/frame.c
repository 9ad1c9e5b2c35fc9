#include "common/stack/frame.h"

#include <inttypes.h>

bool fs_frame_is_kernel(const struct fs_frame *frame)
{
	return strcmp(frame->runtime, FS_RUNTIME_KERNEL) == 0;
}

bool fs_frame_is_stripped(const struct fs_frame *frame)
{
	return !fs_frame_is_named(frame) &&
	       (frame->build_id_size || (frame->address && strcmp(frame->runtime, "native") == 0));
}

struct fs_error *fs_frame_seal(struct fs_frame *frame)
{
	FS_AUTO(buffer) struct fs_buffer preimage = { 0 };
	fs_hash_put_text(&preimage, frame->runtime);
	fs_hash_put_text(&preimage, frame->module);
	fs_hash_put_text(&preimage, frame->function);
	fs_hash_put_text(&preimage, frame->file);
	fs_buffer_put_varint(&preimage, frame->line);
	fs_buffer_put_varint(&preimage, frame->flags);
	fs_hash_put_field(&preimage, frame->build_id, frame->build_id_size);
	fs_buffer_put_varint(&preimage, frame->address);
	fs_buffer_put_varint(&preimage, frame->function_start);
	FS_TRY(fs_buffer_check(&preimage));
	frame->hash = fs_hash_bytes(preimage.data, preimage.size);
	return NULL;
}

struct fs_frame *fs_frame_dup(struct fs_arena *arena, const struct fs_frame *frame)
{
	struct fs_frame *copy = fs_arena_copy(arena, frame, sizeof *frame);
	bool whole = copy && (copy->function = fs_arena_strdup(arena, frame->function)) &&
		     (copy->module = fs_arena_strdup(arena, frame->module)) &&
		     (copy->runtime = fs_arena_strdup(arena, frame->runtime)) &&
		     (copy->file = fs_arena_strdup(arena, frame->file)) &&
		     (copy->build_id = fs_arena_copy(arena, frame->build_id, frame->build_id_size));
	return whole ? copy : NULL;
}

void fs_frame_put_label(struct fs_buffer *out, const struct fs_frame *frame)
{
	if (fs_frame_is_named(frame))
		fs_buffer_puts(out, frame->function);
	else if (frame->function_start)
		fs_buffer_printf(out, "%s+0x%" PRIx64, frame->module, frame->function_start);
	else
		fs_buffer_puts(out, frame->module);
}
