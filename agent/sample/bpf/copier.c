#include "agent/sample/bpf/copier.h"

#include "agent/sample/bpf/assembler.h"
#include "agent/sample/bpf/layout_x86_64.h"
#include "agent/sample/record.h"

enum {
	PAGE = 4096,
	AT_ADDRESS = AT_KEY + offsetof(struct fs_stack_piece, address),
	AT_END = AT_KEY + offsetof(struct fs_stack_piece, window_end),
	AT_SIZE = AT_KEY + offsetof(struct fs_stack_piece, size),
	AT_BYTES = AT_KEY + sizeof(struct fs_stack_piece),
};
_Static_assert(AT_BYTES + FS_PIECE_BYTES_MAX <= FS_PIECE_ROOM, "a piece must fit its room");

#define COMPUTE_WITH(operation, to, from)                                                                    \
	fs_bpf_emit(program, BPF_ALU64 | (operation) | BPF_X, to, from, 0, 0)

/* Leaves the thread's stack pointer in CURSOR. The sample's own registers may be the kernel's. */
static void begin_piece(struct fs_bpf_program *program)
{
	CALL(get_current_pid_tgid);
	COMPUTE(BPF_RSH, RESULT, 32);
	STORE_HALF(RECORD, AT_PID, RESULT);
	SET(RESULT, FS_STACK_PIECE_KEY);
	STORE(RECORD, AT_KEY, RESULT);
	CALL(get_current_task_btf);
	COPY(FIRST, RESULT);
	CALL(task_pt_regs);
	LOAD(CURSOR, RESULT, FS_SAVED_SP_AT);
	STORE(RECORD, AT_ADDRESS, CURSOR);
	CLEAR(RECORD, AT_SIZE);
}

/*
 * glibc and musl keep a thread's control block just above its stack, and nobody keeps it inside the part in
 * use. The first thread's stack ends in a page that is not mapped. A wrong choice cuts a stack, and no more.
 */
static void choose_window(struct fs_bpf_program *program, const struct fs_stack_copier *copier)
{
	CALL(get_current_task);
	point(program, THIRD, RESULT, copier->thread_pointer_at);
	point(program, FIRST, STACK, SPARE);
	SET(SECOND, WORD);
	CALL(probe_read_kernel);
	LOAD(COUNT, STACK, SPARE);
	COMPUTE_WITH(BPF_SUB, COUNT, CURSOR);
	size_t has_top = JUMP_IF(BPF_JLE, COUNT, (int32_t)copier->most);
	SET(COUNT, (int32_t)copier->most);
	COPY(FIRST, CURSOR);
	COMPUTE(BPF_RSH, FIRST, FS_FIRST_STACK_BITS);
	size_t is_first = JUMP_IF(BPF_JEQ, FIRST, FS_FIRST_STACK_ZONE);
	SET(COUNT, (int32_t)copier->usual);
	fs_bpf_land(program, has_top);
	fs_bpf_land(program, is_first);

	fs_bpf_emit_map(program, FIRST, copier->windows);
	point(program, SECOND, RECORD, AT_PID);
	CALL(map_lookup_elem);
	size_t has_none = JUMP_IF(BPF_JEQ, RESULT, 0);
	LOAD(FIRST, RESULT, 0);
	size_t is_smaller = JUMP_IF_BOTH(BPF_JLE, FIRST, COUNT);
	COPY(COUNT, FIRST);
	fs_bpf_land(program, has_none);
	fs_bpf_land(program, is_smaller);
	COMPUTE_WITH(BPF_ADD, COUNT, CURSOR);
	STORE(RECORD, AT_END, COUNT);
}

/* Returns a jump that is never taken. */
static size_t send_piece(struct fs_bpf_program *program, const struct fs_chain_maps *maps)
{
	LOAD(FIFTH, RECORD, AT_SIZE);
	size_t overlong = JUMP_IF(BPF_JGT, FIFTH, FS_PIECE_BYTES_MAX);
	COMPUTE(BPF_ADD, FIFTH, AT_BYTES - AT_PID);
	send_record(program, maps, RECORD, 0);
	return overlong;
}

/*
 * Up to the end of a page, as a read that fails gives nothing. The sizes are kept in the record, where the
 * verifier does not follow them, so that all ways through a round look alike to it.
 */
static void copy_page(struct fs_bpf_program *program, size_t ends[static 3])
{
	COPY(FIRST, CURSOR);
	COMPUTE(BPF_OR, FIRST, PAGE - 1);
	COMPUTE(BPF_ADD, FIRST, 1);
	LOAD(SECOND, RECORD, AT_END);
	size_t is_last = JUMP_IF_BOTH(BPF_JLE, SECOND, FIRST);
	COPY(SECOND, FIRST);
	fs_bpf_land(program, is_last);
	COMPUTE_WITH(BPF_SUB, SECOND, CURSOR);
	COMPUTE(BPF_SUB, SECOND, 1);
	ends[0] = JUMP_IF(BPF_JGE, SECOND, PAGE); /* nothing is left */
	COMPUTE(BPF_ADD, SECOND, 1);
	STORE(STACK, SPARE, SECOND);
	LOAD(RESULT, RECORD, AT_SIZE);
	ends[1] = JUMP_IF(BPF_JGT, RESULT, FS_PIECE_BYTES_MAX - PAGE);
	point(program, FIRST, RECORD, AT_BYTES);
	COMPUTE_WITH(BPF_ADD, FIRST, RESULT);
	COPY(THIRD, CURSOR);
	CALL(probe_read_user);
	ends[2] = JUMP_IF(BPF_JNE, RESULT, 0);
	LOAD(SECOND, STACK, SPARE);
	COMPUTE_WITH(BPF_ADD, CURSOR, SECOND);
	LOAD(RESULT, RECORD, AT_SIZE);
	COMPUTE_WITH(BPF_ADD, RESULT, SECOND);
	STORE(RECORD, AT_SIZE, RESULT);
}

void fs_bpf_emit_copier(struct fs_bpf_program *program, const struct fs_chain_maps *maps,
			const struct fs_stack_copier *copier)
{
	size_t ends[3], failures[4];
	CALL(get_smp_processor_id);
	STORE(STACK, SPARE, RESULT);
	fs_bpf_emit_map(program, FIRST, copier->pieces);
	point(program, SECOND, STACK, SPARE);
	CALL(map_lookup_elem);
	failures[0] = JUMP_IF(BPF_JEQ, RESULT, 0);
	COPY(RECORD, RESULT);
	begin_piece(program);
	choose_window(program, copier);

	SET(COUNT, 0);
	size_t start = program->code.count;
	copy_page(program, ends);
	size_t has_room = JUMP_IF(BPF_JLE, RESULT, FS_PIECE_BYTES_MAX - PAGE);
	failures[1] = send_piece(program, maps);
	failures[2] = JUMP_IF(BPF_JNE, RESULT, 0);
	STORE(RECORD, AT_ADDRESS, CURSOR);
	CLEAR(RECORD, AT_SIZE);
	fs_bpf_land(program, has_room);
	COMPUTE(BPF_ADD, COUNT, 1);
	REPEAT_BELOW(start, COUNT, (int32_t)(copier->most / PAGE + 2));

	for (size_t i = 0; i < FS_COUNT(ends); i++)
		fs_bpf_land(program, ends[i]);
	failures[3] = send_piece(program, maps);
	for (size_t i = 0; i < FS_COUNT(failures); i++)
		fs_bpf_land(program, failures[i]);
}
