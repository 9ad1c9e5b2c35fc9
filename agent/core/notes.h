/* The notes at the start of a core: each thread's registers, and the signal. No memory is read from it. */
#pragma once

#include <signal.h>

#include "agent/capture/capture.h"

/* Zeroed, it is empty. */
struct fs_core_notes {
	bool is_32_bit;
	/* The dying one first. Their IDs are as the process's own namespace numbers them. */
	FS_ARRAY(struct fs_capture_thread) threads;
	uint64_t blocked_signals; /* the first thread's */
	siginfo_t signal;	  /* its number is 0 if the core has none */
	char name[FS_COMM_MAX];	  /* the process's */
	struct fs_region auxv;	  /* borrows from the bytes that were parsed */
};
void fs_cleanup_core_notes(struct fs_core_notes *notes);

/* Appends the core from `fd` to `head`, up to the end of its notes and no further, or as far as it goes. */
void fs_core_read_head(int fd, struct fs_buffer *head);
/* Takes all the notes that are whole. */
FS_MUST_CHECK struct fs_error *fs_core_notes_parse(const uint8_t *head, size_t size,
						   struct fs_core_notes *out);
/* One note of the architecture's. False when memory runs out. */
bool fs_core_notes_take(struct fs_core_notes *notes, uint32_t type, const struct fs_region *body);
