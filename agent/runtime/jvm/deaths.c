/*
 * The launcher runs `main` on its second thread, and then detaches that from the VM with any exception still
 * pending; it exits with 1 once the other threads have ended. A fatal error goes to the VM's own handler,
 * which writes its log above the guilty frames, and then aborts or exits.
 */
#include <signal.h>

#include "agent/runtime/jvm/internal.h"
#include "common/base/text.h"

#define LAUNCHER_LIBRARY "libjli.so"
#define OUT_OF_MEMORY "java.lang.OutOfMemoryError"

enum {
	AT_DETACH,
	AT_DESCRIBE,	 /* where the launcher prints what a static initialiser of the main class threw */
	DETACH_SLOT = 5, /* in the JNI's table of functions for a JavaVM */
	GETTER_BYTES = 128,
	FULL_HEAP_STATUS = 3,
	STATE_IN_VM = 6,
	MESSAGE_BYTES = 1024,
};

static uint64_t find_symbol(const struct jvm *vm, const char *name)
{
	return vm->library.find_symbol(vm->library.context, name);
}

static bool is_in(const struct jvm *vm, uint64_t address, const char *library)
{
	const struct fs_mapping *mapping = fs_target_find(vm->target, address);
	return mapping && mapping->module && fs_equal(mapping->module->name, library);
}

/* Through the JavaVM that an exported function hands out, so that it needs no symbol table. */
static uint64_t find_detach(const struct jvm *vm)
{
	uint8_t code[GETTER_BYTES];
	uint64_t getter = find_symbol(vm, "JNI_GetCreatedJavaVMs"), variable = 0;
	bool is_read = getter && fs_memory_read(&vm->space->memory, getter, code, sizeof code);
	for (size_t at = 0; is_read && (variable = fs_jvm_next_variable(code, sizeof code, getter, &at));) {
		uint64_t table = fs_jvm_word(vm, variable),
			 detach = fs_jvm_word(vm, table + (size_t)DETACH_SLOT * WORD);
		if (!fs_jvm_word(vm, table) && is_in(vm, detach, FS_JVM_LIBRARY))
			return detach;
	}
	return 0;
}

static size_t find_tripwires(void *state, const struct fs_exit_scene *scene FS_UNUSED,
			     struct fs_tripwire ret[static FS_TRIPWIRES_MAX])
{
	const struct jvm *vm = state;
	ret[AT_DETACH] =
		(struct fs_tripwire){ vm->module ? find_detach(vm) : 0, .threads = FS_SECOND_THREAD };
	if (!ret[AT_DETACH].address)
		return 0;
	ret[AT_DESCRIBE] =
		(struct fs_tripwire){ find_symbol(vm, "jni_ExceptionDescribe"), .threads = FS_SECOND_THREAD };
	return ret[AT_DESCRIBE].address ? 2 : 1;
}

/* The note is the thread: a collector may still move the exception. */
static enum fs_pass_verdict on_pass(void *state, const struct fs_exit_scene *scene, unsigned tripwire,
				    uint64_t *note)
{
	struct jvm *vm = state;
	uint64_t caller = fs_memory_word(scene->memory, scene->registers->value[FS_REGISTER_SP], WORD);
	if ((tripwire == AT_DESCRIBE && !is_in(vm, caller, LAUNCHER_LIBRARY)) ||
	    !fs_jvm_is_ready(vm, FS_NEVER))
		return FS_PASS_HARMLESS;
	*note = fs_jvm_find_thread(vm, scene->thread_pointer);
	if (!*note || !fs_jvm_get(vm, *note, THREAD_EXCEPTION))
		return FS_PASS_HARMLESS;
	return fs_jvm_get(vm, 0, VM_NON_DAEMON_COUNT) > 1 ? FS_PASS_SUSPECT : FS_PASS_DOOMED;
}

/* A signal, or one of the VM's own numbers; 0 if there is none, or the library has no symbol table. */
static int failure_number(const struct jvm *vm)
{
	return (int)fs_memory_word(&vm->space->memory, find_symbol(vm, "_ZN7VMError3_idE"), sizeof(int));
}

/* The second is not set for a thread that the VM does not know. */
static bool has_failed(const struct jvm *vm)
{
	return failure_number(vm) || fs_jvm_get(vm, 0, VM_FAILED_THREAD);
}

/* Where no core is wanted, the JNI's FatalError exits from inside the VM. A call of exit is from outside. */
static bool exits_under_java(const struct jvm *vm, uint64_t thread)
{
	return fs_jvm_get(vm, thread, THREAD_STATE) == STATE_IN_VM &&
	       fs_jvm_get(vm, thread + vm->layout.at[THREAD_ANCHOR], ANCHOR_SP);
}

