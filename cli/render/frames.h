/* One stack as JSON and as text, with its cycles folded. */
#pragma once

#include "cli/render/page.h"
#include "proto/inspect.pb-c.h"
#include "proto/json.h"
#include "proto/stacks.h"

/* What people see as the frame's function. */
const char *fs_frame_label(struct fs_page *page, const struct fs_frame *frame);

/* `thread` is the message that a stopped thread's stack was decoded from, or NULL for a sampled stack. */
/* Gives {frames, complete}, and `cut_reason` if it is not complete. NULL when memory runs out. */
json_t *fs_stack_json(struct fs_page *page, const struct fs_stack *stack, const Fs__Thread *thread);
void fs_stack_text(struct fs_page *page, const struct fs_stack *stack, const Fs__Thread *thread);
/* As those two, with the thread's variables, which must be in the order of their frames. */
json_t *fs_stack_json_with_variables(struct fs_page *page, const struct fs_stack *stack,
				     const Fs__InspectedThread *inspected);
void fs_stack_text_with_variables(struct fs_page *page, const struct fs_stack *stack,
				  const Fs__InspectedThread *inspected);
/* As a "0x..." string. */
json_t *fs_address_json(uint64_t address);
