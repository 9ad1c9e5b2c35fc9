#include <ctype.h>
#include <errno.h>
#include <sys/statvfs.h>

#include "agent/relay/internal.h"
#include "common/base/file.h"
#include "common/base/procfs.h"
#include "common/base/text.h"

#define CORES_DIR "remote-cores"

enum {
	PART_MAX = 64, /* bytes of the operator's name, or of the order's ID */
};

static void put_inert(struct fs_buffer *out, const char *text)
{
	for (size_t i = 0; text[i] && i < PART_MAX; i++)
		fs_buffer_append(
			out, isalnum((unsigned char)text[i]) || strchr(".-", text[i]) ? &text[i] : "_", 1);
}

static struct fs_error *check_room(int dir, pid_t pid)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	struct statvfs disk;
	if (fs_failed(fs_proc_read(pid, "status", &status)) || fstatvfs(dir, &disk) < 0)
		return NULL;
	const char *line = strstr(fs_buffer_text(&status), "\nVmRSS:");
	uint64_t resident = line ? strtoull(line + strlen("\nVmRSS:"), NULL, 10) * FS_KIB : 0;
	if (disk.f_bavail * disk.f_frsize / 2 > resident)
		return NULL;
	return fs_error_remedy(
		fs_error_new(FS_LIMIT,
			     "a core of process %d would take over half of the room left for the agent", pid),
		"free space under its --state-dir, or leave out --save-core");
}

struct fs_error *fs_cores_place(const struct job *job, struct fs_arena *arena, pid_t pid,
				ProtobufCBinaryData *ret)
{
	ProtobufCBinaryData wish = job->order->inspect->catch_->save_core;
	const char *name = fs_arena_copy(arena, wish.data, wish.len);
	FS_AUTO(buffer) struct fs_buffer path = { 0 };
	FS_AUTO(fd) int dir = -1;
	fs_buffer_printf(&path, "%s/" CORES_DIR, job->link->state_dir);
	FS_NEED(name && !path.failed);
	FS_TRY(fs_dir_open(fs_buffer_text(&path), &dir));
	FS_TRY(check_room(dir, pid));
	fs_buffer_puts(&path, "/");
	put_inert(&path, job->order->id);
	fs_buffer_printf(&path, "-%d-", pid);
	put_inert(&path, fs_path_name(name));
	*ret = fs_bytes(path.failed ? NULL : fs_arena_copy(arena, path.data, path.size), path.size);
	FS_NEED(ret->data);
	return NULL;
}

void fs_cores_prune(const struct fs_link *link)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/" CORES_DIR, link->state_dir);
	FS_AUTO(dir) DIR *dir = fs_dir_list(AT_FDCWD, path);
	for (size_t count = SIZE_MAX; dir && count > FS_REMOTE_CORES_MAX + 1; rewinddir(dir)) {
		char oldest[NAME_MAX + 1] = "";
		int64_t earliest = FS_NEVER;
		struct stat status;
		count = 0;
		for (const struct dirent *entry; (entry = readdir(dir));) {
			if (fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
			    !S_ISREG(status.st_mode))
				continue;
			int64_t changed = status.st_mtim.tv_sec * FS_SECOND + status.st_mtim.tv_nsec;
			count++;
			if (changed < earliest)
				snprintf(oldest, sizeof oldest, "%s", entry->d_name);
			earliest = FS_MIN(earliest, changed);
		}
		if (count > FS_REMOTE_CORES_MAX && unlinkat(dirfd(dir), oldest, 0) < 0)
			return;
	}
}
