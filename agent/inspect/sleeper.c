#include "agent/inspect/sleeper.h"

#include "agent/capture/registers_x86_64.h"
#include "common/base/file.h"

#define FIRST_COPY (8 * FS_KIB)

enum {
	GROWTH = 8,
	ROOT_FRAME_BYTES = 256,
	LINKS_MAX = 100000,
};

static struct fs_error *walk(const struct fs_sleep_reader *reader, const struct fs_capture_thread *thread,
			     const struct fs_region *stack, fs_finish_fn *finish)
{
	struct fs_walk_input input = {
		.target = &reader->remains->target,
		.memory = &(struct fs_memory){ .stack = *stack },
		.registers = fs_capture_registers(thread),
		.depth_max = stack->size + 2, /* each frame takes some of it */
		.step = fs_runtimes_step,
		.finish = finish,
		.step_context = &reader->remains->runtimes,
		.taken = reader->remains->process.died,
	};
	return fs_walk(reader->walk, &input);
}

/* Equal for walks that find the same return addresses in the same slots, and end alike. */
static uint64_t key_of(const struct fs_walk *walk)
{
	uint64_t key = walk->end;
	FS_ARRAY_EACH(step, &walk->steps)
		key = fs_fold_mix(fs_fold_mix(key, step->address), step->sp);
	return key;
}

/* Nothing marks the end of a stack that lies in a heap, so the copy grows only while the walk runs off it. */
static struct fs_error *copy_and_walk(const struct fs_sleep_reader *reader,
				      const struct fs_capture_thread *thread, struct fs_region *stack)
{
	const struct fs_remains *remains = reader->remains;
	uint64_t sp = fs_held_sp(&thread->registers);
	const struct fs_proc_mapping *home =
		fs_proc_writable_mapping(remains->mappings.items, remains->mappings.count, sp);
	uint64_t start = home ? FS_MAX(sp - FS_RED_ZONE, home->start) : sp;
	size_t limit = home ? FS_MIN(reader->stack_max, home->end - start) : reader->stack_max;
	for (size_t wanted = FS_MIN(FIRST_COPY, limit);; wanted = FS_MIN(wanted * GROWTH, limit)) {
		if (stack->size < wanted) {
			uint8_t *bytes;
			FS_NEED(FS_ARENA_NEW(reader->arena, bytes, wanted));
			ssize_t count = pread(reader->memory, bytes, wanted, (off_t)start);
			*stack = (struct fs_region){ start, bytes, (size_t)FS_MAX(count, 0) };
		}
		FS_TRY(walk(reader, thread, stack, NULL));
		if (reader->walk->end != FS_END_COPY || stack->size < wanted || wanted == limit)
			return NULL;
	}
}

/* Registers are reused only if they prove themselves, so they lead to no frame that the thread has left. */
static struct fs_error *recall(const struct fs_sleep_reader *reader, const struct fs_recollections *past,
			       struct fs_capture_thread *thread, struct fs_sleeper *sleeper)
{
	for (size_t i = 0; i < FS_MIN(past->count, FS_RECOLLECTIONS); i++) {
		struct fs_capture_thread then = *thread;
		then.registers = past->all[i].registers;
		then.never_stopped = false;
		struct fs_registers before = fs_capture_registers(&then), now = fs_capture_registers(thread);
		if (before.value[FS_REGISTER_SP] != now.value[FS_REGISTER_SP] ||
		    before.value[FS_REGISTER_IP] != now.value[FS_REGISTER_IP])
			continue;
		FS_TRY(copy_and_walk(reader, &then, &sleeper->stack));
		if (key_of(reader->walk) == past->all[i].walk_key) {
			*thread = then;
			sleeper->reading = FS_SLEEP_WHOLE;
			break;
		}
	}
	return NULL;
}

static bool read_live(const void *context, uint64_t address, void *out, size_t size)
{
	return fs_read_at(((const struct fs_sleep_reader *)context)->memory, out, size, address);
}

/* Where the thread pointer is not to be had, a thread that needs its chain must be stopped. */
static struct fs_error *follow_plan(const struct fs_sleep_reader *reader,
				    const struct fs_capture_thread *thread, struct fs_sleeper *sleeper)
{
	uint64_t pointer = fs_held_thread_pointer(&thread->registers)
				   ?: fs_probe_thread_pointer(reader->memory, thread->tid);
	if (!pointer) {
		FS_TRY(walk(reader, thread, &sleeper->stack, fs_runtimes_finish));
		sleeper->reading = reader->walk->is_late ? FS_SLEEP_PARTIAL : sleeper->reading;
		return NULL;
	}
	FS_AUTO(array) fs_chain_words words = { 0 };
	FS_TRY(fs_chain_follow(&reader->remains->runtimes.plan,
			       &(struct fs_memory){ .read = read_live, .context = reader }, pointer,
			       LINKS_MAX, &words));
	sleeper->chain.count = words.count;
	FS_NEED(sleeper->chain.words =
			fs_arena_copy(reader->arena, words.items, words.count * sizeof(uint64_t)));
	return NULL;
}

struct fs_error *fs_sleeper_read(const struct fs_sleep_reader *reader, const struct fs_thread_clock *clock,
				 const struct fs_recollections *past, struct fs_capture_thread *thread,
				 struct fs_sleeper *ret)
{
	struct fs_thread_rest rest;
	*ret = (struct fs_sleeper){ .reading = FS_SLEEP_BROKEN };
	if (!fs_probe_rest(reader->proc, thread->tid, &rest))
		return NULL;
	struct fs_capture_thread read = *thread;
	read.has_registers = read.never_stopped = true;
	read.registers = fs_system_call_registers(&rest.call, rest.sp, rest.ip, reader->is_32_bit);
	ret->call = rest.call;
	FS_TRY(copy_and_walk(reader, &read, &ret->stack));

	/* An unknown register ends a walk as damage does. From a signal stack, only a stop finds the way
	 * home. */
	enum fs_stack_end end = reader->walk->end;
	bool partial = end == FS_END_CORRUPT || (end == FS_END_COPY && ret->stack.size < reader->stack_max);
	ret->reading = partial ? FS_SLEEP_PARTIAL : FS_SLEEP_WHOLE;
	if (partial)
		FS_TRY(recall(reader, past, &read, ret));
	if (ret->reading == FS_SLEEP_WHOLE && reader->walk->end == FS_END_ROOT) {
		/* What lies beyond may be another thread's. */
		uint64_t top = reader->walk->steps.items[reader->walk->steps.count - 1].sp + ROOT_FRAME_BYTES;
		ret->stack.size = FS_MIN(ret->stack.size, top - ret->stack.address);
	}
	if (reader->remains->runtimes.planner)
		FS_TRY(follow_plan(reader, &read, ret));
	if (fs_probe_has_rested(reader->proc, thread->tid, clock))
		*thread = read;
	else
		ret->reading = FS_SLEEP_BROKEN;
	return NULL;
}

struct fs_error *fs_sleeper_remember(const struct fs_sleep_reader *reader,
				     const struct fs_capture_thread *thread, const struct fs_region *stack,
				     struct fs_recollections *past)
{
	FS_TRY(walk(reader, thread, stack, NULL));
	past->all[past->count++ % FS_RECOLLECTIONS] =
		(struct fs_recollection){ thread->registers, key_of(reader->walk) };
	return NULL;
}
