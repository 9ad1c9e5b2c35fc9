#include "agent/runtime/jvm/internal.h"
#include "common/base/text.h"

enum {
	THREADS_MAX = 1 << 15,
	HANDLER_DEPTH_MAX = 256,
};

struct threads {
	uint64_t items, count;
};

static struct threads list_threads(const struct jvm *vm)
{
	uint64_t list = fs_jvm_get(vm, 0, VM_THREADS), count = fs_jvm_get(vm, list, THREADS_LENGTH);
	return (struct threads){ fs_jvm_get(vm, list, THREADS_ITEMS), FS_MIN(count, THREADS_MAX) };
}

uint64_t fs_jvm_find_thread(const struct jvm *vm, uint64_t thread_pointer)
{
	struct threads threads = list_threads(vm);
	for (size_t i = 0; i < threads.count; i++) {
		uint64_t thread = fs_jvm_word(vm, threads.items + i * WORD);
		if (fs_jvm_get(vm, fs_jvm_get(vm, thread, THREAD_OS), OS_THREAD_POINTER) == thread_pointer)
			return thread;
	}
	return 0;
}

/* A thread notes its innermost Java frame whenever it leaves Java code. */
static struct fs_registers last_java_frame(const struct jvm *vm, uint64_t thread)
{
	uint64_t anchor = thread + vm->layout.at[THREAD_ANCHOR];
	struct fs_registers registers = { .known = 1U << FS_REGISTER_IP | 1U << FS_REGISTER_SP |
						   1U << FS_REGISTER_FP };
	uint64_t sp = registers.value[FS_REGISTER_SP] = fs_jvm_get(vm, anchor, ANCHOR_SP);
	registers.value[FS_REGISTER_FP] = fs_jvm_get(vm, anchor, ANCHOR_FP);
	registers.value[FS_REGISTER_IP] =
		sp ? fs_jvm_get(vm, anchor, ANCHOR_PC) ?: fs_jvm_word(vm, sp - WORD) : 0;
	return registers;
}

/* From version 21 a frame says where its locals are in words from itself. They go downwards. */
static uint64_t first_argument(const struct jvm *vm, uint64_t frame)
{
	uint64_t locals = fs_jvm_word(vm, frame + FS_JVM_SLOT_LOCALS);
	return fs_jvm_word(vm, (locals < frame ? frame + locals * WORD : locals) - WORD);
}

static uint64_t search_thread(struct jvm *vm, uint64_t thread)
{
	struct fs_registers registers = last_java_frame(vm, thread);
	for (size_t depth = 0; depth < HANDLER_DEPTH_MAX; depth++) {
		uint64_t frame = registers.value[FS_REGISTER_FP];
		bool is_interpreted = fs_jvm_is_interpreter(vm, registers.value[FS_REGISTER_IP]);
		struct fs_stepping stepping = { .memory = &vm->space->memory,
						.registers = &registers,
						.taken = fs_clock_boot(),
						.walk = vm->last_walk };
		if (fs_jvm_step(vm, &stepping) != FS_STEPPED)
			break;
		const char *name = stepping.site->frame->function;
		if (!depth && !fs_equal(name, "java.lang.Shutdown.halt0"))
			break;
		if (is_interpreted && fs_equal(name, "java.lang.Thread.dispatchUncaughtException"))
			return first_argument(vm, frame);
	}
	return 0;
}

uint64_t fs_jvm_exception_behind_halt(struct jvm *vm)
{
	struct threads threads = list_threads(vm);
	uint64_t exception = 0;
	for (size_t i = 0; !exception && i < threads.count; i++)
		exception = search_thread(vm, fs_jvm_word(vm, threads.items + i * WORD));
	return exception;
}
