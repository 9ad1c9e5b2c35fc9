#include "agent/runtime/native/native.h"

#include <signal.h>

#include "agent/runtime/native/cxx.h"
#include "agent/runtime/native/last_words.h"
#include "agent/runtime/native/malloc/malloc.h"
#include "common/base/text.h"

enum {
	RELEASE_BYTES = 6,
	/* How far below the stack pointer a call, a push or a leaf's scratch space reaches. */
	BELOW_SP_MAX = 256,
	DEEP_FRAMES = 256,
};

/* The most by which one frame, or one alloca, is taken to overshoot the stack. */
#define OVERSHOOT_MAX (256 * FS_MIB)

static struct fs_error *detect(const struct fs_target *target FS_UNUSED,
			       const struct fs_space *space FS_UNUSED, void **state FS_UNUSED,
			       bool *ret_found)
{
	*ret_found = true;
	return NULL;
}

static void describe(void *state FS_UNUSED, const struct fs_target *target,
		     struct fs_application *application)
{
	/* Their build ID says nothing of the application that they run. */
	static const char *const interpreters[] = {
		"python",    "python[0-9]*", "pypy*",	"uwsgi*",     "node",	  "nodejs",
		"deno",	     "bun",	     "java",	"dotnet",     "mono*",	  "php",
		"php[0-9]*", "php-*",	     "ruby",	"ruby[0-9]*", "perl",	  "perl[0-9]*",
		"lua",	     "lua[0-9]*",    "luajit*", "tclsh*",     "beam.smp", "sh",
		"[abdkz]sh", "[bd]ash",	     "busybox", "ld-*.so*",   NULL
	};
	if (!application->name[0])
		snprintf(application->name, sizeof application->name, "%s", target->program);
	const struct fs_elf *elf = target->executable ? target->executable->elf : NULL;
	if (!application->release[0] && elf && !application->is_hosted &&
	    !fs_matches_any(interpreters, target->program))
		fs_text_hex(application->release, elf->build_id, FS_MIN(elf->build_id_size, RELEASE_BYTES));
}

/* A freed stack lies below some mapping too. */
static bool came_from(const struct fs_death *death, const struct fs_proc_mapping *stack, uint64_t fault)
{
	const struct fs_proc_mapping *below = stack > death->mappings ? stack - 1 : NULL;
	if ((below && below->end == stack->start && fault >= below->start) ||
	    fs_equal(stack->path ?: "", "[stack]"))
		return true;
	FS_ARRAY_EACH(step, &death->walk->steps)
		if (step->sp >= stack->start && step->sp < stack->end)
			return true;
	return false;
}

/* The fault lies in the current frame, and that frame has left the stack by its low end. */
static bool overflowed_stack(const struct fs_death *death)
{
	if (!death->registers)
		return false;
	/* A fault that was passed on may have lost its address. Few frames near the end prove less than many.
	 */
	uint64_t sp = death->registers->value[FS_REGISTER_SP];
	uint64_t reach = death->walk->steps.count >= DEEP_FRAMES ? BELOW_SP_MAX / 2 : 1;
	uint64_t fault = death->has_fault_address ? death->fault_address : sp - reach;
	uint64_t lowest = FS_MIN(sp, fault);
	if (sp - lowest > BELOW_SP_MAX)
		return false;
	for (size_t i = 0; i < death->mapping_count; i++) {
		const struct fs_proc_mapping *stack = &death->mappings[i];
		if (stack->writable && stack->end > lowest)
			return stack->start > fault && stack->start - lowest <= OVERSHOOT_MAX &&
			       !stack->inode && came_from(death, stack, fault);
	}
	return false;
}

static const char *classify(void *state FS_UNUSED, const struct fs_death *death)
{
	static const char *const kinds[NSIG] = {
		[SIGSEGV] = "segfault",		  [SIGABRT] = "abort",
		[SIGBUS] = "bus-error",		  [SIGFPE] = "arithmetic",
		[SIGILL] = "illegal-instruction", [SIGTRAP] = "trap",
		[SIGSYS] = "bad-system-call",	  [SIGXCPU] = "resource-limit",
		[SIGXFSZ] = "resource-limit",
	};
	if (death->signal == SIGSEGV && overflowed_stack(death))
		return FS_STACK_OVERFLOW;
	if (death->signal == SIGABRT && death->last_words->exception_type[0] && death->walk &&
	    fs_cxx_is_terminating(death->walk))
		return FS_UNHANDLED_EXCEPTION;
	return death->signal > 0 && death->signal < NSIG ? kinds[death->signal] : NULL;
}

const struct fs_runtime_ops fs_native_runtime = {
	.name = FS_RUNTIME_NATIVE,
	.detect = detect,
	.describe = describe,
	.classify = classify,
	.read_last_words = fs_native_read_last_words,
	.throws = &(const struct fs_throw_ops){ fs_cxx_find_throw_hook, fs_cxx_thrown_type, fs_cxx_name_type,
						fs_cxx_read_message },
	.heap = &fs_malloc_heap,
};
