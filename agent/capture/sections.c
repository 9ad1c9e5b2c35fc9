#include "agent/capture/sections.h"

#include "common/base/file.h"
#include "common/base/watchdog.h"

struct fs_error *fs_sections_put(struct fs_sections *sections, enum fs_capture_kind kind, uint64_t address,
				 const void *data, size_t size)
{
	fs_watchdog_feed();
	struct fs_capture_section section = { kind, address, size };
	FS_TRY(fs_write_all(sections->files->fds[0], &section, sizeof section));
	return fs_write_all(sections->files->fds[0], data, size);
}

/* Takes `fd`, which may be -1. */
static struct fs_error *put_file(struct fs_sections *sections, enum fs_capture_kind kind, uint64_t key,
				 int fd)
{
	if (fd < 0)
		return NULL;
	sections->files->fds[sections->files->count++] = fd;
	return fs_sections_put(sections, kind, key, NULL, 0);
}

static bool wants(struct fs_sections *sections, uint64_t key)
{
	bool added = false;
	return !sections->held->for_stranger && sections->files->count + 1 < FS_DESCRIPTORS_MAX &&
	       fs_map_put(&sections->keys, &key, sizeof key, 0, &added) && added;
}

struct fs_error *fs_sections_put_root(struct fs_sections *sections)
{
	sections->root = openat(sections->held->proc, "root", O_PATH | O_CLOEXEC);
	return put_file(sections, FS_CAPTURE_ROOT, 0, sections->root);
}

/* O_PATH: whatever the file is, this neither blocks nor reaches a driver. */
struct fs_error *fs_sections_put_mapped(struct fs_sections *sections, const struct fs_proc_mapping *mapping)
{
	char name[FS_PROC_PATH_MAX];
	uint64_t key = fs_capture_file_key(mapping);
	return mapping->inode && wants(sections, key)
		       ? put_file(sections, FS_CAPTURE_FILE, key,
				  openat(sections->held->proc, fs_proc_mapped_name(name, mapping),
					 O_PATH | O_CLOEXEC))
		       : NULL;
}

struct fs_error *fs_sections_put_path(struct fs_sections *sections, const char *path)
{
	uint64_t key = fs_capture_path_key(path);
	return sections->root >= 0 && wants(sections, key)
		       ? put_file(sections, FS_CAPTURE_FILE, key,
				  fs_process_file_open(sections->held->proc, sections->root, path))
		       : NULL;
}

struct fs_error *fs_sections_put_open(struct fs_sections *sections, const char *name, int fd)
{
	uint64_t key = fs_capture_path_key(name);
	if (fd >= 0 && wants(sections, key))
		return put_file(sections, FS_CAPTURE_FILE, key, fd);
	fs_cleanup_fd(&fd);
	return NULL;
}
