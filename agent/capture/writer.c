#include "agent/capture/writer.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include "agent/capture/kernel_log.h"
#include "agent/capture/last_words.h"
#include "agent/capture/probe.h"
#include "agent/capture/stacks.h"
#include "agent/capture/standard_error.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/watchdog.h"

#define CHUNK (256 * FS_KIB)
#define STACK_BYTES_MIN (16 * FS_KIB)

struct writer {
	struct fs_descriptors *files;
	struct fs_held_process *held;
	int memory; /* /proc/TID/mem */
	size_t budget;
	struct fs_buffer maps;
	fs_proc_mappings mappings; /* their paths point into `maps` */
};

static void fs_cleanup_writer(struct writer *writer)
{
	fs_cleanup_fd(&writer->memory);
	fs_buffer_fini(&writer->maps);
	fs_array_fini(&writer->mappings);
}

static struct fs_error *put(struct writer *writer, enum fs_capture_kind kind, uint64_t address,
			    const void *data, size_t size)
{
	fs_watchdog_feed();
	struct fs_capture_section section = { kind, address, size };
	FS_TRY(fs_write_all(writer->files->fds[0], &section, sizeof section));
	return fs_write_all(writer->files->fds[0], data, size);
}

static struct fs_error *put_memory(struct writer *writer, uint64_t from, uint64_t to)
{
	static uint8_t chunk[CHUNK];
	to = FS_MIN(to, from + FS_MAX(writer->budget, STACK_BYTES_MIN));
	while (from < to) {
		ssize_t count = pread(writer->memory, chunk, FS_MIN(to - from, CHUNK), (off_t)from);
		if (count <= 0)
			break; /* the walk will say that the stack is cut */
		FS_TRY(put(writer, FS_CAPTURE_MEMORY, from, chunk, (size_t)count));
		from += (uint64_t)count;
		writer->budget -= FS_MIN(writer->budget, (size_t)count);
	}
	return NULL;
}

static struct fs_error *put_stacks(struct writer *writer, const struct fs_capture_thread *thread)
{
	const struct fs_region *sampled = writer->held->sampled_stack;
	if (sampled && thread == writer->held->threads.items)
		return put(writer, FS_CAPTURE_MEMORY, sampled->address, sampled->data, sampled->size);
	struct fs_span spans[FS_STACK_SPANS];
	fs_stack_spans(&writer->mappings, &thread->registers, thread->tid == writer->held->process.pid,
		       spans);
	for (size_t i = 0; i < FS_STACK_SPANS; i++)
		FS_TRY(put_memory(writer, spans[i].start, spans[i].end));
	return NULL;
}

/* O_PATH: whatever the file is, this neither blocks nor reaches a driver. */
static struct fs_error *put_file(struct writer *writer, enum fs_capture_kind kind, uint64_t address,
				 const char *name)
{
	struct fs_descriptors *files = writer->files;
	int fd = files->count + 1 < FS_DESCRIPTORS_MAX ? openat(writer->held->proc, name, O_PATH | O_CLOEXEC)
						       : -1;
	if (fd < 0)
		return NULL; /* the reporter has other ways to the file */
	files->fds[files->count++] = fd;
	return put(writer, kind, address, NULL, 0);
}

static struct fs_error *put_mappings(struct writer *writer)
{
	if (fs_failed(fs_file_read(writer->held->proc, "maps", 256 * FS_MIB, &writer->maps)))
		return NULL;
	FS_TRY(put(writer, FS_CAPTURE_MAPS, 0, writer->maps.data, writer->maps.size));
	FS_TRY(put_file(writer, FS_CAPTURE_ROOT, 0, "root"));
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)writer->maps.data; fs_proc_next_mapping(&rest, &mapping);) {
		char name[FS_PROC_PATH_MAX];
		FS_NEED(fs_array_push(&writer->mappings, mapping));
		if (mapping.executable && mapping.inode && !writer->held->for_stranger)
			FS_TRY(put_file(writer, FS_CAPTURE_FILE, mapping.start,
					fs_proc_mapped_name(name, &mapping)));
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
	struct fs_held_process *held = writer->held;
	FS_AUTO(buffer) struct fs_buffer cgroup = { 0 };
	if (!fs_failed(fs_file_read(held->proc, "cgroup", FS_MIB, &cgroup)))
		FS_TRY(put(writer, FS_CAPTURE_CGROUP, 0, cgroup.data, cgroup.size));
	struct fs_stderr_tail tail = { 0 };
	if (!held->for_stranger)
		fs_stderr_tail_read(held->proc, &tail);
	held->process.stderr_is_socket = tail.is_socket;
	return put(writer, FS_CAPTURE_STDERR, tail.offset, tail.text, tail.size);
}

struct fs_error *fs_capture_write(struct fs_held_process *held, size_t budget, struct fs_descriptors *out)
{
	FS_AUTO(writer)
	struct writer writer = { .files = out,
				 .held = held,
				 .memory = openat(held->proc, "mem", O_RDONLY | O_CLOEXEC),
				 .budget = budget };
	int fd = memfd_create("fleetstack-capture", MFD_CLOEXEC);
	if (fd < 0)
		return fs_error_os(errno, "create a capture");
	out->fds[out->count++] = fd;
	identify(held);
	FS_TRY(put_mappings(&writer));
	FS_ARRAY_EACH(thread, &held->threads) {
		FS_TRY(put(&writer, FS_CAPTURE_THREAD, 0, thread, sizeof *thread));
		if (thread->has_registers)
			FS_TRY(put_stacks(&writer, thread));
	}
	FS_TRY(put_surroundings(&writer));
	fs_last_words_read(held, writer.memory, writer.mappings.items, writer.mappings.count);
	return put(&writer, FS_CAPTURE_PROCESS, 0, &held->process, sizeof held->process);
}

void fs_cleanup_held_process(struct fs_held_process *held)
{
	fs_cleanup_fd(&held->proc);
	fs_array_fini(&held->threads);
}
