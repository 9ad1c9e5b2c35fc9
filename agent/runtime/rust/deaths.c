/* A panic ends the process with an abort, or by unwinding out of `main` to an exit status. */
#include <signal.h>
#include <stdio.h>

#include "agent/runtime/native/arguments_x86_64.h"
#include "agent/runtime/rust/internal.h"
#include "agent/runtime/rust/panic.h"
#include "common/base/text.h"

#define PANICKED "panicked at "

enum {
	PANIC_STATUS = 101,
	/* The C library's, once `main` has returned. Through process::exit there are at least four more. */
	RETURN_FRAMES_MAX = 7,
	ABORT_FRAMES_MAX = 16,
};

/* The unwinder's entry is exported even where the program is stripped. */
static size_t find_tripwires(void *state FS_UNUSED, const struct fs_exit_scene *scene,
			     struct fs_tripwire ret[static FS_TRIPWIRES_MAX])
{
	uint64_t address = 0;
	FS_ARRAY_EACH(mapping, &scene->target->mappings) {
		const struct fs_module *module = mapping->module;
		bool is_program = module == scene->target->executable;
		if (!mapping->has_bias ||
		    !(is_program || (!address && (fs_starts_with(module->name, "libgcc_s") ||
						  fs_starts_with(module->name, "libunwind.so")))))
			continue;
		uint64_t found = fs_symbol_address(module->elf, "_Unwind_RaiseException");
		address = found ? found + mapping->bias : address;
	}
	ret[0] = (struct fs_tripwire){ address, false, FS_FIRST_THREAD };
	return address ? 1 : 0;
}

static enum fs_pass_verdict on_pass(void *state FS_UNUSED, const struct fs_exit_scene *scene,
				    unsigned tripwire FS_UNUSED, uint64_t *note FS_UNUSED)
{
	return fs_rust_is_exception(scene->memory, fs_first_argument(scene->registers, scene->memory))
		       ? FS_PASS_SUSPECT
		       : FS_PASS_HARMLESS;
}

/* A program that has caught a panic may still choose that status. */
static bool has_left_main(const struct fs_exit_scene *scene)
{
	FS_AUTO(walk) struct fs_walk walk = { 0 };
	struct fs_walk_input input = { scene->target, scene->memory, *scene->registers,
				       .depth_max = RETURN_FRAMES_MAX + 1 };
	return fs_failed(fs_walk(&walk, &input)) || walk.steps.count <= RETURN_FRAMES_MAX;
}

static int judge(void *state FS_UNUSED, const struct fs_exit_scene *scene, int status,
		 const struct fs_pass *passes FS_UNUSED, size_t pass_count)
{
	return status == PANIC_STATUS && pass_count && scene->is_first_thread && has_left_main(scene)
		       ? 0
		       : FS_EXIT_ORDINARY;
}

const struct fs_exit_ops fs_rust_exits = {
	.is_program = fs_rust_is_program,
	.libraries = (const char *const[]){ FS_RUST_LIBRARY, NULL },
	.find_tripwires = find_tripwires,
	.on_pass = on_pass,
	.judge = judge,
};

void fs_rust_read_last_words(const struct fs_dying *dying, struct fs_last_words *words)
{
	bool unwinds = fs_exit_is_of(&dying->exit, FS_RUNTIME_RUST) && !dying->exit.pass.is_sampled;
	if (words->message[0] || dying->word_size != sizeof(uint64_t) ||
	    !(unwinds || dying->signal == SIGABRT))
		return;
	struct fs_rust_panic panic = { 0 }, carried = { 0 };
	bool has_place = fs_rust_find_panic(&dying->memory, dying->registers.value[FS_REGISTER_SP], &panic);
	if (unwinds)
		fs_rust_read_exception(&dying->memory, fs_first_argument(&dying->registers, &dying->memory),
				       &carried);
	const char *message = unwinds ? carried.message : panic.message;
	if (has_place)
		snprintf(words->message, sizeof words->message, PANICKED "%s:%u:%u%s%s", panic.file,
			 panic.line, panic.column, *message ? ": " : "", message);
	else if (unwinds)
		snprintf(words->message, sizeof words->message, "%s", message);
}

/* For a build whose optimiser has left no PanicInfo to be found. */
static bool is_panicking(const struct fs_walk *walk)
{
	static const char *const names[] = { "rust_panic", "__rustc::rust_panic",
					     "std::panicking::*panic_with_hook", "core::panicking::panic*",
					     NULL };
	for (size_t i = 0; i < FS_MIN(walk->steps.count, ABORT_FRAMES_MAX); i++)
		if (fs_matches_any(names, walk->steps.items[i].site->frame->function))
			return true;
	return false;
}

const char *fs_rust_classify(void *state FS_UNUSED, const struct fs_death *death)
{
	bool aborts = death->signal == SIGABRT && death->walk &&
		      (fs_starts_with(death->last_words->message, PANICKED) || is_panicking(death->walk));
	return aborts || fs_exit_is_of(&death->exit, FS_RUNTIME_RUST) ? FS_PANIC : NULL;
}
