/* The exceptions of one death, each with its own trace, as JSON and as text. */
#pragma once

#include "cli/render/frames.h"
#include "proto/exceptions.h"

/* "TYPE: MESSAGE" */
const char *fs_exception_text(struct fs_page *page, const struct fs_exception *exception);
/* Nothing if there is no more to them than that line. */
void fs_traces_text(struct fs_page *page, const struct fs_exceptions *exceptions);
/* The outermost exception, which holds the others; JSON's null if there is none. NULL when memory runs out.
 */
json_t *fs_traces_json(struct fs_page *page, const struct fs_exceptions *exceptions);
/* As those two, but the outermost, which must exist, is given in full even if it has no trace. */
void fs_traces_text_under(struct fs_page *page, const char *title, const struct fs_exceptions *exceptions);
json_t *fs_traces_json_whole(struct fs_page *page, const struct fs_exceptions *exceptions);
