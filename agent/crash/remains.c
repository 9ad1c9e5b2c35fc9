#include "agent/crash/remains.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "agent/capture/registers_x86_64.h"
#include "common/base/clock.h"
#include "common/base/reader.h"
#include "common/base/text.h"

/* A guard against a walk that never ends; no stack that is captured is deeper. */
#define DEPTH_MAX (32 * FS_MIB)

struct handles {
	const struct fs_descriptors *files;
	size_t used;
};

static int next_handle(struct handles *handles)
{
	return handles->used < handles->files->count ? handles->files->fds[handles->used++] : -1;
}

/* A record is copied as bytes, so nothing in it has to be a value of its type. */
static void mend_flag(bool *flag)
{
	*flag = *(const unsigned char *)flag != 0;
}

#define END_TEXT(text) ((text)[sizeof(text) - 1] = '\0')

static void mend_process(struct fs_capture_process *process)
{
	struct fs_pass *pass = &process->exit.pass;
	bool *const flags[] = { &process->by_core_handler,   &process->signal.has_fault_address,
				&process->exit.is_pass,	     &pass->is_first_thread,
				&pass->thread_has_ended,     &pass->is_sampled,
				&process->sent_from_outside, &process->out_of_memory,
				&process->lacks_threads,     &process->last_fault.signal.has_fault_address,
				&process->stderr_is_socket };
	for (size_t i = 0; i < FS_COUNT(flags); i++)
		mend_flag(flags[i]);
	END_TEXT(process->executable);
	END_TEXT(process->last_words.message);
	END_TEXT(process->last_words.exception_type);
	END_TEXT(process->last_words.exception_message);
	process->started = FS_MIN(FS_MAX(process->started, 0), FS_SPAN_MAX);
	process->died = FS_MIN(FS_MAX(process->died, 0), FS_SPAN_MAX);
}

static void mend_thread(struct fs_capture_thread *thread)
{
	mend_flag(&thread->crashed);
	mend_flag(&thread->has_registers);
	mend_flag(&thread->never_stopped);
	END_TEXT(thread->name);
}

static struct fs_error *take_section(struct fs_remains *remains, struct handles *handles, uint64_t kind,
				     struct fs_region body)
{
	struct fs_capture_thread thread;
	if (kind == FS_CAPTURE_PROCESS) {
		fs_region_read(&body, body.address, &remains->process, sizeof remains->process);
		mend_process(&remains->process);
	} else if (kind == FS_CAPTURE_MAPS) {
		fs_buffer_append(&remains->maps_text, body.data, body.size);
	} else if (kind == FS_CAPTURE_CGROUP) {
		remains->cgroup = body;
	} else if (kind == FS_CAPTURE_PLACEMENT) {
		remains->placement = body;
	} else if (kind == FS_CAPTURE_COMMAND_LINE) {
		remains->command_line = body;
	} else if (kind == FS_CAPTURE_STDERR) {
		remains->stderr_tail = body;
	} else if (kind == FS_CAPTURE_THREAD && fs_region_read(&body, body.address, &thread, sizeof thread)) {
		mend_thread(&thread);
		FS_NEED(fs_array_push(&remains->threads, thread));
	} else if (kind == FS_CAPTURE_MEMORY) {
		FS_NEED(fs_array_push(&remains->memory, body));
	} else if (kind == FS_CAPTURE_ROOT) {
		remains->files.root = next_handle(handles);
	} else if (kind == FS_CAPTURE_FILE && remains->files.count < FS_DESCRIPTORS_MAX) {
		remains->files.all[remains->files.count].key = body.address;
		remains->files.all[remains->files.count++].fd = next_handle(handles);
	}
	return fs_buffer_check(&remains->maps_text);
}

/* Lends it; -1 if the capture has none. */
static int kept_file(const struct fs_kept_files *files, uint64_t key)
{
	for (size_t i = 0; i < files->count; i++)
		if (files->all[i].key == key)
			return files->all[i].fd;
	return -1;
}

