/* The notes of a core: each thread's registers, the signal, and the mapped files. */
#pragma once

#include <signal.h>
#include <sys/user.h>

#include "agent/target/memory.h"
#include "common/base/procfs.h"

/* A thread's notes take up to 12 KB. */
#define FS_CORE_NOTES_MAX (512 * FS_MIB)

struct fs_core_thread {
	pid_t tid; /* in a kernel's core, as the process's own namespace numbers it */
	struct user_regs_struct registers;
	struct fs_region vectors; /* the registers for floating point, from 0; empty if there are none */
};

/* Zeroed, it is empty. Its regions borrow from the bytes that were parsed. */
struct fs_core_notes {
	bool is_32_bit;
	FS_ARRAY(struct fs_core_thread) threads; /* the dying one first */
	uint64_t blocked_signals;		 /* the first thread's */
	siginfo_t signal;			 /* likewise; its number is 0 if the core has none */
	pid_t pid;
	char name[FS_COMM_MAX]; /* the process's */
	struct fs_region auxv, files;
};
void fs_cleanup_core_notes(struct fs_core_notes *notes);

/* Appends a kernel's core from `fd` to `head`, up to the end of its notes, or as far as it goes. */
void fs_core_read_head(int fd, struct fs_buffer *head);
/* Takes all the notes of such a head that are whole. */
FS_MUST_CHECK struct fs_error *fs_core_notes_parse(const uint8_t *head, size_t size,
						   struct fs_core_notes *out);
/* Likewise, from the content of a PT_NOTE segment. Set `is_32_bit` first. */
FS_MUST_CHECK struct fs_error *fs_core_notes_parse_segment(const uint8_t *data, size_t size,
							   struct fs_core_notes *out);
/* The value of an entry of the auxiliary vector; 0 if there is none. */
uint64_t fs_core_notes_auxiliary(const struct fs_core_notes *notes, uint64_t type);

/* Whether a core with that e_machine and class is of this architecture. */
bool fs_core_is_native(unsigned machine, bool is_32_bit);
/* One note of the architecture's. False when memory runs out. */
bool fs_core_notes_take(struct fs_core_notes *notes, uint32_t type, const struct fs_region *body);
