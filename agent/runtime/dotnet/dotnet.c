#include <fcntl.h>
#include <limits.h>

#include "agent/runtime/dotnet/events/listener.h"
#include "agent/runtime/dotnet/heap/heap.h"
#include "agent/runtime/dotnet/internal.h"
#include "common/base/text.h"

#define RUNTIME_SIZE_MIN ((off_t)(4 * FS_MIB))

static void release(void *state)
{
	struct dotnet *process = state;
	fs_dotnet_forget(process);
	fs_module_unref(process->runtime);
	free(process);
}

struct findings {
	const struct fs_mapping *runtime;
	struct fs_runtime_file file;
	bool has_host, has_double_mapping;
};

static struct findings search(const struct fs_target *target)
{
	struct findings found = { .has_host = fs_equal(target->program, "dotnet") };
	FS_ARRAY_EACH(mapping, &target->mappings) {
		struct fs_module *module = mapping->module;
		if (!module)
			continue;
		found.has_host |= fs_equal(module->name, "libhostfxr.so");
		found.has_double_mapping |= fs_dotnet_is_double_mapping(module->name);
		if (!found.runtime && mapping->has_bias &&
		    (module == target->executable || fs_equal(module->name, FS_DOTNET_LIBRARY)) &&
		    fs_runtime_file_read(module->elf, &found.file))
			found.runtime = mapping;
	}
	return found;
}

static struct fs_error *detect(const struct fs_target *target, const struct fs_space *space, void **state,
			       bool *ret_found)
{
	struct findings found = search(target);
	*ret_found = found.runtime || found.has_host;
	if (!*ret_found)
		return NULL;
	FS_NEED(*state || (*state = calloc(1, sizeof(struct dotnet))));
	struct dotnet *process = *state;
	struct fs_module *runtime = found.runtime ? found.runtime->module : NULL;
	uint64_t bias = found.runtime ? found.runtime->bias : 0;
	if (runtime != process->runtime ||
	    bias != process->bias) { /* it has started, or the process is another */
		fs_dotnet_forget(process);
		fs_module_unref(process->runtime);
		*process = (struct dotnet){ .runtime = fs_module_ref(runtime),
					    .runtime_code = found.runtime ? found.runtime->start : 0,
					    .bias = bias,
					    .file = found.file,
					    .layout = fs_dotnet_layout_of(found.file.version),
					    .wants_lines = runtime && runtime->detail == FS_DETAIL_SOURCE };
	}
	process->target = target;
	process->space = space;
	process->has_double_mapping = found.has_double_mapping;
	space->claim(space->context);
	return NULL;
}

static const struct fs_site *name_code(void *state, uint64_t return_address, int64_t taken)
{
	struct dotnet *process = state;
	uint64_t inside = return_address - 1;
	return process->runtime
		       ? fs_dotnet_code_at(process, fs_target_find(process->target, inside), inside, taken)
				 .site
		       : NULL;
}

static bool count_throws(const void *state, uint32_t *ret)
{
	const struct dotnet *process = state;
	return process->file.throw_counter &&
	       fs_memory_read(&process->space->memory, process->file.throw_counter + process->bias, ret,
			      sizeof *ret);
}

static const char *find_problem(const void *state)
{
	const struct dotnet *process = state;
	uint64_t word = 0;
	if (process->runtime && !process->layout)
		return "this version of .NET is unknown, so jitted methods have no names and exceptions no "
		       "details; fix: "
		       "run .NET 8, 9 or 10, or a newer fleetstack";
	if (process->runtime && process->space->runs && !process->parts.count &&
	    !fs_memory_read(&process->space->memory, process->file.globals + process->bias, &word,
			    sizeof word))
		return "the memory of a .NET process cannot be read, so its stacks end at managed code; fix: "
		       "run as root, "
		       "or with CAP_SYS_PTRACE";
	return NULL;
}

/* A single-file program has createdump built in. For anything else it uses vfork. */
static bool is_dumper(pid_t child, bool has_run_program)
{
	char path[PATH_MAX];
	struct stat status;
	if (has_run_program) {
		fs_proc_executable(child, path, sizeof path);
		return fs_equal(fs_path_name(path), "createdump");
	}
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	struct fs_runtime_file file;
	int fd = stat(fs_proc_path(path, child, "exe"), &status) == 0 && status.st_size >= RUNTIME_SIZE_MIN
			 ? fs_open_regular(AT_FDCWD, path)
			 : -1;
	return fd >= 0 && !fs_failed(fs_elf_open(fd, &elf)) && fs_runtime_file_read(elf, &file);
}

const struct fs_runtime_ops fs_dotnet_runtime = {
	.name = FS_RUNTIME_DOTNET,
	.detect = detect,
	.release = release,
	.step = fs_dotnet_step,
	.name_code = name_code,
	.describe = fs_dotnet_describe,
	.find_problem = find_problem,
	.classify = fs_dotnet_classify,
	.mark_machinery = fs_dotnet_mark_machinery,
	.preserve = fs_dotnet_preserve,
	.is_dumper = is_dumper,
	.listener = &fs_dotnet_listener,
	.count_throws = count_throws,
	.throws = &fs_dotnet_throws,
	.heap = &fs_dotnet_heap,
};
