/* Copies a held process into a capture. */
#pragma once

#include "agent/capture/capture.h"
#include "common/base/packet.h"

/* A process that can neither run nor end until its holder lets it. */
struct fs_held_process {
	/* The directory /proc/TID of a held thread, through which a reused PID is never read; -1 if it has
	 * gone. */
	int proc;
	struct fs_capture_process process;
	FS_ARRAY(struct fs_capture_thread) threads; /* at least one; the offending one first */
	/* If not NULL, the first thread has run on since its registers were taken, and this was its stack
	 * then. */
	const struct fs_region *sampled_stack;
	bool for_stranger; /* who gets no file that we may be able to open and it may not, nor any part of one
			    */
};
void fs_cleanup_held_process(struct fs_held_process *held);

/*
 * Gives the capture and, after it, the files that it describes, with room for one more. Stacks are copied in
 * the order of the threads until `budget` bytes are used; after that each gets only its innermost frames.
 * What cannot be read is left out. Close `out` after a failure too.
 */
FS_MUST_CHECK struct fs_error *fs_capture_write(struct fs_held_process *held, size_t budget,
						struct fs_descriptors *out);
/* For a capture that was written earlier: adds what stands now of the process, in place of what stood then.
 */
FS_MUST_CHECK struct fs_error *fs_capture_amend(struct fs_held_process *held, struct fs_descriptors *files);
