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

/* O_PATH: whatever the file is, this neither blocks nor reaches a driver. */
static struct fs_error *put_file(struct fs_sections *sections, enum fs_capture_kind kind, uint64_t address,
				 const char *name)
{
	struct fs_descriptors *files = sections->files;
	int fd = files->count + 1 < FS_DESCRIPTORS_MAX ? openat(sections->held->proc, name, O_PATH | O_CLOEXEC) : -1;
	if (fd < 0)
		return NULL;
	files->fds[files->count++] = fd;
	return fs_sections_put(sections, kind, address, NULL, 0);
}

struct fs_error *fs_sections_put_root(struct fs_sections *sections)
{
	return put_file(sections, FS_CAPTURE_ROOT, 0, "root");
}

struct fs_error *fs_sections_put_mapped(struct fs_sections *sections, const struct fs_proc_mapping *mapping)
{
	char name[FS_PROC_PATH_MAX];
	uint64_t key = fs_capture_file_key(mapping);
	bool added = false;
	if (!mapping->inode || sections->held->for_stranger)
		return NULL;
	FS_NEED(fs_map_put(&sections->inodes, &key, sizeof key, 0, &added));
	return added ? put_file(sections, FS_CAPTURE_FILE, key, fs_proc_mapped_name(name, mapping)) : NULL;
}
