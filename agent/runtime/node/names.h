/* The texts in which V8 names JavaScript code, as frames. Each frame borrows from its text, and changes it.
 */
#pragma once

#include "agent/runtime/perfmap/map.h"

#define FS_NODE_ANONYMOUS "<anonymous>"

/* Its context is a bool, which is set by the first line that names an interpreted function's own code. */
extern const struct fs_perf_dialect fs_node_dialect;

/* `function` and `file` may be empty. */
struct fs_frame fs_node_frame(const char *function, const char *file, uint32_t line);
/* Tells an anonymous function from its file's others, by the frame's line. The name lasts until the next
 * call. */
void fs_node_number_anonymous(struct fs_frame *frame);
/* A line of an error's stack, such as "    at Cart.add (/srv/cart.js:3:9)". False if it is no frame. */
bool fs_node_parse_trace_line(char *line, struct fs_frame *ret);
