/* The few calls of bpf(2) that are needed, and a program under construction. Private to this folder. */
#pragma once

#include <linux/bpf.h>

#include "common/base/array.h"
#include "common/base/error.h"

/* Zeroed, it is empty. */
struct fs_bpf_program {
	FS_ARRAY(struct bpf_insn) code;
	bool failed; /* memory ran out */
};

void fs_cleanup_bpf_program(struct fs_bpf_program *program);

/* Returns the instruction's position. */
size_t fs_bpf_emit(struct fs_bpf_program *program, unsigned code, unsigned to, unsigned from, int offset,
		   int32_t value);
void fs_bpf_emit_map(struct fs_bpf_program *program, unsigned to, int map);
/* Makes the jump at `position` lead to the next instruction. */
void fs_bpf_land(struct fs_bpf_program *program, size_t position);
/* The offset with which the next instruction jumps back to `position`. */
int fs_bpf_back_to(const struct fs_bpf_program *program, size_t position);

FS_MUST_CHECK struct fs_error *fs_bpf_load(const struct fs_bpf_program *program, enum bpf_prog_type type,
					   int *ret_fd);
/* Runs a program of the type BPF_PROG_TYPE_RAW_TRACEPOINT in this thread. */
FS_MUST_CHECK struct fs_error *fs_bpf_run(int program, const uint64_t arguments[static 2], uint32_t *ret);

/* Every map's keys have 32 bits. */
FS_MUST_CHECK struct fs_error *fs_bpf_map_new(enum bpf_map_type type, size_t value_size, size_t count,
					      int *ret_fd);
FS_MUST_CHECK struct fs_error *fs_bpf_map_put(int map, uint32_t key, const void *value);
void fs_bpf_map_forget(int map, uint32_t key);
