/* The value of one variable, as text. */
#pragma once

#include "agent/unwind/location.h"
#include "common/base/buffer.h"

/* Appends UTF-8 of a bounded length: the value, or why there is none. */
void fs_put_variable_value(struct fs_buffer *out, const struct fs_frame_state *frame,
			   const struct fs_variable *variable);
