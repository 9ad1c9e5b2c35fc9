/* The plug-ins' view of a suspect, for one question. Nothing is kept between two, so a suspect costs little.
 */
#pragma once

#include "agent/trace/suspects.h"

/* Zeroed, it is closed. It must not move. */
struct fs_hearing {
	struct fs_runtimes runtimes; /* those of the candidates that apply */
	struct fs_exit_scene scene;

	struct fs_target target;
	struct fs_live_space live;
	struct fs_registers registers;
};

/* `held` are the thread's registers, or NULL if it may be running. Close it after a failure too. */
bool fs_hearing_open(struct fs_hearing *hearing, struct fs_suspects *suspects,
		     const struct fs_suspect_thread *thread, const struct user_regs_struct *held);
void fs_hearing_close(struct fs_hearing *hearing);
#define fs_cleanup_hearing fs_hearing_close
