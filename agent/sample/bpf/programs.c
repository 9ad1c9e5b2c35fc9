#include "agent/sample/bpf/programs.h"

#include "agent/sample/bpf/assembler.h"
#include "agent/sample/bpf/copier.h"

enum {
	/* The verifier walks every round of a loop. */
	LINKS_MAX = 512,
	NODES_MAX = 1024,
	TASK_BYTES_MAX = 32768,
};

/* Places in a chain's record. */
enum {
	AT_HEAD = AT_KEY + WORD,
	AT_LINKS = AT_HEAD + FS_CHAIN_WORDS_MAX * WORD,
};

static void leave(struct fs_bpf_program *program, int32_t result)
{
	SET(RESULT, result);
	fs_bpf_emit(program, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

/* Leaves the PID in the short record, and the order or 0 in RESULT. */
static void find_order(struct fs_bpf_program *program, const struct fs_chain_maps *maps)
{
	CALL(get_current_pid_tgid);
	COMPUTE(BPF_RSH, RESULT, 32);
	STORE_HALF(STACK, SHORT_RECORD + AT_PID, RESULT);
	fs_bpf_emit_map(program, FIRST, maps->processes);
	point(program, SECOND, STACK, SHORT_RECORD + AT_PID);
	CALL(map_lookup_elem);
}

struct fs_error *fs_bpf_load_dispatcher(const struct fs_chain_maps *maps,
					const struct fs_stack_copier *copier, bool introduces, int *ret_fd)
{
	FS_AUTO(bpf_program) struct fs_bpf_program text = { 0 };
	struct fs_bpf_program *program = &text;
	COPY(CONTEXT, FIRST);
	if (copier)
		fs_bpf_emit_copier(program, maps, copier);
	find_order(program, maps);
	size_t has_none = JUMP_IF(BPF_JEQ, RESULT, 0);
	COPY(FIRST, CONTEXT);
	fs_bpf_emit_map(program, SECOND, maps->followers);
	LOAD(THIRD, RESULT, offsetof(struct fs_chain_order, follower));
	CALL(tail_call);
	fs_bpf_land(program, has_none);
	if (introduces && !copier) {
		CLEAR(STACK, SHORT_RECORD + AT_KEY);
		SET(FIFTH, AT_HEAD - AT_PID);
		send_record(program, maps, STACK, SHORT_RECORD);
	}
	leave(program, true); /* the sample is taken as ever */
	return fs_bpf_load(program, BPF_PROG_TYPE_PERF_EVENT, ret_fd);
}

/*
 * Reads at THIRD plus `offset`. Where THIRD is 0, so is the size: a fault would be slow, and a branch would
 * multiply the verifier's work.
 */
static void read_word(struct fs_bpf_program *program, int32_t offset, unsigned to_base, int to_offset)
{
	CLEAR(to_base, to_offset);
	COPY(SECOND, THIRD);
	COMPUTE(BPF_NEG, SECOND, 0);
	fs_bpf_emit(program, BPF_ALU64 | BPF_OR | BPF_X, SECOND, THIRD, 0, 0);
	COMPUTE(BPF_RSH, SECOND, 60);
	COMPUTE(BPF_AND, SECOND, WORD);
	COMPUTE(BPF_ADD, THIRD, offset);
	point(program, FIRST, to_base, to_offset);
	CALL(probe_read_user);
}

static int head_word(size_t number)
{
	return AT_HEAD + (int)number * WORD;
}

static void search(struct fs_bpf_program *program, const struct fs_chain_plan *plan)
{
	int node = head_word(plan->search_word), spare = AT_LINKS;
	SET(COUNT, 0);
	size_t start = LOAD(THIRD, RECORD, node), at_end = JUMP_IF(BPF_JEQ, THIRD, 0);
	read_word(program, plan->search_key, RECORD, spare);
	LOAD(FIRST, RECORD, spare);
	LOAD(SECOND, RECORD, head_word(FS_HEAD_THREAD_POINTER));
	size_t found = JUMP_IF_BOTH(BPF_JEQ, FIRST, SECOND);
	LOAD(THIRD, RECORD, node);
	read_word(program, plan->search_next, RECORD, node);
	COMPUTE(BPF_ADD, COUNT, 1);
	REPEAT_BELOW(start, COUNT, NODES_MAX);
	CLEAR(RECORD, node);
	fs_bpf_land(program, at_end);
	fs_bpf_land(program, found);
}

static void read_head(struct fs_bpf_program *program, const struct fs_chain_plan *plan,
		      int32_t thread_pointer_at)
{
	CALL(get_current_task);
	point(program, THIRD, RESULT, thread_pointer_at);
	point(program, FIRST, RECORD, head_word(FS_HEAD_THREAD_POINTER));
	SET(SECOND, WORD);
	CALL(probe_read_kernel);
	for (size_t word = FS_HEAD_GIVEN; word < FS_CHAIN_WORDS_MAX; word++) {
		if (word >= FS_HEAD_GIVEN + plan->head_reads) {
			CLEAR(RECORD, head_word(word));
			continue;
		}
		const struct fs_chain_read *read = &plan->head[word - FS_HEAD_GIVEN];
		LOAD(THIRD, RECORD, head_word(read->from));
		read_word(program, read->offset, RECORD, head_word(word));
		if (word == plan->search_word)
			search(program, plan);
	}
}

/* Leaves the record's size in COUNT. */
static void read_links(struct fs_bpf_program *program, const struct fs_chain_plan *plan)
{
	int32_t size = (FS_LINK_GIVEN + (int32_t)plan->link_reads) * WORD;
	int32_t most = FS_MIN(LINKS_MAX, (FS_CHAIN_RECORD_MAX - AT_LINKS) / size);
	point(program, CURSOR, RECORD, AT_LINKS);
	SET(COUNT, AT_LINKS - AT_PID);
	LOAD(RESULT, RECORD, head_word(FS_HEAD_GIVEN + plan->head_reads - 1));
	size_t start = JUMP_IF(BPF_JEQ, RESULT, 0);
	STORE(CURSOR, 0, RESULT);
	for (size_t i = 0; i < plan->link_reads; i++) {
		LOAD(THIRD, CURSOR, (int)plan->link[i].from * WORD);
		read_word(program, plan->link[i].offset, CURSOR, (int)(FS_LINK_GIVEN + i) * WORD);
	}
	LOAD(RESULT, CURSOR, FS_LINK_GIVEN * WORD);
	LOAD(FIRST, CURSOR, 0);
	COMPUTE(BPF_ADD, CURSOR, size);
	COMPUTE(BPF_ADD, COUNT, size);
	size_t fell = plan->links_must_rise ? JUMP_IF_BOTH(BPF_JLE, RESULT, FIRST) : start;
	REPEAT_BELOW(start, COUNT, AT_LINKS - AT_PID + most * size);
	fs_bpf_land(program, start);
	fs_bpf_land(program, fell);
}

static void copy_stack(struct fs_bpf_program *program, const struct fs_chain_stack *stack)
{
	const int32_t size = WORD + FS_CHAIN_BLOCK;
	size_t ends[4];
	LOAD(THIRD, RECORD, head_word(stack->sp));
	LOAD(FIRST, RECORD, head_word(stack->low));
	LOAD(SECOND, RECORD, head_word(stack->high));
	ends[0] = JUMP_IF_BOTH(BPF_JLT, THIRD, FIRST);
	ends[1] = JUMP_IF_BOTH(BPF_JGE, THIRD, SECOND);
	COMPUTE(BPF_ADD, THIRD, -WORD);
	COMPUTE(BPF_AND, THIRD, -FS_CHAIN_BLOCK);
	size_t start = ends[2] = JUMP_IF(BPF_JGT, COUNT, FS_CHAIN_RECORD_MAX - AT_PID - size);
	STORE(CURSOR, 0, THIRD);
	point(program, FIRST, CURSOR, WORD);
	SET(SECOND, FS_CHAIN_BLOCK);
	CALL(probe_read_user);
	ends[3] = JUMP_IF(BPF_JNE, RESULT, 0);
	LOAD(THIRD, CURSOR, 0);
	COMPUTE(BPF_ADD, THIRD, FS_CHAIN_BLOCK);
	COMPUTE(BPF_ADD, CURSOR, size);
	COMPUTE(BPF_ADD, COUNT, size);
	LOAD(SECOND, RECORD, head_word(stack->high));
	COMPUTE(BPF_ADD, SECOND, (int32_t)stack->beyond);
	fs_bpf_emit(program, BPF_JMP | BPF_JLT | BPF_X, THIRD, SECOND, fs_bpf_back_to(program, start), 0);
	for (size_t i = 0; i < FS_COUNT(ends); i++)
		fs_bpf_land(program, ends[i]);
}

/* Leaves the record's size in COUNT. */
static void copy_stacks(struct fs_bpf_program *program, const struct fs_chain_plan *plan)
{
	point(program, CURSOR, RECORD, AT_LINKS);
	SET(COUNT, AT_LINKS - AT_PID);
	for (size_t i = 0; i < plan->stack_count; i++)
		copy_stack(program, &plan->stacks[i]);
}

struct fs_error *fs_bpf_load_follower(const struct fs_chain_maps *maps, const struct fs_chain_plan *plan,
				      int32_t thread_pointer_at, int *ret_fd)
{
	FS_AUTO(bpf_program) struct fs_bpf_program text = { 0 };
	struct fs_bpf_program *program = &text;
	COPY(CONTEXT, FIRST);
	CLEAR(STACK, SPARE);
	fs_bpf_emit_map(program, FIRST, maps->scratch);
	point(program, SECOND, STACK, SPARE);
	CALL(map_lookup_elem);
	size_t no_room = JUMP_IF(BPF_JEQ, RESULT, 0);
	COPY(RECORD, RESULT);
	find_order(program, maps);
	size_t no_order = JUMP_IF(BPF_JEQ, RESULT, 0);
	LOAD(FIRST, RESULT, offsetof(struct fs_chain_order, key));
	STORE(RECORD, AT_KEY, FIRST);
	LOAD(FIRST, RESULT, offsetof(struct fs_chain_order, anchor));
	STORE(RECORD, head_word(FS_HEAD_ANCHOR), FIRST);
	fs_bpf_emit(program, BPF_LDX | BPF_MEM, FIRST, STACK, SHORT_RECORD + AT_PID, 0);
	STORE_HALF(RECORD, AT_PID, FIRST);

	read_head(program, plan, thread_pointer_at);
	(plan->stack_count ? copy_stacks : read_links)(program, plan);
	COPY(FIFTH, COUNT);
	send_record(program, maps, RECORD, 0);
	fs_bpf_land(program, no_room);
	fs_bpf_land(program, no_order);
	leave(program, true);
	return fs_bpf_load(program, BPF_PROG_TYPE_PERF_EVENT, ret_fd);
}

/* It tells whether the task has its second argument at the offset that is its first. */
static struct fs_error *load_comparer(int *ret_fd)
{
	FS_AUTO(bpf_program) struct fs_bpf_program text = { 0 };
	struct fs_bpf_program *program = &text;
	COPY(CONTEXT, FIRST);
	CALL(get_current_task);
	LOAD(THIRD, CONTEXT, 0);
	fs_bpf_emit(program, BPF_ALU64 | BPF_ADD | BPF_X, THIRD, RESULT, 0, 0);
	point(program, FIRST, STACK, SPARE);
	SET(SECOND, WORD);
	CALL(probe_read_kernel);
	LOAD(FIRST, STACK, SPARE);
	LOAD(SECOND, CONTEXT, WORD);
	size_t same = JUMP_IF_BOTH(BPF_JEQ, FIRST, SECOND);
	leave(program, false);
	fs_bpf_land(program, same);
	leave(program, true);
	return fs_bpf_load(program, BPF_PROG_TYPE_RAW_TRACEPOINT, ret_fd);
}

struct fs_error *fs_bpf_locate_thread_pointer(int32_t *ret_offset)
{
	FS_AUTO(fd) int comparer = -1;
	FS_TRY(load_comparer(&comparer));
	for (int32_t offset = 0; offset < TASK_BYTES_MAX; offset += WORD) {
		uint32_t is_there = false;
		FS_TRY(fs_bpf_run(comparer,
				  (uint64_t[]){ (uint64_t)offset, (uintptr_t)__builtin_thread_pointer() },
				  &is_there));
		if (is_there) {
			*ret_offset = offset;
			return NULL;
		}
	}
	return fs_error_new(FS_UNSUPPORTED, "this kernel does not show a thread's pointer");
}
