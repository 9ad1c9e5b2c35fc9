#include "agent/capture/writer.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include "agent/capture/keeping.h"
#include "agent/capture/kernel_log.h"
#include "agent/capture/last_words.h"
#include "agent/capture/probe.h"
#include "agent/capture/stacks.h"
#include "agent/capture/standard_error.h"
#include "agent/discover/placement.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define CHUNK (256 * FS_KIB)
#define STACK_BYTES_MIN (16 * FS_KIB)

struct writer {
	struct fs_sections sections; /* the paths of its mappings point into `maps` */
	int memory;		     /* /proc/TID/mem */
	size_t budget;
	struct fs_buffer maps;
	FS_ARRAY(struct fs_span) stacks; /* as far as they were copied */
};

static void fs_cleanup_writer(struct writer *writer)
{
	fs_cleanup_fd(&writer->memory);
	fs_buffer_fini(&writer->maps);
	fs_array_fini(&writer->sections.mappings);
	fs_map_fini(&writer->sections.keys);
	fs_array_fini(&writer->stacks);
}

static struct fs_error *put_memory(struct writer *writer, uint64_t from, uint64_t to)
{
	static uint8_t chunk[CHUNK];
	to = FS_MIN(to, from + FS_MAX(writer->budget, STACK_BYTES_MIN));
	FS_NEED(from >= to || fs_array_push(&writer->stacks, (struct fs_span){ from, to }));
	while (from < to) {
		ssize_t count = pread(writer->memory, chunk, FS_MIN(to - from, CHUNK), (off_t)from);
		if (count <= 0)
			break; /* the walk will say that the stack is cut */
		FS_TRY(fs_sections_put(&writer->sections, FS_CAPTURE_MEMORY, from, chunk, (size_t)count));
		from += (uint64_t)count;
		writer->budget -= FS_MIN(writer->budget, (size_t)count);
	}
	return NULL;
}

static struct fs_error *put_stacks(struct writer *writer, const struct fs_capture_thread *thread)
{
	const struct fs_region *sampled = writer->sections.held->sampled_stack;
	if (sampled && thread == writer->sections.held->threads.items)
		return fs_sections_put(&writer->sections, FS_CAPTURE_MEMORY, sampled->address, sampled->data,
				       sampled->size);
	struct fs_span spans[FS_STACK_SPANS];
	fs_stack_spans(&writer->sections.mappings, &thread->registers,
		       thread->tid == writer->sections.held->process.pid, writer->memory, spans);
	for (size_t i = 0; i < FS_STACK_SPANS; i++)
		FS_TRY(put_memory(writer, spans[i].start, spans[i].end));
	return NULL;
}

static struct fs_error *put_mappings(struct writer *writer)
{
	if (fs_failed(fs_file_read(writer->sections.held->proc, "maps", 256 * FS_MIB, &writer->maps)))
		return NULL;
	FS_TRY(fs_sections_put(&writer->sections, FS_CAPTURE_MAPS, 0, writer->maps.data, writer->maps.size));
	FS_TRY(fs_sections_put_root(&writer->sections));
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)writer->maps.data; fs_proc_next_mapping(&rest, &mapping);) {
		FS_NEED(fs_array_push(&writer->sections.mappings, mapping));
		if (mapping.executable)
			FS_TRY(fs_sections_put_mapped(&writer->sections, &mapping));
		/* A 32-bit process's is not like the reporter's own. */
		if (fs_equal(mapping.path, "[vdso]") && mapping.start <= UINT32_MAX)
			FS_TRY(put_memory(writer, mapping.start, mapping.end));
	}
	return NULL;
}

