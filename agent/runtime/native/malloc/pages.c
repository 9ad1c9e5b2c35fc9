#include "agent/runtime/native/malloc/pages.h"

#include <limits.h>
#include <stdio.h>

#include "common/base/file.h"

/* Present, or swapped. */
#define PAGE_EXISTS (UINT64_C(3) << 62)

uint64_t fs_pages_run(struct fs_pages *pages, uint64_t address, uint64_t end, bool *ret_touched)
{
	uint64_t page = address / FS_PAGE, last = (end - 1) / FS_PAGE;
	*ret_touched = true;
	if (pages->map < 0)
		return end;
	if (page - pages->first >= pages->count) {
		pages->first = page;
		pages->count = FS_MIN(last - page + 1, FS_COUNT(pages->entries));
		if (!fs_read_at(pages->map, pages->entries, pages->count * sizeof page, page * sizeof page))
			memset(pages->entries, 0xff, pages->count * sizeof page);
	}
	bool is_touched = pages->entries[page - pages->first] & PAGE_EXISTS;
	last = FS_MIN(last, pages->first + pages->count - 1);
	while (page < last && (bool)(pages->entries[page + 1 - pages->first] & PAGE_EXISTS) == is_touched)
		page++;
	*ret_touched = is_touched;
	return FS_MIN((page + 1) * FS_PAGE - 1, end - 1) + 1;
}

static bool read_touched(const void *context, uint64_t address, void *out, size_t size)
{
	struct fs_pages *pages = (struct fs_pages *)context;
	if (address + size < address)
		return false;
	for (uint64_t at = address, end = 0; at < address + size; at = end) {
		bool is_touched = false;
		end = fs_pages_run(pages, at, address + size, &is_touched);
		if (!is_touched)
			memset((char *)out + (at - address), 0, end - at);
		else if (!fs_memory_read(pages->source, at, (char *)out + (at - address), end - at))
			return false;
	}
	return true;
}

/* That of a thread which has exited is empty, and the first may have. */
static int open_map(int proc)
{
	FS_AUTO(dir) DIR *threads = proc < 0 ? NULL : fs_dir_list(proc, "task");
	for (const struct dirent *thread; threads && (thread = readdir(threads));) {
		char path[NAME_MAX + sizeof "task//pagemap"];
		uint64_t entry = 0;
		snprintf(path, sizeof path, "task/%s/pagemap", thread->d_name);
		FS_AUTO(fd) int map = openat(proc, path, O_RDONLY | O_CLOEXEC);
		if (fs_read_at(map, &entry, sizeof entry, 0))
			return fs_take_fd(&map);
	}
	return -1;
}

void fs_pages_open(struct fs_pages *pages, const struct fs_memory *source, int proc)
{
	pages->memory = (struct fs_memory){ .read = read_touched, .context = pages };
	pages->source = source;
	pages->map = open_map(proc);
	fs_pages_forget(pages);
}

void fs_pages_close(struct fs_pages *pages)
{
	fs_cleanup_fd(&pages->map);
}

void fs_pages_forget(struct fs_pages *pages)
{
	pages->count = 0;
}
