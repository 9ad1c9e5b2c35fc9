#include "agent/heap/window.h"

#define PAGE (4 * FS_KIB)

size_t fs_window_move(struct fs_window *window, uint64_t address, size_t wanted, uint64_t end)
{
	/* After a large object comes, most often, another. */
	bool goes_on = address - window->start < window->size + 2 * PAGE;
	size_t size = goes_on ? FS_MIN(FS_MAX(4 * window->size, PAGE), FS_WINDOW_MAX) : PAGE;
	size = FS_MIN(size, end - FS_MIN(address, end));
	window->start = address;
	window->size = 0;
	if (size < wanted)
		return 0;
	size_t rest_of_page = FS_MIN(size, FS_MAX(PAGE - address % PAGE, wanted));
	if (fs_memory_read(window->memory, address, window->words, size))
		window->size = size;
	else if (fs_memory_read(window->memory, address, window->words, rest_of_page))
		window->size = rest_of_page;
	return window->size;
}
