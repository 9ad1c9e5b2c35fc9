/*
 * The part of a program that copies a sample's user stack, in pieces as in record.h. An event's own copy has
 * one size for all tasks, under 64 KiB, and takes that much of the ring however little is there. This one
 * takes what each stack needs. It needs Linux 5.15 with BTF. Private to this folder.
 */
#pragma once

#include "agent/sample/bpf/kernel.h"
#include "agent/sample/bpf/programs.h"

enum {
	FS_PIECE_BYTES_MAX = 60 * 1024,
	FS_PIECE_ROOM = FS_PIECE_BYTES_MAX + 64, /* with its header */
};

/*
 * A thread's own stack is copied up to its top, within `most` bytes. Where the top cannot be told, as for a
 * coroutine, `usual` bytes are. Each copy ends at the first page that is not resident.
 */
struct fs_stack_copier {
	uint32_t usual, most;
	int32_t thread_pointer_at;
	int pieces;  /* an array with FS_PIECE_ROOM bytes for each CPU */
	int windows; /* by PID: a word, at most `most`, with the least that is to be copied */
};

/* It expects the context in its register, and keeps only that. */
void fs_bpf_emit_copier(struct fs_bpf_program *program, const struct fs_chain_maps *maps,
			const struct fs_stack_copier *copier);
