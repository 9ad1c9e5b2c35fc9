#include "common/base/file.h"

#include <errno.h>
#include <iconv.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/base/text.h"

static struct fs_error *read_to_end(int fd, const char *path, size_t max, struct fs_buffer *out)
{
	fs_buffer_truncate(out, 0);
	for (;;) {
		size_t size = out->size, step = FS_MAX(size, 4000);
		uint8_t *room = fs_buffer_extend(out, step);
		FS_NEED(room);
		ssize_t count = TEMP_FAILURE_RETRY(read(fd, room, step));
		fs_buffer_truncate(out, size + (count > 0 ? (size_t)count : 0));
		if (count < 0)
			return fs_error_os(errno, "read %s", path);
		if (out->size > max)
			return fs_error_new(FS_LIMIT, "%s is longer than %zu bytes", path, max);
		if (count == 0)
			return NULL;
	}
}

struct fs_error *fs_file_read(int dir, const char *path, size_t max, struct fs_buffer *out)
{
	FS_AUTO(fd) int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	return fd < 0 ? fs_error_os(errno, "open %s", path) : read_to_end(fd, path, max, out);
}

struct fs_error *fs_file_read_all(int fd, size_t max, struct fs_buffer *out)
{
	return read_to_end(fd, "a file", max, out);
}

/* Windows PowerShell and Notepad's "Unicode" write this. Text that does not convert is left as it is. */
static void convert_utf16(struct fs_buffer *text)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return;
	struct fs_buffer converted = { 0 };
	size_t in_left = text->size, out_left = 2 * text->size;
	char *in = (char *)text->data, *out = (char *)fs_buffer_extend(&converted, out_left);
	if (out && iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1) {
		fs_buffer_truncate(text, 0);
		fs_buffer_append(text, converted.data, converted.size - out_left);
	}
	fs_buffer_fini(&converted);
	iconv_close(converter);
}

struct fs_error *fs_file_read_text(const char *path, size_t max, struct fs_buffer *out)
{
	FS_TRY(fs_file_read(AT_FDCWD, path, max, out));
	if (fs_starts_with(fs_buffer_text(out), "\xff\xfe") ||
	    fs_starts_with(fs_buffer_text(out), "\xfe\xff"))
		convert_utf16(out);
	FS_TRY(fs_buffer_check(out));
	if (strlen(fs_buffer_text(out)) != out->size)
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "%s is not text", path),
				       "save it as UTF-8");
	size_t size = 0;
	for (size_t i = fs_starts_with(fs_buffer_text(out), "\xef\xbb\xbf") ? 3 : 0; i < out->size; i++) {
		if (out->data[i] != '\r')
			out->data[size++] = out->data[i];
		else if (out->data[i + 1] != '\n')
			out->data[size++] = '\n';
	}
	fs_buffer_truncate(out, size);
	return NULL;
}

bool fs_read_at(int fd, void *out, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = TEMP_FAILURE_RETRY(
			pread(fd, (char *)out + done, size - done, (off_t)(offset + done)));
		if (count <= 0)
			return false;
		done += (size_t)count;
	}
	return true;
}

/* Returns 0, or an errno value. */
static int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
		if (count < 0)
			return errno;
		done += (size_t)count;
	}
	return 0;
}

struct fs_error *fs_write_all(int fd, const void *data, size_t size)
{
	int failure = write_all(fd, data, size);
	return failure ? fs_error_os(failure, "write") : NULL;
}

struct fs_error *fs_write_output(const void *data, size_t size)
{
	int failure = write_all(STDOUT_FILENO, data, size);
	if (failure == EPIPE) {
		signal(SIGPIPE, SIG_DFL);
		raise(SIGPIPE);
		_exit(128 + SIGPIPE); /* it is blocked */
	}
	return failure ? fs_error_os(failure, "write to standard output") : NULL;
}

struct fs_error *fs_file_in_memory(const void *data, size_t size, int *ret_fd)
{
	FS_AUTO(fd) int fd = memfd_create("fleetstack", MFD_CLOEXEC);
	if (fd < 0)
		return fs_error_os(errno, "create a file in memory");
	FS_TRY(fs_write_all(fd, data, size));
	lseek(fd, 0, SEEK_SET);
	*ret_fd = fs_take_fd(&fd);
	return NULL;
}

