/* What the parts of the plug-in share. */
#pragma once

#include "agent/runtime/go/go.h"
#include "agent/runtime/go/program.h"

/* The words of a chain's head. A thread runs its own code on g0, and the program's on curg. */
enum {
	FS_GO_G = FS_HEAD_GIVEN,
	FS_GO_M,
	FS_GO_G0,
	FS_GO_G0_LOW,
	FS_GO_G0_SP,
	FS_GO_G0_HIGH,
	FS_GO_CURG,
	FS_GO_CURG_LOW,
	FS_GO_CURG_SP,
	FS_GO_CURG_HIGH,
	FS_GO_CURG_PC,
	FS_GO_VDSO_SP, /* the goroutine's, while it reads the clock on g0's stack */
	FS_GO_GSIGNAL,
	FS_GO_GSIGNAL_HIGH,
	FS_GO_INTERRUPTED_SP, /* by the last signal, whose handler may have returned since */
	FS_GO_HEAD_WORDS,
};

/* The way of one walk between the stacks. */
struct fs_go_route {
	uint64_t walk;
	uint64_t head[FS_CHAIN_WORDS_MAX]; /* zeros without a chain */
	uint64_t goroutine_sp, system_sp;  /* where each stack goes on */
	uint64_t system_seen;		   /* the outermost frame on g0 so far */
	bool has_scheduled, is_late;
};

struct go {
	struct fs_go_program *program;
	uint64_t bias;
	const struct fs_space *space;
	struct fs_go_route route; /* of the last walk */

	/* Of a death. */
	struct fs_arena arena;
	struct fs_buffer message;
	FS_ARRAY(struct fs_step) blocked;
	struct fs_exception deadlock;
};

/* step.c */
void fs_go_plan(const struct fs_go_binary *binary, const struct fs_go_layout *layout,
		struct fs_chain_plan *ret);
fs_step_fn fs_go_step;
fs_finish_fn fs_go_finish;

/* deaths.c */
extern const struct fs_exit_ops fs_go_exits;
const char *fs_go_classify(void *state, const struct fs_death *death);
void fs_go_mark_machinery(void *state, struct fs_walk *walk);

/* preserve.c */
void fs_go_preserve(const struct fs_dying *dying, const struct fs_keeping *keeping);
/* The goroutine that runs `main`; 0 if it is not found. */
uint64_t fs_go_first_goroutine(const struct fs_memory *memory, const struct fs_go_landmarks *landmarks,
			       uint64_t bias);
