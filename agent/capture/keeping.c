#include "agent/capture/keeping.h"

#include "agent/capture/registers_x86_64.h"
#include "agent/runtime/runtimes.h"
#include "common/base/file.h"
#include "common/base/map.h"

#define PAGE (4 * FS_KIB)
#define KEPT_BYTES_MAX (64 * FS_MIB)
#define COMMAND_LINE_MAX (4 * FS_KIB)

struct page {
	bool is_readable;
	uint8_t bytes[PAGE];
};

struct keeper {
	struct fs_sections *sections;
	const struct fs_memory *memory;
	struct fs_space space;
	struct fs_map pages; /* by address */
	struct fs_error *error;
	uint8_t command_line[COMMAND_LINE_MAX];
};

static void fs_cleanup_keeper(struct keeper *keeper)
{
	fs_map_fini(&keeper->pages);
}

static const struct page *keep_page(struct keeper *keeper, uint64_t address)
{
	struct page *page = fs_map_get(&keeper->pages, &address, sizeof address);
	const fs_proc_mappings *all = &keeper->sections->mappings;
	size_t count = page ? 0 : fs_array_count_up_to(all, address);
	if (!count || address >= all->items[count - 1].end || !all->items[count - 1].readable ||
	    keeper->error || fs_map_count(&keeper->pages) >= KEPT_BYTES_MAX / PAGE)
		return page;
	page = fs_map_put(&keeper->pages, &address, sizeof address, sizeof *page, NULL);
	if (page && (page->is_readable = fs_memory_read(keeper->memory, address, page->bytes, PAGE)))
		keeper->error =
			fs_sections_put(keeper->sections, FS_CAPTURE_MEMORY, address, page->bytes, PAGE);
	return page;
}

static bool read_and_keep(const void *context, uint64_t address, void *out, size_t size)
{
	for (size_t done = 0, part = 0; done < size; done += part) {
		size_t offset = (address + done) % PAGE;
		const struct page *page = keep_page((struct keeper *)context, address + done - offset);
		if (!page || !page->is_readable)
			return false;
		part = FS_MIN(size - done, PAGE - offset);
		memcpy((uint8_t *)out + done, page->bytes + offset, part);
	}
	return true;
}

static const fs_proc_mappings *list(void *context, int64_t since FS_UNUSED)
{
	return &((const struct keeper *)context)->sections->mappings;
}

/* The file is read only once the process has gone on. */
static int keep_file(void *context, const struct fs_proc_mapping *mapping)
{
	struct keeper *keeper = context;
	keeper->error = keeper->error ?: fs_sections_put_mapped(keeper->sections, mapping);
	return -1;
}

static int keep_path(void *context, const char *path)
{
	struct keeper *keeper = context;
	keeper->error = keeper->error ?: fs_sections_put_path(keeper->sections, path);
	return -1;
}

static enum fs_own_file keep_own(void *context, const char *pattern, int *ret_fd)
{
	struct keeper *keeper = context;
	struct fs_sections *sections = keeper->sections;
	int fd = *ret_fd = -1;
	enum fs_own_file found = fs_own_file_open(sections->held->proc, sections->root, pattern, &fd);
	struct fs_error *error = fs_sections_put_open(sections, pattern, fd);
	if (keeper->error)
		fs_error_free(error);
	else
		keeper->error = error;
	return found;
}

static void keep_command_line(void *context)
{
	struct keeper *keeper = context;
	FS_AUTO(fd) int fd = openat(keeper->sections->held->proc, "cmdline", O_RDONLY | O_CLOEXEC);
	ssize_t size = read(fd, keeper->command_line, sizeof keeper->command_line);
	keeper->space.command_line = (struct fs_region){ 0, keeper->command_line, (size_t)FS_MAX(size, 0) };
	keeper->error = keeper->error
				?: fs_sections_put(keeper->sections, FS_CAPTURE_COMMAND_LINE, 0,
						   keeper->command_line, keeper->space.command_line.size);
}

struct fs_error *fs_keeping_add(struct fs_sections *sections, const struct fs_dying *dying,
				const struct fs_span *stacks, size_t stack_count)
{
	const struct fs_held_process *held = sections->held;
	FS_AUTO(array) FS_ARRAY(uint64_t) addresses = { 0 };
	FS_AUTO(array) FS_ARRAY(uint64_t) pointers = { 0 };
	FS_ARRAY_EACH(thread, &held->threads)
		FS_NEED(fs_array_push(&addresses, fs_capture_registers(thread).value[FS_REGISTER_IP]) &&
			fs_array_push(&pointers, fs_held_thread_pointer(&thread->registers)));
	FS_AUTO(keeper) struct keeper keeper = { .sections = sections, .memory = &dying->memory };
	keeper.space = (struct fs_space){ .memory = { .read = read_and_keep, .context = &keeper },
					  .list = list,
					  .open_mapped = keep_file,
					  .open_path = keep_path,
					  .open_own = keep_own,
					  .claim = keep_command_line,
					  .context = &keeper };
	struct fs_keeping keeping = { &keeper.space,   stacks,	       addresses.items,	       stack_count,
				      addresses.count, pointers.items, held->process.inner_tid };
	for (const struct fs_runtime_ops *const *runtime = fs_runtime_table; *runtime; runtime++)
		if ((*runtime)->preserve)
			(*runtime)->preserve(dying, &keeping);
	return keeper.error;
}
