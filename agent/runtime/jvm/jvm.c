#include "agent/runtime/jvm/internal.h"
#include "common/base/text.h"

static void release(void *state)
{
	struct jvm *vm = state;
	fs_jvm_forget(vm);
	fs_module_unref(vm->module);
	free(vm);
}

static uint64_t find_symbol(const void *context, const char *name)
{
	const struct jvm *vm = context;
	const struct fs_module *module = vm->module;
	uint64_t address = fs_symbol_address(module->elf, name)
				   ?: module->debug ? fs_symbol_address(module->debug, name)
						    : 0;
	return address ? address + vm->library.bias : 0;
}

static const struct fs_mapping *find_library(const struct fs_target *target)
{
	FS_ARRAY_EACH(mapping, &target->mappings)
		if (mapping->has_bias && fs_equal(mapping->module->name, FS_JVM_LIBRARY))
			return mapping;
	return NULL;
}

static void start_anew(struct jvm *vm, const struct fs_space *space, const struct fs_mapping *library)
{
	fs_jvm_forget(vm);
	fs_module_unref(vm->module);
	*vm = (struct jvm){ .space = space };
	if (!library)
		return;
	vm->module = fs_module_ref(library->module);
	vm->library =
		(struct fs_jvm_library){ &space->memory, vm->module->elf, library->bias, find_symbol, vm };
	vm->wants_lines = vm->module->detail == FS_DETAIL_SOURCE;
	vm->knowledge = vm->module->elf->is_64_bit && find_symbol(vm, "gHotSpotVMStructs") ? LAYOUT_UNREAD
											   : LAYOUT_UNKNOWN;
	if (space->lags)
		fs_jvm_find_counters(vm);
}

static struct fs_error *detect(const struct fs_target *target, const struct fs_space *space, void **state,
			       bool *ret_found)
{
	const struct fs_mapping *library = find_library(target);
	*ret_found = library || fs_equal(target->program, "java");
	if (!*ret_found)
		return NULL;
	FS_NEED(*state || (*state = calloc(1, sizeof(struct jvm))));
	struct jvm *vm = *state;
	space->claim(space->context);
	if (!library || library->module != vm->module || library->bias != vm->library.bias ||
	    space != vm->space)
		start_anew(vm, space, library);
	vm->target = target;
	return NULL;
}

static const char *find_problem(const void *state)
{
	const struct jvm *vm = state;
	struct fs_jvm_layout layout;
	uint8_t byte = 0;
	if (!vm->module)
		return NULL;
	if (vm->knowledge == LAYOUT_UNKNOWN ||
	    (vm->knowledge == LAYOUT_UNREAD && fs_jvm_layout_read(&vm->library, &layout) == LAYOUT_UNKNOWN))
		return "this Java VM is unknown, so stacks end at Java code and uncaught exceptions are not "
		       "seen; fix: "
		       "run a 64-bit HotSpot of version 17 or later, or a newer fleetstack";
	if (vm->knowledge == LAYOUT_UNREAD && vm->space->runs &&
	    !fs_memory_read(&vm->space->memory, find_symbol(vm, "gHotSpotVMStructs"), &byte, 1))
		return "the memory of a Java VM cannot be read, so its stacks end at Java code; fix: run as "
		       "root, or "
		       "with CAP_SYS_PTRACE";
	if (vm->space->lags && !vm->has_counters)
		return "libjvm.so has no symbol table, so the first samples of each Java method have no "
		       "name; fix: "
		       "install the JDK's debug symbols";
	return NULL;
}

const struct fs_runtime_ops fs_jvm_runtime = {
	.name = FS_RUNTIME_JVM,
	.detect = detect,
	.release = release,
	.step = fs_jvm_step,
	.describe = fs_jvm_describe,
	.find_problem = find_problem,
	.classify = fs_jvm_classify,
	.mark_machinery = fs_jvm_mark_machinery,
	.preserve = fs_jvm_preserve,
	.exits = &fs_jvm_exits,
};