static struct fs_file_source source_of(const struct fs_remains *remains,
				       const struct fs_proc_mapping *mapping)
{
	return (struct fs_file_source){ .fd = kept_file(&remains->files, fs_capture_file_key(mapping)),
					.root = remains->files.root,
					.memory = &remains->space.memory };
}

const fs_proc_mappings *fs_remains_list(void *context, int64_t since FS_UNUSED)
{
	return &((const struct fs_remains *)context)->mappings;
}

static int open_mapped(void *context, const struct fs_proc_mapping *mapping)
{
	struct fs_file_source source = source_of(context, mapping);
	return fs_mapped_file_open(mapping, &source);
}

static int open_path(void *context, const char *path)
{
	const struct fs_remains *remains = context;
	int kept = kept_file(&remains->files, fs_capture_path_key(path));
	if (kept >= 0)
		return fcntl(kept, F_DUPFD_CLOEXEC, 0);
	return fs_process_file_open(-1, remains->files.root, path);
}

/* It was checked while the process was held. */
static enum fs_own_file open_own(void *context, const char *pattern, int *ret_fd)
{
	int kept = kept_file(&((const struct fs_remains *)context)->files, fs_capture_path_key(pattern));
	*ret_fd = kept < 0 ? -1 : fcntl(kept, F_DUPFD_CLOEXEC, 0);
	return *ret_fd < 0 ? FS_OWN_FILE_ABSENT : FS_OWN_FILE_FOUND;
}

static void claim(void *context)
{
	struct fs_kept_files *files = &((struct fs_remains *)context)->files;
	if (files->are_owned)
		return;
	files->are_owned = true;
	files->root = fcntl(files->root, F_DUPFD_CLOEXEC, 0);
	for (size_t i = 0; i < files->count; i++)
		files->all[i].fd = fcntl(files->all[i].fd, F_DUPFD_CLOEXEC, 0);
}

static struct fs_error *load_target(struct fs_remains *remains, struct fs_modules *modules)
{
	remains->space = (struct fs_space){ .memory = fs_remains_memory(remains),
					    .command_line = remains->command_line,
					    .list = fs_remains_list,
					    .open_mapped = open_mapped,
					    .open_path = open_path,
					    .open_own = open_own,
					    .claim = claim,
					    .context = remains };
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)remains->maps_text.data; fs_proc_next_mapping(&rest, &mapping);) {
		FS_NEED(fs_array_push(&remains->mappings, mapping));
		if (!mapping.executable)
			continue;
		struct fs_file_source source = source_of(remains, &mapping);
		FS_TRY(fs_target_map(&remains->target, modules, &mapping, &source,
				     fs_equal(mapping.path, remains->process.executable)));
	}
	return fs_runtimes_update(&remains->runtimes, fs_runtime_table, &remains->target, &remains->space);
}

/* Coroutine stacks in one heap are copied more than once. The process was held, so the copies agree. */
static void trim_overlaps(struct fs_remains *remains)
{
	fs_array_sort(&remains->memory, fs_compare_leading_u64);
	size_t kept = 0;
	uint64_t end = 0;
	FS_ARRAY_EACH(region, &remains->memory) {
		uint64_t covered = end > region->address ? end - region->address : 0;
		if (covered >= region->size)
			continue;
		end = region->address + region->size;
		remains->memory.items[kept++] =
			(struct fs_region){ region->address + covered, region->data + covered,
					    region->size - covered };
	}
	remains->memory.count = kept;
}

struct fs_error *fs_remains_open(struct fs_remains *remains, const struct fs_descriptors *files,
				 struct fs_modules *modules)
{
	struct handles handles = { .files = files };
	remains->files.root = -1;
	int fd = next_handle(&handles);
	struct stat status;
	void *data = fstat(fd, &status) < 0
			     ? MAP_FAILED
			     : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return fs_error_os(errno, "map a capture");
	remains->capture = (struct fs_region){ .data = data, .size = (size_t)status.st_size };

