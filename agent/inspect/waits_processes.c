/* Waits on other processes: children, and whoever has the other end of a pipe or a socket. */
#include <stdio.h>
#include <sys/wait.h>

#include "agent/inspect/waits_parts.h"
#include "common/base/file.h"
#include "common/base/text.h"

enum {
	LOOKS_MAX = 20000, /* descriptors in all: about a tenth of a second */
	LINK_MAX_BYTES = 32,
};

struct ends {
	pid_t reader, writer;
};

/* The search goes on from where the last one ended. */
struct fs_holders {
	fs_pids processes; /* likeliest first */
	size_t searched, looks;
	struct fs_map by_link;
	bool has_children;
	fs_pids children;
};

void fs_holders_free(struct fs_holders *holders)
{
	if (!holders)
		return;
	fs_array_fini(&holders->processes);
	fs_array_fini(&holders->children);
	fs_map_fini(&holders->by_link);
	free(holders);
}

void fs_put_process(struct fs_wait *wait, pid_t pid)
{
	struct fs_proc_stat stat;
	if (pid == wait->waits->remains->process.pid)
		fs_buffer_puts(&wait->text, "this process");
	else if (fs_failed(fs_proc_stat(pid, &stat)))
		fs_buffer_printf(&wait->text, "process %d", pid);
	else
		fs_buffer_printf(&wait->text, "process %d (%s)", pid, stat.name);
}

/* The process itself, its parent, and then those that started at about its time. NULL when memory runs out.
 */
static struct fs_holders *get_holders(struct fs_waits *waits)
{
	if (waits->holders || !(waits->holders = calloc(1, sizeof *waits->holders)))
		return waits->holders;
	pid_t own = waits->remains->process.pid;
	struct fs_proc_stat stat = { 0 };
	FS_AUTO(array) fs_pids all = { 0 };
	fs_pids *order = &waits->holders->processes;
	if (fs_failed(fs_proc_list(0, &all)) || fs_failed(fs_proc_stat(own, &stat)) ||
	    !fs_array_push(order, own) || !fs_array_push(order, stat.parent))
		return waits->holders;
	size_t middle = 0;
	while (middle < all.count && all.items[middle] < own)
		middle++;

	for (size_t i = 0; i < 2 * all.count; i++) {
		size_t at = i % 2 ? middle - 1 - i / 2 : middle + i / 2;
		if (at < all.count && all.items[at] != own && all.items[at] != stat.parent &&
		    !fs_array_push(order, all.items[at]))
			break;
	}
	return waits->holders;
}

static void search_process(struct fs_holders *holders, pid_t pid)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(dir)
	DIR *descriptors = pid == getpid() ? NULL : fs_dir_list(AT_FDCWD, fs_proc_path(path, pid, "fd"));
	holders->looks++;
	for (struct dirent *entry;
	     descriptors && holders->looks++ < LOOKS_MAX && (entry = readdir(descriptors));) {
		char link[LINK_MAX_BYTES] = "";
		struct stat status = { .st_mode = S_IWUSR };
		if (readlinkat(dirfd(descriptors), entry->d_name, link, sizeof link - 1) < 0 ||
		    !(fs_starts_with(link, "socket:[") ||
		      (fs_starts_with(link, "pipe:[") &&
		       fstatat(dirfd(descriptors), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)))
			continue;
		struct ends *ends = fs_map_put(&holders->by_link, link, strlen(link), sizeof *ends, NULL);
		if (ends && (status.st_mode & S_IRUSR))
			ends->reader = ends->reader ?: pid;
		if (ends && (status.st_mode & S_IWUSR))
			ends->writer = ends->writer ?: pid;
	}
}

pid_t fs_find_holder(struct fs_waits *waits, const char *link_text, bool for_writing)
{
	for (struct fs_holders *holders = get_holders(waits); holders;) {
		const struct ends *ends = fs_map_get(&holders->by_link, link_text, strlen(link_text));
		pid_t found = !ends ? 0 : for_writing ? ends->writer : ends->reader;
		if (found || holders->looks >= LOOKS_MAX || holders->searched == holders->processes.count)
			return found;
		search_process(holders, holders->processes.items[holders->searched++]);
	}
	return 0;
}

/* NULL if they cannot be listed. */
static const fs_pids *get_children(struct fs_waits *waits)
{
	struct fs_holders *holders = waits->proc < 0 ? NULL : get_holders(waits);
	if (!holders || holders->has_children)
		return holders ? &holders->children : NULL;
	FS_ARRAY_EACH(pid, &holders->processes) {
		struct fs_proc_stat stat;
		if (!fs_failed(fs_proc_stat(*pid, &stat)) && stat.parent == waits->remains->process.pid &&
		    !fs_array_push(&holders->children, *pid))
			return NULL;
	}
	holders->has_children = true;
	return &holders->children;
}

/* The IDs that a process has in each namespace, from ours inwards. Gives their number. */
static size_t read_ids(pid_t pid, size_t wanted, pid_t *ret)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	char *at = fs_failed(fs_proc_read(pid, "status", &status))
			   ? NULL
			   : strstr(fs_buffer_text(&status), "\nNSpid:");
	size_t count = 0;
	for (at = at ? strchr(at, ':') + 1 : NULL; at && *at == '\t'; count++) {
		pid_t id = (pid_t)strtol(at, &at, 10);
		*ret = count == wanted ? id : *ret;
	}
	return count;
}

static void put_one_child(struct fs_wait *wait, pid_t inner)
{
	pid_t id = 0;
	size_t levels = wait->waits->proc < 0 ? 0 : read_ids(wait->waits->remains->process.pid, 0, &id);
	const fs_pids *children = levels > 1 ? get_children(wait->waits) : NULL;
	pid_t outer = levels == 1 ? inner : 0;
	for (size_t i = 0; children && i < children->count && !outer; i++)
		if (read_ids(children->items[i], levels - 1, &id) >= levels && id == inner)
			outer = children->items[i];
	fs_buffer_puts(&wait->text, "its child, ");
	if (outer)
		fs_put_process(wait, outer);
	else
		fs_buffer_printf(&wait->text, "process %d%s", inner, levels ? " of its namespace" : "");
}

static void put_any_child(struct fs_wait *wait)
{
	const fs_pids *children = get_children(wait->waits);
	fs_buffer_puts(&wait->text, "any child");
	for (size_t i = 0; children && i < FS_MIN(children->count, FS_LISTED_MAX); i++) {
		fs_buffer_puts(&wait->text, i ? "; " : ": ");
		fs_put_process(wait, children->items[i]);
	}
	if (children && children->count > FS_LISTED_MAX)
		fs_buffer_printf(&wait->text, "; and %zu more", children->count - FS_LISTED_MAX);
}

void fs_wait_child(struct fs_wait *wait)
{
	pid_t pid = (pid_t)wait->arguments[0];
	if (pid > 0)
		put_one_child(wait, pid);
	else if (pid == -1)
		put_any_child(wait);
	else
		fs_buffer_puts(&wait->text, "any child in a process group");
}

void fs_wait_child_by_kind(struct fs_wait *wait)
{
	idtype_t kind = (idtype_t)wait->arguments[0];
	if (kind == P_PID)
		put_one_child(wait, (pid_t)wait->arguments[1]);
	else if (kind == P_ALL)
		put_any_child(wait);
	else
		fs_buffer_puts(&wait->text, kind == P_PGID ? "any child in a process group" : "a child");
}
