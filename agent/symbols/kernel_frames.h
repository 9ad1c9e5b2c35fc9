/* The kernel's part of a stack. No address of the kernel's goes into a frame. One thread only. */
#pragma once

#include "agent/unwind/walker.h"

struct fs_kernel_frames;

/* Starts to read /proc/kallsyms, in the background. The names go to the disk that holds `scratch_dir`. */
FS_MUST_CHECK struct fs_error *fs_kernel_frames_open(const char *scratch_dir, struct fs_kernel_frames **ret);
void fs_kernel_frames_close(struct fs_kernel_frames *frames); /* accepts NULL */
/* Why there are no frames, and the remedy; NULL if there are, or that is not known yet. */
const char *fs_kernel_frames_problem(struct fs_kernel_frames *frames);
/*
 * Puts the frames of a sample's call chain, which is `count` words as perf gives them, before those of the
 * walk. They last until the next call. The first call waits for the symbols.
 */
FS_MUST_CHECK struct fs_error *fs_kernel_frames_add(struct fs_kernel_frames *frames, const uint8_t *chain,
						    size_t count, int64_t now, struct fs_walk *walk);
/* Mixes into `key` the frames that the above would add. 0 if that cannot be told. */
uint64_t fs_kernel_frames_mix(struct fs_kernel_frames *frames, const uint8_t *chain, size_t count,
			      int64_t now, uint64_t key);

/* A sealed frame in `arena`, for "function" or "function [module]", which it cuts in place; or for "". */
FS_MUST_CHECK struct fs_error *fs_kernel_frame_make(struct fs_arena *arena, char *name, struct fs_frame *out);
/* The frames in `text`, which is as /proc/PID/stack. They live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_kernel_stack_parse(struct fs_arena *arena, const char *text,
						     struct fs_stack *ret);