static void identify(struct fs_held_process *held)
{
	struct fs_capture_process *process = &held->process;
	char first_thread[FS_PROC_PATH_MAX];
	snprintf(first_thread, sizeof first_thread, "task/%d/stat", process->pid);
	struct fs_proc_stat stat;
	struct stat namespace;
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	process->started = process->died = fs_clock_boot();
	if (fs_failed(fs_proc_stat_at(held->proc, first_thread, &stat)) ||
	    fstatat(held->proc, "ns/pid", &namespace, 0) < 0 ||
	    fs_failed(fs_file_read(held->proc, "status", FS_MIB, &status)))
		return;
	process->started = stat.started;
	process->inner_tid = held->threads.items[0].crashed
				     ? fs_probe_inner_tid(held->proc, held->threads.items[0].tid)
				     : 0;
	/* Agents in different namespaces know the process by different PIDs. */
	process->death_id = process->death_id
				    ?: fs_death_id(namespace.st_ino,
						   fs_proc_status_field(&status, "NStgid", 10), stat.started);
	fs_proc_executable_at(held->proc, "exe", process->executable, sizeof process->executable);
	if (fs_probe_auxiliary(held->proc, AT_SECURE, NULL))
		process->secrecy = FS_SET_UID;
	else if (fs_proc_is_protected(held->proc))
		process->secrecy = FS_PROTECTED;
}

static struct fs_error *put_surroundings(struct writer *writer)
{
	struct fs_held_process *held = writer->sections.held;
	FS_AUTO(buffer) struct fs_buffer cgroup = { 0 };
	if (!fs_failed(fs_file_read(held->proc, "cgroup", FS_MIB, &cgroup)))
		FS_TRY(fs_sections_put(&writer->sections, FS_CAPTURE_CGROUP, 0, cgroup.data, cgroup.size));
	struct fs_stderr_tail tail = { 0 };
	if (!held->for_stranger)
		fs_stderr_tail_read(held->proc, &tail);
	held->process.stderr_is_socket = tail.is_socket;
	return fs_sections_put(&writer->sections, FS_CAPTURE_STDERR, tail.offset, tail.text, tail.size);
}

static struct fs_error *put_placement(struct writer *writer)
{
	struct fs_placement placement = { 0 };
	if (!writer->sections.held->for_stranger)
		fs_placement_update(writer->sections.held->proc, &placement);
	return fs_sections_put(&writer->sections, FS_CAPTURE_PLACEMENT, 0, &placement, sizeof placement);
}

struct fs_error *fs_capture_write(struct fs_held_process *held, size_t budget, struct fs_descriptors *out)
{
	FS_AUTO(writer)
	struct writer writer = { .sections = { .files = out, .held = held, .root = -1 },
				 .memory = openat(held->proc, "mem", O_RDONLY | O_CLOEXEC),
				 .budget = budget };
	int fd = memfd_create("fleetstack-capture", MFD_CLOEXEC);
	if (fd < 0)
		return fs_error_os(errno, "create a capture");
	out->fds[out->count++] = fd;
	identify(held);
	FS_TRY(put_mappings(&writer));
	FS_ARRAY_EACH(thread, &held->threads) {
		FS_TRY(fs_sections_put(&writer.sections, FS_CAPTURE_THREAD, 0, thread, sizeof *thread));
		if (thread->has_registers)
			FS_TRY(put_stacks(&writer, thread));
	}
	FS_TRY(put_surroundings(&writer));
	FS_TRY(put_placement(&writer));
	struct fs_dying dying = fs_dying_of(held, &writer.memory, &writer.sections.mappings);
	fs_last_words_read(held, &dying);
	FS_TRY(fs_keeping_add(&writer.sections, &dying, writer.stacks.items, writer.stacks.count));
	return fs_sections_put(&writer.sections, FS_CAPTURE_PROCESS, 0, &held->process, sizeof held->process);
}

struct fs_error *fs_capture_amend(struct fs_held_process *held, struct fs_descriptors *files)
{
	FS_AUTO(writer)
	struct writer writer = { .sections = { .files = files, .held = held, .root = -1 }, .memory = -1 };
	held->process.died = fs_clock_boot();
	FS_TRY(put_surroundings(&writer));
	return fs_sections_put(&writer.sections, FS_CAPTURE_PROCESS, 0, &held->process, sizeof held->process);
}

void fs_cleanup_held_process(struct fs_held_process *held)
{
	fs_cleanup_fd(&held->proc);
	fs_array_fini(&held->threads);
}