	struct fs_reader reader = { .data = data, .size = remains->capture.size };
	for (struct fs_capture_section section; fs_reader_copy(&reader, &section, sizeof section);) {
		struct fs_region body = { section.address, fs_reader_bytes(&reader, section.size),
					  section.size };
		if (body.data)
			FS_TRY(take_section(remains, &handles, section.kind, body));
	}
	if (!remains->process.pid || !remains->threads.count)
		return fs_error_new(FS_MALFORMED, "a capture lacks its process or its threads");
	trim_overlaps(remains);
	return load_target(remains, modules);
}

void fs_remains_close(struct fs_remains *remains)
{
	fs_runtimes_fini(&remains->runtimes);
	fs_target_fini(&remains->target);
	fs_array_fini(&remains->threads);
	fs_array_fini(&remains->mappings);
	fs_array_fini(&remains->memory);
	fs_map_fini(&remains->chains);
	fs_buffer_fini(&remains->maps_text);
	fs_core_close(fs_take(remains->core));
	if (remains->files.are_owned) {
		fs_cleanup_fd(&remains->files.root);
		for (size_t i = 0; i < remains->files.count; i++)
			fs_cleanup_fd(&remains->files.all[i].fd);
	}
	if (remains->capture.data)
		munmap((void *)fs_take(remains->capture.data), remains->capture.size);
}

static bool read_copy(const void *context, uint64_t address, void *out, size_t size)
{
	const struct fs_remains *remains = context;
	for (size_t done = 0; done < size;) {
		size_t count = fs_array_count_up_to(&remains->memory, address + done);
		const struct fs_region *region = count ? &remains->memory.items[count - 1] : NULL;
		if (!region || address + done - region->address >= region->size)
			return false;
		size_t part = FS_MIN(size - done, region->address + region->size - (address + done));
		fs_region_read(region, address + done, (char *)out + done, part);
		done += part;
	}
	return true;
}

struct fs_memory fs_remains_memory(const struct fs_remains *remains)
{
	if (remains->core)
		return fs_core_memory(remains->core);
	return (struct fs_memory){ .read = read_copy, .context = remains };
}

static struct fs_error *walk_thread(struct fs_remains *remains, const struct fs_capture_thread *thread,
				    const struct fs_capture_signal *fault, size_t depth, struct fs_walk *walk)
{
	struct fs_memory memory = fs_remains_memory(remains);
	struct fs_walk_input input = {
		.target = &remains->target,
		.memory = &memory,
		.registers = fs_capture_registers(thread),
		.depth_max = depth,
		.has_fault = fault && fault->has_fault_address,
		.fault_address = fault ? fault->fault_address : 0,
		.step = fs_runtimes_step,
		.finish = fs_runtimes_finish,
		.step_context = &remains->runtimes,
		.taken = remains->process.died,
	};
	FS_AUTO(array) fs_chain_words words = { 0 };
	struct fs_chain chain;
	const struct fs_chain_plan *plan = &remains->runtimes.plan;
	if (remains->runtimes.planner && remains->space.context)
		FS_TRY(fs_chain_follow(plan, &remains->space.memory,
				       fs_held_thread_pointer(&thread->registers), depth, &words));
	const struct fs_taken_chain *taken = fs_map_get(&remains->chains, &thread->tid, sizeof thread->tid)
						     ?: &(struct fs_taken_chain){ words.items, words.count };
	input.chain = fs_chain_view(plan, taken->words, taken->count, &chain) ? &chain : NULL;
	return fs_walk(walk, &input);
}

struct fs_error *fs_remains_walk(struct fs_remains *remains, const struct fs_capture_thread *thread,
				 const struct fs_capture_signal *fault, struct fs_walk *walk)
{
	return walk_thread(remains, thread, fault, DEPTH_MAX, walk);
}

struct fs_error *fs_remains_walk_some(struct fs_remains *remains, const struct fs_capture_thread *thread,
				      size_t depth, struct fs_walk *walk)
{
	return walk_thread(remains, thread, NULL, depth, walk);
}
