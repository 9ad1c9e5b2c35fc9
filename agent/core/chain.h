/* Passes a core on to where it would have gone without us. */
#pragma once

#include "agent/core/record.h"
#include "common/base/buffer.h"

/* One core that the kernel is writing to our standard input. */
struct fs_core_dump {
	struct fs_specifiers specifiers;
	struct fs_buffer head; /* what has been read of it */
	int proc;	       /* the dying thread's directory in /proc; -1 if it has gone */
};

enum {
	FS_DUMP_MODE_ROOT = 2 /* the process changed its credentials: its core is for root alone */
};

/* Whether the settings that we replaced would have put this core anywhere. */
bool fs_chain_is_wanted(const struct fs_core_record *record, const struct fs_core_dump *dump);
/* Returns when the core is passed on, and the previous handler has exited. */
FS_MUST_CHECK struct fs_error *fs_chain_pass_on(const struct fs_core_record *record,
						const struct fs_core_dump *dump);