/* System.exit leaves the exit to a thread of the VM's, which is no Java thread. */
static int judge(void *state, const struct fs_exit_scene *scene, int status, const struct fs_pass *passes,
		 size_t pass_count)
{
	struct jvm *vm = state;
	if (!fs_jvm_is_ready(vm, FS_NEVER))
		return FS_EXIT_ORDINARY;
	if (has_failed(vm))
		return FS_EXIT_DIES_HERE;
	if (scene->is_first_thread)
		return pass_count && passes->note && status == 1 ? 0 : FS_EXIT_ORDINARY;
	uint64_t thread = fs_jvm_find_thread(vm, scene->thread_pointer);
	bool is_full = thread && status == FULL_HEAP_STATUS && vm->flags.exits_when_full;
	bool gave_up = thread && status == 1 && exits_under_java(vm, thread);
	return is_full || gave_up || fs_jvm_exception_behind_halt(vm) ? FS_EXIT_DIES_HERE : FS_EXIT_ORDINARY;
}

const struct fs_exit_ops fs_jvm_exits = {
	.libraries = (const char *const[]){ LAUNCHER_LIBRARY, FS_JVM_LIBRARY, NULL },
	.find_tripwires = find_tripwires,
	.on_pass = on_pass,
	.judge = judge,
};

/* After a fault it has no words of its own. */
static const char *explain_failure(struct jvm *vm, struct fs_findings *findings)
{
	char detail[MESSAGE_BYTES] = "", message[MESSAGE_BYTES];
	fs_memory_text(&vm->space->memory, find_symbol(vm, "_ZN7VMError11_detail_msgE"), detail,
		       sizeof detail);
	fs_jvm_library_text(&vm->library, fs_jvm_word(vm, find_symbol(vm, "_ZN7VMError8_messageE")), message,
			    sizeof message);
	if (!*detail && !*message)
		return NULL;
	findings->message =
		fs_arena_printf(&vm->arena, "%s%s%s", message, *message && *detail ? ": " : "", detail);
	return fs_starts_with(detail, "OutOfMemory") ? FS_OUT_OF_MEMORY : FS_FATAL_ERROR;
}

/* By its innermost cause. */
static const char *kind_of_exception(const struct jvm *vm)
{
	const char *type = vm->exceptions.count ? vm->exceptions.items[vm->exceptions.count - 1].type : "";
	return fs_equal(type, "java.lang.StackOverflowError") ? FS_STACK_OVERFLOW
	       : fs_equal(type, OUT_OF_MEMORY)		      ? FS_OUT_OF_MEMORY
							      : FS_UNHANDLED_EXCEPTION;
}

const char *fs_jvm_explain(struct jvm *vm, const struct fs_exit_mark *exit, struct fs_findings *findings)
{
	if (!exit->is_pass && has_failed(vm))
		return explain_failure(vm, findings);
	if (!fs_exit_is_of(exit, FS_RUNTIME_JVM))
		return NULL;
	uint64_t thrown = exit->is_pass ? fs_jvm_get(vm, exit->pass.note, THREAD_EXCEPTION)
					: fs_jvm_exception_behind_halt(vm);
	if (!thrown && !exit->is_pass && exit->status == FULL_HEAP_STATUS) {
		findings->message = "Terminating due to " OUT_OF_MEMORY;
		return FS_OUT_OF_MEMORY;
	}
	if (!thrown && !exit->is_pass)
		return "abort"; /* as it is where a core is wanted */
	fs_jvm_read_exceptions(vm, thrown);
	findings->exceptions = vm->exceptions.items;
	findings->exception_count = vm->exceptions.count;
	if (!findings->exception_count)
		findings->message = "The exception could not be read: the collector was moving it.";
	return kind_of_exception(vm);
}

/* The VM's handler unblocks the signal, so without the tracer nothing else may show what it was run for. */
static const char *kind_of_fault(const struct jvm *vm, const struct fs_death *death)
{
	static const char *const kinds[NSIG] = { [SIGSEGV] = "segfault",
						 [SIGBUS] = "bus-error",
						 [SIGFPE] = "arithmetic",
						 [SIGILL] = "illegal-instruction" };
	int signal = failure_number(vm);
	return signal > 0 && signal < NSIG && signal != death->signal ? kinds[signal] : NULL;
}

const char *fs_jvm_classify(void *state, const struct fs_death *death)
{
	struct jvm *vm = state;
	if (!death->walk || !death->findings || !fs_jvm_is_ready(vm, FS_NEVER))
		return NULL;
	return fs_jvm_explain(vm, &death->exit, death->findings) ?: kind_of_fault(vm, death);
}

/* The site belongs to all processes that map the file, so the flag goes on a copy. */
void fs_jvm_mark_machinery(void *state, struct fs_walk *walk)
{
	static const char *const libraries[] = { FS_JVM_LIBRARY, LAUNCHER_LIBRARY, "libjava.so", "libjsig.so",
						 NULL };
	struct jvm *vm = state;
	FS_ARRAY_EACH(step, &walk->steps) {
		if (!step->site->module || !fs_matches_any(libraries, step->site->module->name))
			continue;
		struct fs_frame *frame = fs_frame_dup(&vm->arena, step->site->frame);
		struct fs_site *copy = fs_arena_copy(&vm->arena, step->site, sizeof *copy);
		if (!frame || !copy)
			return;
		frame->flags |= FS_FRAME_MACHINERY;
		copy->frame = frame;
		step->site = fs_failed(fs_frame_seal(frame)) ? step->site : copy;
	}
}
