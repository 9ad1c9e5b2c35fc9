#include "agent/inspect/catch_cores.h"

#include <errno.h>

#include "common/base/file.h"
#include "common/base/text.h"

enum {
	NAMES_CHECKED_MAX = 1000
};

static const char *path_of(const struct fs_catch_cores *cores, uint32_t hit, struct fs_arena *arena)
{
	return cores->numbered ? fs_arena_printf(arena, "%s.%u", cores->path, hit) : cores->path;
}

static struct fs_error *cannot_create(int number, const char *path)
{
	return fs_error_remedy(fs_error_os(number, "create the core %s", path),
			       number == EEXIST
				       ? "remove it, or give --save-core another name; nothing is overwritten"
				       : "give --save-core a file in a directory that can be written to");
}

/* O_EXCL follows no symbolic link either. */
static struct fs_error *create(const struct fs_catch_cores *cores, const char *path, int *ret_fd)
{
	FS_NEED(path);
	*ret_fd = openat(cores->dir, fs_path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return *ret_fd < 0 ? cannot_create(errno, path) : NULL;
}

void fs_catch_cores_remove(const struct fs_catch_cores *cores, const char *path)
{
	unlinkat(cores->dir, fs_path_name(path), 0);
}

struct fs_error *fs_catch_cores_open(struct fs_catch_cores *cores, const char *path, uint32_t count)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *name = fs_path_name(path);
	const char *directory = name == path ? "." : fs_arena_copy(&arena, path, (size_t)(name - path));
	FS_NEED(directory);
	*cores =
		(struct fs_catch_cores){ open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC), path, count > 1 };
	if (cores->dir < 0 || !*name)
		return cannot_create(cores->dir < 0 ? errno : EISDIR, path);
	for (uint32_t hit = 1; hit <= FS_MIN(count, NAMES_CHECKED_MAX); hit++) {
		const char *numbered = path_of(cores, hit, &arena);
		FS_AUTO(fd) int fd = -1;
		FS_TRY(create(cores, numbered, &fd));
		fs_catch_cores_remove(cores, numbered);
	}
	return NULL;
}

void fs_catch_cores_close(struct fs_catch_cores *cores)
{
	fs_cleanup_fd(&cores->dir);
}

struct fs_error *fs_catch_cores_save(const struct fs_catch_cores *cores, uint32_t hit,
				     const struct fs_dump_source *source, struct fs_arena *arena,
				     const char **ret_path)
{
	const char *path = path_of(cores, hit, arena);
	FS_AUTO(fd) int fd = -1;
	FS_TRY(create(cores, path, &fd));
	struct fs_error *error = fs_dump_write(source, fd);
	if (error) {
		fs_catch_cores_remove(cores, path);
		if (error->code == FS_LIMIT)
			error = fs_error_remedy(error, "free space there, and catch it again");
		return fs_error_wrap(error, "save the core %s", path);
	}
	*ret_path = path;
	return NULL;
}
