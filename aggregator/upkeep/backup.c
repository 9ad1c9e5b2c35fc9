#include "aggregator/upkeep/backup.h"

#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sendfile.h>

#include "aggregator/symbols/library.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define DIRECTORY (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static struct fs_error *copy_content(int from, const struct stat *status, int dir, const char *name)
{
	FS_AUTO(fd) int to = openat(dir, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	ssize_t copied = to < 0 ? -1 : 1;
	while (copied > 0)
		copied = sendfile(to, from, NULL, 64 * FS_MIB);
	/* The audit log's retention goes by the time of the last write. */
	if (copied < 0 || futimens(to, (struct timespec[]){ status->st_atim, status->st_mtim }) < 0 ||
	    fsync(to) < 0)
		return fs_error_os(errno, "copy %s", name);
	return NULL;
}

/*
 * Passes over what has gone meanwhile, or is no regular file. One that has changed since the time
 * `changed_since` gets `later_name`.
 */
static struct fs_error *copy_file(int from_dir, int to_dir, const char *name, time_t changed_since,
				  const char *later_name)
{
	struct stat status;
	if (fstatat(from_dir, name, &status, 0) == 0 && !S_ISREG(status.st_mode))
		return NULL;
	FS_AUTO(fd) int from = openat(from_dir, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (from < 0 || fstat(from, &status) < 0)
		return errno == ENOENT ? NULL : fs_error_os(errno, "read %s", name);
	return copy_content(from, &status, to_dir, status.st_ctime >= changed_since ? later_name : name);
}

/* The authority, the tokens, the audit log, and whatever else lies beside them. */
static struct fs_error *copy_files(const struct fs_store_ops *ops, int from, int to)
{
	FS_AUTO(dir) DIR *listing = fs_dir_list(from, ".");
	if (!listing)
		return fs_error_os(errno, "list the data directory");
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (!ops->owns_file(entry->d_name) && !fs_ends_with(entry->d_name, FS_FILE_TEMPORARY_SUFFIX))
			FS_TRY(copy_file(from, to, entry->d_name, 0, entry->d_name));
	return NULL;
}

/*
 * The copy of the store may not be grouped by symbols that came into use after `started`. So these are
 * staged, and a start regroups by them. Staged files come first, lest one that is being renamed be missed
 * twice.
 */
static struct fs_error *copy_symbols(int data, int backup, time_t started)
{
	FS_AUTO(fd) int from = openat(data, FS_LIBRARY_FOLDER, DIRECTORY);
	if (from < 0)
		return errno == ENOENT ? NULL : fs_error_os(errno, "open " FS_LIBRARY_FOLDER);
	FS_AUTO(fd)
	int to = mkdirat(backup, FS_LIBRARY_FOLDER, 0700) < 0 ? -1
							      : openat(backup, FS_LIBRARY_FOLDER, DIRECTORY);
	if (to < 0)
		return fs_error_os(errno, "create " FS_LIBRARY_FOLDER);
	static const enum fs_library_file kinds[] = { FS_STAGED, FS_IN_USE, FS_SHARED };
	for (size_t i = 0; i < FS_COUNT(kinds); i++) {
		FS_AUTO(array) fs_builds builds = { 0 };
		FS_TRY(fs_library_list(&(struct fs_library){ .dir = from }, kinds[i], &builds));
		FS_ARRAY_EACH(build, &builds) {
			struct fs_file_name name = fs_library_name(build, kinds[i]),
					    later = fs_library_name(build, kinds[i] == FS_SHARED ? FS_SHARED
												 : FS_STAGED);
			FS_TRY(copy_file(from, to, name.text, started, later.text));
		}
	}
	return fsync(to) < 0 ? fs_error_os(errno, "sync " FS_LIBRARY_FOLDER) : NULL;
}

static struct fs_error *fill(const struct fs_store_ops *ops, const char *data_dir, const char *draft)
{
	time_t started = time(NULL);
	FS_TRY(ops->backup(data_dir, draft));
	FS_AUTO(fd) int from = open(data_dir, DIRECTORY);
	FS_AUTO(fd) int to = from < 0 ? -1 : open(draft, DIRECTORY);
	if (to < 0)
		return fs_error_os(errno, "open %s", from < 0 ? data_dir : draft);
	FS_TRY(copy_files(ops, from, to));
	FS_TRY(copy_symbols(from, to, started));
	return fsync(to) < 0 ? fs_error_os(errno, "sync %s", draft) : NULL;
}

/* A rename replaces no directory that has anything in it. */
static struct fs_error *publish(char *draft, const char *destination)
{
	FS_AUTO(fd) int parent = -1;
	FS_AUTO(free) char *path = strdup(draft);
	FS_NEED(path);
	if ((parent = open(dirname(path), DIRECTORY)) < 0 || rename(draft, destination) < 0 ||
	    fsync(parent) < 0)
		return fs_error_os(errno, "rename %s", draft);
	return NULL;
}

static int remove_entry(const char *path, const struct stat *status FS_UNUSED, int type FS_UNUSED,
			struct FTW *place FS_UNUSED)
{
	return remove(path);
}

struct fs_error *fs_backup(const struct fs_store_ops *ops, const char *data_dir, const char *destination)
{
	struct stat status;
	if (lstat(destination, &status) == 0)
		return fs_error_remedy(fs_error_new(FS_USAGE, "%s exists already", destination),
				       "name a new directory, which the backup becomes");
	size_t length = strlen(destination);
	while (length && destination[length - 1] == '/')
		length--;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	char *draft = fs_arena_printf(&arena, "%.*s.partial-XXXXXX", (int)length, destination);
	FS_NEED(draft);
	umask(077);
	signal(SIGXFSZ, SIG_IGN); /* a failed write, which we report, and not our death */
	if (!mkdtemp(draft))
		return fs_error_remedy(fs_error_os(errno, "create %s", destination),
				       "name a new directory inside one that you can write to");
	struct fs_error *error = fill(ops, data_dir, draft) ?: publish(draft, destination);
	if (!error)
		return NULL;
	nftw(draft, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	return fs_error_wrap(error, "no backup was made in %s", destination);
}
