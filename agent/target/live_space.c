#include "agent/target/live_space.h"

#include "agent/target/module.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define MAPS_MAX (64 * FS_MIB)
#define COMMAND_LINE_MAX (4 * FS_KIB)

enum {
	FIRST_DESCRIPTORS = 64
};

/* map_files needs CAP_SYS_ADMIN. A runtime makes the file as it starts, and keeps it open. */
static int open_shared(const struct fs_live_space *live, const struct fs_proc_mapping *mapping)
{
	char name[FS_PROC_PATH_MAX], path[2 * FS_PROC_PATH_MAX];
	struct stat status;
	fs_proc_mapped_name(name, mapping);
	for (int number = 0; number <= FIRST_DESCRIPTORS; number++) {
		snprintf(path, sizeof path, "/proc/self/fd/%d/%s", live->proc, name);
		if (stat(path, &status) == 0 && status.st_ino == mapping->inode &&
		    status.st_dev == mapping->device)
			return fs_open_regular(AT_FDCWD, path);
		snprintf(name, sizeof name, "fd/%d", number);
	}
	return -1;
}

static void hold_shared(struct fs_live_space *live)
{
	FS_ARRAY_EACH(mapping, &live->mappings) {
		if (live->shared_inode || !mapping->executable || !fs_starts_with(mapping->path, "/memfd:"))
			continue;
		live->shared_inode = mapping->inode;
		live->shared = open_shared(live, mapping);
	}
}

bool fs_live_space_is_gone(const struct fs_live_space *live)
{
	char byte;
	return live->is_claimed && pread(live->memory, &byte, 1, 0) == 0;
}

bool fs_live_space_is_stale(const struct fs_live_space *live)
{
	return (live->is_claimed && live->is_stale) || fs_live_space_is_gone(live);
}

/* Once the process has ended, the last list stands. */
static const fs_proc_mappings *list(void *context, int64_t since)
{
	struct fs_live_space *live = context;
	if (live->listed > since)
		return &live->mappings;
	live->listed = fs_clock_boot();
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	/* An exit takes the list from our thread a moment before it takes the memory from the last one. */
	live->is_stale = fs_failed(fs_file_read(live->proc, "maps", MAPS_MAX, &text)) || !text.size ||
			 fs_live_space_is_gone(live);
	if (live->is_stale)
		return &live->mappings;
	fs_buffer_fini(&live->maps);
	live->maps = text;
	text = (struct fs_buffer){ 0 };
	live->mappings.count = 0;
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)live->maps.data;
	     fs_proc_next_mapping(&rest, &mapping) && fs_array_push(&live->mappings, mapping);)
		continue;
	hold_shared(live);
	return &live->mappings;
}

static bool read_shared(const struct fs_live_space *live, uint64_t address, uint8_t *out, size_t size)
{
	for (size_t part = 0; size; address += part, out += part, size -= part) {
		size_t count = fs_array_count_up_to(&live->mappings, address);
		const struct fs_proc_mapping *mapping = count ? &live->mappings.items[count - 1] : NULL;
		if (!mapping || address >= mapping->end || mapping->inode != live->shared_inode)
			return false;
		part = FS_MIN(size, mapping->end - address);
		if (!fs_read_at(live->shared, out, part, mapping->offset + (address - mapping->start)))
			return false;
	}
	return true;
}

static bool read_memory(const void *context, uint64_t address, void *out, size_t size)
{
	const struct fs_live_space *live = context;
	/* Where nothing is mapped, a read fails. Once the memory has gone, it reads nothing. */
	ssize_t count = pread(live->memory, out, size, (off_t)address);
	return count == (ssize_t)size || (count == 0 && read_shared(live, address, out, size));
}

static int open_mapped(void *context, const struct fs_proc_mapping *mapping)
{
	const struct fs_live_space *live = context;
	return fs_mapped_file_open(
		mapping, &(struct fs_file_source){ .fd = -1, .root = live->root, .pid = live->pid });
}

static int open_path(void *context, const char *path)
{
	const struct fs_live_space *live = context;
	return fs_process_file_open(live->proc, live->root, path);
}

static enum fs_own_file open_own(void *context, const char *pattern, int *ret_fd)
{
	const struct fs_live_space *live = context;
	return fs_own_file_open(live->proc, live->root, pattern, ret_fd);
}

static void claim(void *context)
{
	struct fs_live_space *live = context;
	char path[FS_PROC_PATH_MAX];
	if (live->is_claimed)
		return;
	live->is_claimed = true;
	live->pid = live->pid ? fs_proc_live_thread(live->pid) : 0;
	live->proc = open(fs_proc_path(path, live->pid, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	live->root = openat(live->proc, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	live->memory = openat(live->proc, "mem", O_RDONLY | O_CLOEXEC);
	FS_AUTO(fd) int words = openat(live->proc, "cmdline", O_RDONLY | O_CLOEXEC);
	uint8_t text[COMMAND_LINE_MAX];
	ssize_t size = read(words, text, sizeof text);
	fs_buffer_append(&live->command_line, text, (size_t)FS_MAX(size, 0));
	live->space.command_line = (struct fs_region){ 0, live->command_line.data, live->command_line.size };
}

void fs_live_space_open(struct fs_live_space *live, pid_t pid)
{
	if (live->space.context)
		return;
	*live = (struct fs_live_space){ .pid = pid, .proc = -1, .root = -1, .memory = -1, .shared = -1 };
	live->space = (struct fs_space){ .memory = { .read = read_memory, .context = live },
					 .runs = true,
					 .list = list,
					 .open_mapped = open_mapped,
					 .open_path = open_path,
					 .open_own = open_own,
					 .claim = claim,
					 .context = live };
}

void fs_live_space_tend(struct fs_live_space *live)
{
	struct stat status;
	if (!live->is_claimed || fstat(live->shared, &status) < 0 || status.st_blocks == live->shared_blocks)
		return;
	live->shared_blocks = status.st_blocks;
	list(live, FS_NEVER);
}

void fs_live_space_close(struct fs_live_space *live)
{
	if (!live->space.context)
		return;
	fs_cleanup_fd(&live->proc);
	fs_cleanup_fd(&live->root);
	fs_cleanup_fd(&live->memory);
	fs_cleanup_fd(&live->shared);
	fs_buffer_fini(&live->maps);
	fs_buffer_fini(&live->command_line);
	fs_array_fini(&live->mappings);
	*live = (struct fs_live_space){ 0 };
}
