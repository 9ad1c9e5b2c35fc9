/* Waits on open files. No file is opened or asked anything, as it may be the very one that hangs. */
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>

#include "agent/inspect/waits_parts.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define TABLE_BYTES_MAX (64 * FS_MIB)

enum {
	WATCHED_MAX = 1 << 16,
	LOCK_WORDS = 7,
	SET_LOCK_AND_WAIT_64 = 14, /* F_SETLKW64, as 32-bit code has it */
};

static const char *link_of(char path[static FS_PROC_PATH_MAX], const struct fs_wait *wait, const char *folder,
			   int fd)
{
	snprintf(path, FS_PROC_PATH_MAX, "task/%d/%s/%d", wait->waiter->thread->tid, folder, fd);
	return path;
}

static void put_other_end(struct fs_wait *wait, const char *link_text, bool for_writing)
{
	pid_t holder = fs_find_holder(wait->waits, link_text, for_writing);
	if (!holder)
		return;
	fs_buffer_puts(&wait->text, ", whose other end is open in ");
	fs_put_process(wait, holder);
}

static void put_descriptor(struct fs_wait *wait, int fd, bool with_other_end)
{
	char link[FS_PROC_PATH_MAX], text[PATH_MAX];
	int proc = wait->waits->proc;
	ssize_t size = proc < 0 ? -1 : readlinkat(proc, link_of(link, wait, "fd", fd), text, sizeof text - 1);
	if (size <= 0) {
		fs_buffer_printf(&wait->text, "fd %d", fd);
		return;
	}
	text[size] = '\0';
	uint64_t peer = 0;
	if (fs_starts_with(text, "socket:["))
		peer = fs_put_socket(wait, link, strtoull(strchr(text, '[') + 1, NULL, 10));
	else
		fs_buffer_puts(&wait->text,
			       text + (fs_starts_with(text, "anon_inode:") ? strlen("anon_inode:") : 0));
	fs_buffer_printf(&wait->text, " (fd %d)", fd);
	struct stat status; /* the link's own mode says how the file was opened */
	if (with_other_end && fs_starts_with(text, "pipe:[") &&
	    fstatat(proc, link, &status, AT_SYMLINK_NOFOLLOW) == 0)
		put_other_end(wait, text, !(status.st_mode & S_IWUSR));
	snprintf(text, sizeof text, "socket:[%" PRIu64 "]", peer);
	if (with_other_end && peer)
		put_other_end(wait, text, true);
}

void fs_wait_descriptor(struct fs_wait *wait)
{
	put_descriptor(wait, (int)wait->arguments[0], true);
}

void fs_wait_two_descriptors(struct fs_wait *wait)
{
	bool has_offsets = fs_equal(wait->call, "splice") || fs_equal(wait->call, "copy_file_range");
	put_descriptor(wait, (int)wait->arguments[0], false);
	fs_buffer_puts(&wait->text, " and ");
	put_descriptor(wait, (int)wait->arguments[1 + has_offsets], false);
}

struct watched {
	int first[FS_LISTED_MAX];
	size_t count;
};

static void watch(struct watched *watched, int fd)
{
	if (watched->count++ < FS_LISTED_MAX)
		watched->first[watched->count - 1] = fd;
}

static void put_watched(struct fs_wait *wait, const struct watched *watched)
{
	for (size_t i = 0; i < FS_MIN(watched->count, FS_LISTED_MAX); i++) {
		fs_buffer_puts(&wait->text, i ? "; " : "");
		put_descriptor(wait, watched->first[i], watched->count == 1);
	}
	if (watched->count > FS_LISTED_MAX)
		fs_buffer_printf(&wait->text, "; and %zu more", watched->count - FS_LISTED_MAX);
	fs_buffer_puts(&wait->text, watched->count ? "" : "no descriptor");
}

void fs_wait_poll(struct fs_wait *wait)
{
	size_t count = (uint32_t)wait->arguments[1];
	FS_AUTO(free)
	struct pollfd *entries = count <= WATCHED_MAX ? calloc(count + 1, sizeof *entries) : NULL;
	if (!entries || (count && !fs_memory_read(&wait->waits->memory, wait->arguments[0], entries,
						  count * sizeof *entries)))
		return;
	struct watched watched = { 0 };
	for (size_t i = 0; i < count; i++)
		if (entries[i].fd >= 0)
			watch(&watched, entries[i].fd);
	put_watched(wait, &watched);
}

