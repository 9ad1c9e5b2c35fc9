#include "agent/trace/capture_writer.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "agent/trace/registers_x86_64.h"
#include "agent/trace/watchdog.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define CHUNK (256 * FS_KIB)
#define STACK_BYTES_MIN (16 * FS_KIB)
/* A signal or coroutine stack may lie in a heap of any size, with nothing to mark its end. */
#define OTHER_STACK_MAX (1 * FS_MIB)

struct writer {
	struct fs_capture_files *files;
	pid_t pid;
	pid_t reader; /* a held thread, through which the process is read */
	size_t budget;
	struct fs_buffer maps;
	FS_ARRAY(struct fs_proc_mapping) mappings; /* their paths point into `maps` */
};

static void fs_cleanup_writer(struct writer *writer)
{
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
		struct iovec local = { chunk, FS_MIN(to - from, CHUNK) },
			     remote = { (void *)from, local.iov_len };
		ssize_t count = process_vm_readv(writer->reader, &local, 1, &remote, 1, 0);
		if (count <= 0)
			break; /* the walk will say that the stack is cut */
		FS_TRY(put(writer, FS_CAPTURE_MEMORY, from, chunk, (size_t)count));
		from += (uint64_t)count;
		writer->budget -= FS_MIN(writer->budget, (size_t)count);
	}
	return NULL;
}

static const struct fs_proc_mapping *writable_mapping_at(const struct writer *writer, uint64_t address)
{
	size_t count = fs_array_count_up_to(&writer->mappings, address);
	const struct fs_proc_mapping *mapping = count ? &writer->mappings.items[count - 1] : NULL;
	return mapping && address < mapping->end && mapping->writable ? mapping : NULL;
}

/* The stack on which the thread began; empty if it cannot be told. */
static struct fs_proc_mapping home_stack(const struct writer *writer, const struct fs_capture_thread *thread)
{
	uint64_t top = fs_tracee_thread_pointer(&thread->registers);
	const struct fs_proc_mapping *own = writable_mapping_at(writer, top);
	bool runs_on_own = own && fs_tracee_sp(&thread->registers) - own->start < top - own->start;
	/* After a fork from another thread, the first thread's stack is not "[stack]". */
	if (thread->tid == writer->pid && !runs_on_own) {
		FS_ARRAY_EACH(mapping, &writer->mappings)
			if (fs_equal(mapping->path, "[stack]"))
				return *mapping;
	}
	return own ? (struct fs_proc_mapping){ .start = own->start, .end = top }
		   : (struct fs_proc_mapping){ 0 };
}

static struct fs_error *put_stacks(struct writer *writer, const struct fs_capture_thread *thread)
{
	uint64_t sp = fs_tracee_sp(&thread->registers), low = sp - FS_RED_ZONE;
	struct fs_proc_mapping home = home_stack(writer, thread);
	if (sp >= home.start && sp < home.end)
		return put_memory(writer, FS_MAX(low, home.start), home.end);
	/* It is in a signal handler or a coroutine, or has overflowed: its callers may be anywhere at home.
	 */
	const struct fs_proc_mapping *other = writable_mapping_at(writer, sp);
	if (other)
		FS_TRY(put_memory(writer, FS_MAX(low, other->start),
				  FS_MIN(other->end, sp + OTHER_STACK_MAX)));
	return put_memory(writer, home.start, home.end);
}

static struct fs_error *put_thread(struct writer *writer, const struct fs_held_thread *held, bool crashed)
{
	struct fs_capture_thread thread = { .tid = held->tid, .crashed = crashed };
	memcpy(thread.name, held->stat.name, sizeof thread.name);
	thread.has_registers = held->stop && ptrace(PTRACE_GETREGS, held->tid, 0, &thread.registers) == 0;
	FS_TRY(put(writer, FS_CAPTURE_THREAD, 0, &thread, sizeof thread));
	return thread.has_registers ? put_stacks(writer, &thread) : NULL;
}

/* O_PATH: whatever the file is, this neither blocks nor reaches a driver. */
static struct fs_error *put_file(struct writer *writer, enum fs_capture_kind kind, uint64_t address,
				 const char *path)
{
	struct fs_capture_files *files = writer->files;
	int fd = files->count < FS_TRACER_FDS_MAX ? open(path, O_PATH | O_CLOEXEC) : -1;
	if (fd < 0)
		return NULL; /* the agent has other ways to the file */
	files->fds[files->count++] = fd;
	return put(writer, kind, address, NULL, 0);
}

static struct fs_error *put_mappings(struct writer *writer)
{
	FS_TRY(fs_proc_read(writer->reader, "maps", &writer->maps));
	FS_TRY(put(writer, FS_CAPTURE_MAPS, 0, writer->maps.data, writer->maps.size));
	char path[FS_PROC_PATH_MAX];
	FS_TRY(put_file(writer, FS_CAPTURE_ROOT, 0, fs_proc_path(path, writer->reader, "root")));
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)writer->maps.data; fs_proc_next_mapping(&rest, &mapping);) {
		FS_NEED(fs_array_push(&writer->mappings, mapping));
		if (mapping.executable && mapping.inode)
			FS_TRY(put_file(writer, FS_CAPTURE_FILE, mapping.start,
					fs_proc_mapped_file(path, writer->reader, &mapping)));
	}
	return NULL;
}

struct fs_error *fs_capture_write(struct fs_capture_process *process, const fs_hold *hold, pid_t offender,
				  size_t budget, struct fs_capture_files *out)
{
	FS_AUTO(writer)
	struct writer writer = { .files = out, .pid = process->pid, .reader = offender, .budget = budget };
	FS_ARRAY_EACH(thread, hold)
		writer.reader = writer.reader ?: (thread->stop ? thread->tid : 0);
	int fd = memfd_create("fleetstack-capture", MFD_CLOEXEC);
	if (fd < 0)
		return fs_error_os(errno, "create a capture");
	out->fds[out->count++] = fd;

	fs_proc_executable(writer.reader, process->executable, sizeof process->executable);
	FS_TRY(put(&writer, FS_CAPTURE_PROCESS, 0, process, sizeof *process));
	FS_TRY(put_mappings(&writer));
	FS_AUTO(buffer) struct fs_buffer cgroup = { 0 };
	if (!fs_failed(fs_proc_read(writer.reader, "cgroup", &cgroup)))
		FS_TRY(put(&writer, FS_CAPTURE_CGROUP, 0, cgroup.data, cgroup.size));
	FS_ARRAY_EACH(thread, hold)
		if (thread->tid == offender)
			FS_TRY(put_thread(&writer, thread, true));
	FS_ARRAY_EACH(thread, hold)
		if (thread->tid != offender)
			FS_TRY(put_thread(&writer, thread, false));
	return NULL;
}

void fs_capture_files_close(struct fs_capture_files *files)
{
	while (files->count)
		close(files->fds[--files->count]);
}
