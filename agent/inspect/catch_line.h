/* The inspector's end of a catch in a tracer; see catch_protocol.h. */
#pragma once

#include "agent/inspect/subject.h"
#include "agent/trace/catch_protocol.h"
#include "agent/trace/pause.h"
#include "common/base/packet.h"

/* With the descriptors at -1 and the rest zeroed, it is closed. */
struct fs_catch_line {
	int news, orders;
	struct fs_subject subject;
	bool is_over;
	struct fs_catch_news over; /* once it is */
	int64_t renewed;
};

/* Arms a catch, in place of any earlier one; see fs_subject_open. Close the line after a failure too. */
FS_MUST_CHECK struct fs_error *fs_catch_line_open(struct fs_catch_line *line, pid_t pid, int64_t started,
						  const struct fs_catch_wishes *wishes,
						  struct fs_catch_news *ret_armed);
/* The process goes on, without a trace of the catch. */
void fs_catch_line_close(struct fs_catch_line *line);
/* Waits for the next news, for as long as a live tracer may take. The caller closes `out`, which may be NULL.
 */
FS_MUST_CHECK struct fs_error *fs_catch_line_receive(struct fs_catch_line *line, struct fs_catch_news *ret,
						     struct fs_descriptors *out);
/* Has the catch end. Hits may still come before FS_CATCH_OVER. */
void fs_catch_line_finish(const struct fs_catch_line *line);

/* In a pause. Lets it last for `lease` from now; cheap enough to call in any loop. */
void fs_catch_line_renew(struct fs_catch_line *line, int64_t lease);
/* Ends the pause, and with `hold` the catch too. FS_GONE: the process has not been paused all along. */
FS_MUST_CHECK struct fs_error *fs_catch_line_end_pause(struct fs_catch_line *line, bool hold);