static struct fs_error *write_new(int dir, const char *name, const void *data, size_t size, bool durable)
{
	/* Never into a file that is there: it may be another user's, or a link to one of root's. */
	const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
	FS_AUTO(fd) int fd = openat(dir, name, flags, 0600);
	if (fd < 0 && errno == EEXIST && unlinkat(dir, name, 0) == 0)
		fd = openat(dir, name, flags, 0600);
	if (fd < 0)
		return fs_error_os(errno, "create");
	FS_TRY(fs_write_all(fd, data, size));
	return durable && fdatasync(fd) < 0 ? fs_error_os(errno, "sync") : NULL;
}

struct fs_error *fs_file_replace(int dir, const char *name, const void *data, size_t size, bool durable)
{
	char temporary[NAME_MAX + 1];
	snprintf(temporary, sizeof temporary, "%s" FS_FILE_TEMPORARY_SUFFIX, name);
	struct fs_error *error = write_new(dir, temporary, data, size, durable);
	if (!error && renameat(dir, temporary, dir, name) < 0)
		error = fs_error_os(errno, "rename");
	if (!error && durable && fsync(dir) < 0)
		error = fs_error_os(errno, "sync its directory");
	if (!error)
		return NULL;
	unlinkat(dir, temporary, 0);
	return fs_error_wrap(error, "save %s", name);
}

/* Where anyone may create a name, as in /tmp, root must not use what a stranger put there first. */
static struct fs_error *refuse_planted(const char *path)
{
	struct stat entry, parent;
	const char *sudoer = getenv("SUDO_UID");
	if (geteuid() != 0 || lstat(path, &entry) < 0 || entry.st_uid == 0 ||
	    (sudoer && entry.st_uid == strtoul(sudoer, NULL, 10)))
		return NULL;
	FS_AUTO(free) char *copy = strdup(path);
	FS_NEED(copy);
	if (stat(dirname(copy), &parent) < 0 || !(parent.st_mode & S_IWOTH) || parent.st_uid == entry.st_uid)
		return NULL;
	return fs_error_new(FS_DENIED,
			    "%s belongs to user %u, and anyone could have put it there (if it is yours, "
			    "chown it to root)",
			    path, entry.st_uid);
}

struct fs_error *fs_dir_open(const char *path, int *ret_fd)
{
	FS_AUTO(free) char *part = strdup(path);
	FS_NEED(part);
	for (size_t length = strlen(part); length > 1 && part[length - 1] == '/';)
		part[--length] = '\0';
	for (char *slash = strchr(part + !!*part, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(part, 0755); /* a failure here shows in the last step */
		FS_TRY(refuse_planted(part));
		*slash = '/';
	}
	if (mkdir(part, 0700) < 0 && errno != EEXIST)
		return fs_error_os(errno, "create directory %s", path);
	FS_TRY(refuse_planted(part));
	*ret_fd = open(part, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return *ret_fd < 0 ? fs_error_os(errno, "open directory %s", path) : NULL;
}

struct fs_error *fs_dir_claim(const char *path, int *ret_fd)
{
	FS_AUTO(fd) int fd = -1;
	FS_TRY(fs_dir_open(path, &fd));
	/* A predecessor that was just killed keeps its lock until the kernel has torn it down. */
	for (int tries = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
		if (errno != EWOULDBLOCK)
			return fs_error_os(errno, "lock %s", path);
		if (tries == 50)
			return fs_error_new(FS_UNAVAILABLE, "%s is in use by another process", path);
		usleep(20000);
	}
	*ret_fd = fs_take_fd(&fd);
	return NULL;
}

DIR *fs_dir_list(int dir, const char *path)
{
	int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	if (!listing)
		fs_cleanup_fd(&fd);
	return listing;
}

const char *fs_default_state_dir(struct fs_arena *arena, const char *name)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	if (geteuid() != 0 && state && *state == '/')
		return fs_arena_printf(arena, "%s/fleetstack/%s", state, name);
	if (geteuid() != 0 && home && *home == '/')
		return fs_arena_printf(arena, "%s/.local/state/fleetstack/%s", home, name);
	return fs_arena_printf(arena, "/var/lib/fleetstack/%s", name);
}

void fs_raise_file_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
