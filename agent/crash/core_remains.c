/* The remains of a process that a core file holds. */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>

#include "agent/capture/signals.h"
#include "agent/crash/remains.h"

static void describe_process(struct fs_remains *remains)
{
	const struct fs_core_notes *notes = &remains->core->notes;
	struct fs_capture_process *process = &remains->process;
	const char *executable = notes->name;
	FS_ARRAY_EACH(file, &remains->core->files)
		executable = (*file)->is_executable ? (*file)->path : executable;
	snprintf(process->executable, sizeof process->executable, "%s", executable);
	process->pid = notes->pid ?: notes->threads.items[0].tid;
	process->blocked_signals = notes->blocked_signals;
	if (notes->signal.si_signo != SIGSTOP) /* that is only how a debugger held it */
		process->signal = fs_signal_describe(&notes->signal);
}

/* A core has only the name of the first thread. */
static struct fs_error *list_threads(struct fs_remains *remains)
{
	const struct fs_core_notes *notes = &remains->core->notes;
	FS_ARRAY_EACH(noted, &notes->threads) {
		struct fs_capture_thread thread = { .tid = noted->tid,
						    .has_registers = true,
						    .registers = noted->registers,
						    .crashed = !remains->threads.count &&
							       fs_signal_is_crash(
								       remains->process.signal.number) };
		if (thread.tid == notes->pid)
			memcpy(thread.name, notes->name, sizeof thread.name);
		FS_NEED(fs_array_push(&remains->threads, thread));
	}
	return NULL;
}

/* gcore has no segment for a mapping that it leaves out, and createdump has them for only some of its pages.
 */
static struct fs_error *list_gaps(struct fs_remains *remains, const struct fs_core_mapping *mapped)
{
	const struct fs_core *core = remains->core;
	for (uint64_t at = mapped->start, end = 0; at < mapped->end; at = end) {
		const struct fs_core_segment *segment = fs_core_segment_at(core, at);
		size_t next = fs_array_count_up_to(&core->segments, at);
		end = segment			    ? segment->start + segment->size
		      : next < core->segments.count ? FS_MIN(core->segments.items[next].start, mapped->end)
						    : mapped->end;
		FS_NEED(segment || fs_array_push(&remains->mappings,
						 (struct fs_proc_mapping){
							 .start = at,
							 .end = end,
							 .offset = mapped->offset + (at - mapped->start),
							 .readable = true,
							 .executable = fs_target_find(&remains->target, at),
							 .path = mapped->file->path }));
	}
	return NULL;
}

static struct fs_error *list_mappings(struct fs_remains *remains)
{
	const struct fs_core *core = remains->core;
	/* The kernel puts the program's path at the top of the first stack. */
	const struct fs_core_segment *stack =
		fs_core_segment_at(core, fs_core_notes_auxiliary(&core->notes, AT_EXECFN));
	FS_ARRAY_EACH(segment, &core->segments) {
		const struct fs_core_mapping *mapped = fs_core_mapping_at(core, segment->start);
		FS_NEED(fs_array_push(
			&remains->mappings,
			(struct fs_proc_mapping){
				.start = segment->start,
				.end = segment->start + segment->size,
				.offset = mapped ? mapped->offset + (segment->start - mapped->start) : 0,
				.readable = segment->flags & PF_R,
				.writable = segment->flags & PF_W,
				.executable = segment->flags & PF_X,
				.path = mapped		   ? mapped->file->path
					: segment == stack ? "[stack]"
							   : "" }));
	}
	FS_ARRAY_EACH(mapped, &core->mappings)
		FS_TRY(list_gaps(remains, mapped));
	fs_array_sort(&remains->mappings, fs_compare_leading_u64);
	return NULL;
}

static int open_path(void *context FS_UNUSED, const char *path)
{
	return fs_open_regular(AT_FDCWD, path);
}

/* The core has nothing of a file without a build ID, so the one at its path must at least be older. */
static int open_mapped(void *context, const struct fs_proc_mapping *mapping)
{
	const struct fs_core *core = ((const struct fs_remains *)context)->core;
	const struct fs_core_mapping *mapped = fs_core_mapping_at(core, mapping->start);
	if (mapped && mapped->file->elf)
		return fcntl(mapped->file->elf->fd, F_DUPFD_CLOEXEC, 0);
	FS_AUTO(fd) int fd = open_path(context, mapping->path);
	struct stat status;
	return fstat(fd, &status) == 0 && status.st_ctime <= core->bytes->written.tv_sec ? fs_take_fd(&fd)
											 : -1;
}

static void claim(void *context FS_UNUSED)
{
}

struct fs_error *fs_remains_open_core(struct fs_remains *remains, const char *path,
				      const struct fs_core_options *options, struct fs_modules *modules)
{
	FS_TRY(fs_core_open(path, options, &remains->core));
	describe_process(remains);
	FS_TRY(list_threads(remains));
	FS_TRY(fs_core_load_target(remains->core, modules, &remains->target));
	FS_TRY(list_mappings(remains));
	remains->space = (struct fs_space){ .memory = fs_remains_memory(remains),
					    .list = fs_remains_list,
					    .open_mapped = open_mapped,
					    .open_path = open_path,
					    .claim = claim,
					    .context = remains };
	return fs_runtimes_update(&remains->runtimes, fs_runtime_table, &remains->target, &remains->space);
}
