/* The words in which the programs of this folder are written. Private to it. */
#pragma once

#include "agent/sample/bpf/kernel.h"
#include "agent/sample/bpf/programs.h"

/* Registers that calls preserve, and those of calls. */
enum {
	RESULT = BPF_REG_0,
	FIRST = BPF_REG_1,
	SECOND,
	THIRD,
	FOURTH,
	FIFTH,
	CONTEXT = BPF_REG_6,
	RECORD,
	CURSOR, /* the link that is being written */
	COUNT,
	STACK = BPF_REG_10,
};

/* Places in any record, which is sent from its PID on; and on the stack. */
enum {
	WORD = sizeof(uint64_t),
	AT_PID = 4,
	AT_KEY = 8,
	SPARE = -3 * WORD,
	SHORT_RECORD = -2 * WORD,
};

/* Each works on the variable `program`. */
#define SET(to, value) fs_bpf_emit(program, BPF_ALU64 | BPF_MOV, to, 0, 0, value)
#define COPY(to, from) fs_bpf_emit(program, BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0)
#define COMPUTE(operation, to, value) fs_bpf_emit(program, BPF_ALU64 | (operation), to, 0, 0, value)
#define LOAD(to, base, offset) fs_bpf_emit(program, BPF_LDX | BPF_MEM | BPF_DW, to, base, offset, 0)
#define STORE(base, offset, from) fs_bpf_emit(program, BPF_STX | BPF_MEM | BPF_DW, base, from, offset, 0)
#define STORE_HALF(base, offset, from) fs_bpf_emit(program, BPF_STX | BPF_MEM, base, from, offset, 0)
#define CLEAR(base, offset) fs_bpf_emit(program, BPF_ST | BPF_MEM | BPF_DW, base, 0, offset, 0)
#define CALL(helper) fs_bpf_emit(program, BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##helper)
#define JUMP_IF(test, left, value) fs_bpf_emit(program, BPF_JMP | (test), left, 0, 0, value)
#define JUMP_IF_BOTH(test, left, right) fs_bpf_emit(program, BPF_JMP | (test) | BPF_X, left, right, 0, 0)
#define REPEAT_BELOW(start, left, value)                                                                     \
	fs_bpf_emit(program, BPF_JMP | BPF_JLT, left, 0, fs_bpf_back_to(program, start), value)

static inline void point(struct fs_bpf_program *program, unsigned to, unsigned base, int32_t offset)
{
	COPY(to, base);
	COMPUTE(BPF_ADD, to, offset);
}

/* FIFTH has its size. */
static inline void send_record(struct fs_bpf_program *program, const struct fs_chain_maps *maps,
			       unsigned base, int32_t offset)
{
	COPY(FIRST, CONTEXT);
	fs_bpf_emit_map(program, SECOND, maps->outputs);
	fs_bpf_emit(program, BPF_ALU | BPF_MOV, THIRD, 0, 0, (int32_t)BPF_F_CURRENT_CPU);
	point(program, FOURTH, base, offset + AT_PID);
	CALL(perf_event_output);
}