void fs_wait_select(struct fs_wait *wait)
{
	uint8_t any[WATCHED_MAX / CHAR_BIT] = { 0 }, set[sizeof any];
	size_t count = (uint32_t)wait->arguments[0], size = (count + CHAR_BIT - 1) / CHAR_BIT;
	if (count > WATCHED_MAX)
		return;
	for (const uint64_t *address = wait->arguments + 1; address <= wait->arguments + 3; address++) {
		if (*address && size && !fs_memory_read(&wait->waits->memory, *address, set, size))
			return;
		for (size_t i = 0; *address && i < size; i++)
			any[i] |= set[i];
	}
	struct watched watched = { 0 };
	for (size_t fd = 0; fd < count; fd++)
		if (any[fd / CHAR_BIT] >> fd % CHAR_BIT & 1)
			watch(&watched, (int)fd);
	put_watched(wait, &watched);
}

static void put_epoll(struct fs_wait *wait, int fd)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_buffer_printf(&wait->text, "epoll (fd %d)", fd);
	if (wait->waits->proc < 0 ||
	    fs_failed(fs_file_read(wait->waits->proc, link_of(path, wait, "fdinfo", fd), TABLE_BYTES_MAX,
				   &text)))
		return;
	struct watched watched = { 0 };
	for (char *rest = (char *)text.data, *line; (line = fs_text_next_line(&rest));)
		if (fs_starts_with(line, "tfd:"))
			watch(&watched, (int)strtol(line + strlen("tfd:"), NULL, 10));
	fs_buffer_puts(&wait->text, ", which watches ");
	put_watched(wait, &watched);
}

/* A pool of threads shares one, and the kernel locks it while it is listed. */
void fs_wait_epoll(struct fs_wait *wait)
{
	int fd = (int)wait->arguments[0];
	const char **known = fs_map_put(&wait->waits->polled, &fd, sizeof fd, sizeof *known, NULL);
	if (known && *known) {
		fs_buffer_puts(&wait->text, *known);
		return;
	}
	put_epoll(wait, fd);
	if (known)
		*known = fs_arena_strdup(wait->waits->arena, fs_buffer_text(&wait->text));
}

/* "1: POSIX ADVISORY WRITE 40 08:01:77 0 EOF". Those who wait for a lock follow it, with "->" behind the
 * number. */
struct file_lock {
	bool is_waiting;
	pid_t pid; /* -1 for a lock of an open file, and not of a process */
	uint64_t inode;
};

static struct file_lock parse_lock(char *line)
{
	char *words[LOCK_WORDS] = { 0 }, *rest = NULL;
	for (size_t i = 0; i < LOCK_WORDS; i++)
		words[i] = strtok_r(i ? NULL : line, " ", &rest);
	bool is_waiting = words[1] && fs_equal(words[1], "->");
	const char *file = words[5 + is_waiting] ? strrchr(words[5 + is_waiting], ':') : NULL;
	return file ? (struct file_lock){ is_waiting, (pid_t)strtol(words[4 + is_waiting], NULL, 10),
					  strtoull(file + 1, NULL, 10) }
		    : (struct file_lock){ 0 };
}

/* 0 if there is none, or if threads of this process wait for different holders on that file. */
static pid_t find_lock_holder(uint64_t inode, pid_t waiter)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (fs_failed(fs_file_read(AT_FDCWD, "/proc/locks", TABLE_BYTES_MAX, &text)))
		return 0;
	struct file_lock held = { 0 };
	pid_t found = 0;
	for (char *rest = (char *)text.data, *line; (line = fs_text_next_line(&rest));) {
		struct file_lock lock = parse_lock(line);
		held = lock.is_waiting ? held : lock;
		if (!lock.is_waiting || lock.inode != inode || lock.pid != waiter)
			continue;
		if (found && found != held.pid)
			return 0;
		found = held.pid;
	}
	return FS_MAX(found, 0);
}

void fs_wait_file_lock(struct fs_wait *wait)
{
	int fd = (int)wait->arguments[0], command = (int)wait->arguments[1];
	bool is_flock = fs_equal(wait->call, "flock"), is_of_open_file = !is_flock && command == F_OFD_SETLKW;
	bool is_lock = is_flock || is_of_open_file || command == F_SETLKW || command == SET_LOCK_AND_WAIT_64;
	fs_buffer_puts(&wait->text, is_lock ? "a lock of " : "");
	put_descriptor(wait, fd, false);
	char link[FS_PROC_PATH_MAX];
	struct statx status;
	if (!is_lock || wait->waits->proc < 0 ||
	    statx(wait->waits->proc, link_of(link, wait, "fd", fd), AT_STATX_DONT_SYNC, STATX_INO, &status) <
		    0)
		return;
	pid_t holder =
		find_lock_holder(status.stx_ino, is_of_open_file ? -1 : wait->waits->remains->process.pid);
	if (!holder)
		return;
	fs_buffer_puts(&wait->text, ", taken by ");
	fs_put_process(wait, holder);
}
