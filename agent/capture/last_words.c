#include "agent/capture/last_words.h"

#include <stdio.h>

#include "agent/capture/registers_x86_64.h"
#include "agent/runtime/runtimes.h"
#include "common/base/file.h"
#include "common/elf/symbols.h"

static bool read_memory(const void *context, uint64_t address, void *out, size_t size)
{
	return fs_read_at(*(const int *)context, out, size, address);
}

/* map_files needs CAP_SYS_ADMIN. Without it the path will do, if the same file still stands there. */
static int open_mapped(int proc, const struct fs_proc_mapping *mapping)
{
	char name[FS_PROC_PATH_MAX], path[2 * FS_PROC_PATH_MAX];
	snprintf(path, sizeof path, "/proc/self/fd/%d/%s", proc, fs_proc_mapped_name(name, mapping));
	FS_AUTO(fd) int fd = fs_open_regular(AT_FDCWD, path);
	if (fd >= 0)
		return fs_take_fd(&fd);
	FS_AUTO(fd) int root = openat(proc, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	fd = root < 0 ? -1 : fs_open_regular(root, mapping->path);
	struct stat status;
	return fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == mapping->inode ? fs_take_fd(&fd) : -1;
}

static int open_file(const struct fs_dying *dying, const struct fs_proc_mapping *mapping)
{
	return open_mapped(((const struct fs_held_process *)dying->context)->proc, mapping);
}

static uint64_t find_symbol(const struct fs_dying *dying, const struct fs_proc_mapping *mapping,
			    const char *name)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	uint64_t bias = 0;
	int fd = open_file(dying, mapping);
	if (fd < 0 || fs_failed(fs_elf_open(fd, &elf)) ||
	    !fs_elf_load_bias(elf, mapping->start, mapping->offset, &bias))
		return 0;
	uint64_t address = fs_symbol_address(elf, name);
	return address ? address + bias : 0;
}

struct fs_dying fs_dying_of(const struct fs_held_process *held, const int *memory,
			    const fs_proc_mappings *mappings)
{
	const struct fs_capture_thread *offender = &held->threads.items[0];
	return (struct fs_dying){
		.signal = held->process.signal.number,
		.exit = held->process.exit,
		.registers = fs_capture_registers(offender),
		.word_size = fs_held_is_32_bit(&offender->registers) ? 4 : 8,
		.thread_pointer = fs_held_thread_pointer(&offender->registers),
		.executable = held->process.executable,
		.memory = { .read = read_memory, .context = memory },
		.mappings = mappings->items,
		.mapping_count = mappings->count,
		.find_symbol = find_symbol,
		.open_file = open_file,
		.context = held,
	};
}

void fs_last_words_read(struct fs_held_process *held, const struct fs_dying *dying)
{
	const struct fs_capture_thread *offender = &held->threads.items[0];
	if (!offender->crashed || !offender->has_registers || held->process.sent_from_outside)
		return;
	for (const struct fs_runtime_ops *const *runtime = fs_runtime_table; *runtime; runtime++)
		if ((*runtime)->read_last_words)
			(*runtime)->read_last_words(dying, &held->process.last_words);
}
