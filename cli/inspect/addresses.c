#include "cli/inspect/addresses.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/hash.h"

#define FILE_MAX (32 * FS_MIB)
#define KEPT_FOR (7 * FS_DAY)

struct record {
	uint64_t address, bytes, arrangement;
	uint32_t type, mark;
};

void fs_cleanup_addresses(struct fs_addresses *addresses)
{
	fs_buffer_fini(&addresses->records);
}

static uint64_t hash_text(const char *text)
{
	struct fs_hash hash = fs_hash_bytes(text, strlen(text));
	return fs_hash_short(&hash);
}

static struct record record_of(const Fs__HeapObject *object)
{
	return (struct record){ object->address, object->bytes, object->arrangement,
				(uint32_t)hash_text(object->type), object->mark };
}

/* The directory, or -1. */
static int locate(const struct fs_addresses *addresses, char name[static NAME_MAX])
{
	const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME") ?: "";
	bool has_base = base && *base == '/';
	char path[PATH_MAX];
	int dir = -1;
	snprintf(path, sizeof path, "%s%s/fleetstack/addresses", has_base ? base : home,
		 has_base ? "" : "/.cache");
	snprintf(name, NAME_MAX, "%016" PRIx64 "-%u-%" PRId64, hash_text(addresses->host), addresses->pid,
		 addresses->started);
	if (has_base || *home == '/')
		fs_error_free(fs_dir_open(path, &dir));
	return dir;
}

struct fs_error *fs_addresses_check(const struct fs_addresses *addresses, const Fs__HeapObject *object)
{
	static const char remedy[] =
		"take the address from a new 'heap list'; ask 'heap why', which needs none; or "
		"add --as-is for the object that is there now";
	char name[NAME_MAX];
	FS_AUTO(fd) int dir = locate(addresses, name);
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	if (dir < 0 || fs_failed(fs_file_read(dir, name, 2 * FILE_MAX, &file)))
		return NULL;
	struct record now = record_of(object), then = { 0 };
	for (size_t i = file.size / sizeof then; i-- && then.address != now.address;)
		memcpy(&then, file.data + i * sizeof then, sizeof then);
	if (then.address != now.address)
		return NULL;
	if (then.type != now.type || then.bytes != now.bytes)
		return fs_error_remedy(
			fs_error_new(FS_GONE,
				     "0x%" PRIx64 " is stale: the object that you were shown there has "
				     "moved or gone, and a %.200s of %" PRIu64 " bytes has its place",
				     object->address, object->type, object->bytes),
			remedy);
	if (then.arrangement != now.arrangement && then.mark != now.mark)
		return fs_error_remedy(
			fs_error_new(FS_GONE,
				     "0x%" PRIx64 " may be stale: objects have been moved since you were "
				     "shown it, and the %.200s that is there now has other contents",
				     object->address, object->type),
			remedy);
	return NULL;
}

void fs_addresses_add(struct fs_addresses *addresses, Fs__HeapObject *const *objects, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct record record = record_of(objects[i]);
		fs_buffer_append(&addresses->records, &record, sizeof record);
	}
}

static void remove_old_files(int dir)
{
	FS_AUTO(dir) DIR *list = fs_dir_list(dir, ".");
	struct stat status;
	for (const struct dirent *entry; list && (entry = readdir(list));)
		if (fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status.st_mode) && status.st_mtime < (fs_clock_wall() - KEPT_FOR) / FS_SECOND)
			unlinkat(dir, entry->d_name, 0);
}

void fs_addresses_save(const struct fs_addresses *addresses)
{
	char name[NAME_MAX];
	FS_AUTO(fd) int dir = addresses->records.size ? locate(addresses, name) : -1;
	if (dir < 0)
		return;
	remove_old_files(dir);
	FS_AUTO(fd) int fd = openat(dir, name, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
	off_t size = lseek(fd, 0, SEEK_END);
	if (size >= 0 &&
	    (((size_t)size < FILE_MAX && size % sizeof(struct record) == 0) || ftruncate(fd, 0) == 0))
		fs_error_free(fs_write_all(fd, addresses->records.data, addresses->records.size));
}
