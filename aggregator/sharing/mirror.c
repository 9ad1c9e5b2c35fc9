#include "aggregator/sharing/mirror.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "aggregator/store/peers.h"
#include "common/base/file.h"
#include "common/base/map.h"
#include "common/base/text.h"

/* An entry under these two has the name of a file, and "STAMP SIZE". */
#define FILES "symbols/files/"
#define STAGED "symbols/staged/"
/* BUILD/STAMP/NUMBER */
#define PARTS "symbols/parts/"
/* Put anew after each change to FILES. */
#define REVISION "symbols/revision"
#define PART_SIZE FS_MIB

struct fs_mirror {
	struct fs_store *store;
	const struct fs_peer_ops *peers;
	int dir;
	pthread_mutex_t fetching;
	_Atomic uint64_t revision;
};

/* The stamp is when it was published, and is also the time of each copy, by which that is known to be
 * current. */
struct label {
	uint64_t stamp, size;
};

struct name {
	char text[sizeof(struct fs_file_name) + 80];
};

static struct name entry_name(const char *prefix, const char *file)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "%s%s", prefix, file);
	return name;
}

static struct name parts_of(const char *file, uint64_t stamp)
{
	struct name name;
	snprintf(name.text, sizeof name.text, PARTS "%.*s/%" PRIu64 "/", (int)strcspn(file, "."), file,
		 stamp);
	return name;
}

static struct name part_name(const char *file, uint64_t stamp, uint64_t offset)
{
	struct name name = parts_of(file, stamp);
	size_t length = strlen(name.text);
	snprintf(name.text + length, sizeof name.text - length, "%" PRIu64, offset / PART_SIZE);
	return name;
}

static struct fs_error *read_label(const struct fs_shared_entry *entry, struct label *ret)
{
	char text[48], *size = text;
	snprintf(text, sizeof text, "%.*s", (int)entry->data.len, (const char *)entry->data.data);
	const char *stamp = strsep(&size, " "), *file = fs_path_name(entry->name);
	if (size && fs_parse_uint(stamp, &ret->stamp) && fs_parse_uint(size, &ret->size) && *file &&
	    *file != '.' && strlen(file) < sizeof(struct fs_file_name))
		return NULL;
	return fs_error_new(FS_MALFORMED, "the store's entry %.200s is damaged", entry->name);
}

static struct fs_error *set_stamp(int fd, uint64_t stamp)
{
	struct timespec time = { (time_t)(stamp / FS_SECOND), (long)(stamp % FS_SECOND) };
	return futimens(fd, (struct timespec[]){ time, time }) < 0 ? fs_error_os(errno, "date the symbols")
								   : NULL;
}

static bool is_current(int dir, const char *file, struct label label)
{
	struct stat status;
	return fstatat(dir, file, &status, 0) == 0 && (uint64_t)status.st_size == label.size &&
	       (uint64_t)(status.st_mtim.tv_sec * FS_SECOND + status.st_mtim.tv_nsec) == label.stamp;
}

static struct fs_error *download(struct fs_mirror *mirror, const char *file, struct label label, int fd)
{
	for (uint64_t offset = 0; offset < label.size; offset += PART_SIZE) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		struct fs_shared_entry part;
		struct name name = part_name(file, label.stamp, offset);
		FS_TRY(mirror->peers->get_shared(mirror->store, name.text, &arena, &part));
		if (part.data.len != FS_MIN(label.size - offset, PART_SIZE))
			return fs_error_new(FS_MALFORMED, "the store's entry %s is damaged", name.text);
		FS_TRY(fs_write_all(fd, part.data.data, part.data.len));
	}
	return set_stamp(fd, label.stamp) ?: fsync(fd) < 0 ? fs_error_os(errno, "sync them") : NULL;
}

/* Under the mutex. */
static struct fs_error *fetch(struct fs_mirror *mirror, const struct fs_shared_entry *entry)
{
	static const char draft[] = "fetched" FS_FILE_TEMPORARY_SUFFIX;
	const char *file = fs_path_name(entry->name);
	struct label label = { 0 };
	FS_TRY(read_label(entry, &label));
	if (is_current(mirror->dir, file, label))
		return NULL;
	FS_AUTO(fd) int fd = openat(mirror->dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	struct fs_error *error =
		fd < 0 ? fs_error_os(errno, "create a file") : download(mirror, file, label, fd);
	if (!error && renameat(mirror->dir, draft, mirror->dir, file) < 0)
		error = fs_error_os(errno, "rename them");
	if (!error)
		return NULL;
	unlinkat(mirror->dir, draft, 0);
	/* Whatever the cause, it is not the fault of the call that needs them. */
	error = fs_error_wrap(error, "copy the symbols %s into the data directory", file);
	if (error != &fs_error_nomem)
		error->code = FS_UNAVAILABLE;
	return error;
}

/* Under the mutex. Makes the files of that kind, staged or not, those under `prefix`. */
static struct fs_error *copy_all(struct fs_mirror *mirror, const char *prefix)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_shared_entries entries = { 0 };
	FS_AUTO(map) struct fs_map wanted = { 0 };
	FS_TRY(mirror->peers->list_shared(mirror->store, prefix, true, &arena, &entries));
	FS_ARRAY_EACH(entry, &entries) {
		const char *file = fs_path_name(entry->name);
		FS_NEED(fs_map_put(&wanted, file, strlen(file), 0, NULL));
		FS_TRY(fetch(mirror, entry));
	}
	struct fs_file_name staged = fs_library_name(&(struct fs_build){ 0 }, FS_STAGED);
	FS_AUTO(dir) DIR *listing = fs_dir_list(mirror->dir, ".");
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		const char *file = entry->d_name;
		if (*file != '.' && !fs_ends_with(file, FS_FILE_TEMPORARY_SUFFIX) &&
		    fs_ends_with(file, staged.text) == fs_equal(prefix, STAGED) &&
		    !fs_map_get(&wanted, file, strlen(file)))
			unlinkat(mirror->dir, file, 0);
	}
	return NULL;
}

struct fs_error *fs_mirror_catch_up(struct fs_mirror *mirror)
{
	if (!mirror)
		return NULL;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_shared_entry revision = { 0 };
	FS_AUTO(error)
	struct fs_error *error = mirror->peers->get_shared(mirror->store, REVISION, &arena, &revision);
	if (error && error->code != FS_GONE)
		return fs_take(error);
	if (revision.version == mirror->revision)
		return NULL;
	FS_LOCK(&mirror->fetching);
	FS_TRY(revision.version == mirror->revision ? NULL : copy_all(mirror, FILES));
	mirror->revision = revision.version;
	return NULL;
}

static struct fs_error *put_label(struct fs_mirror *mirror, const char *prefix, const char *file,
				  struct label label)
{
	char text[48];
	struct name name = entry_name(prefix, file);
	snprintf(text, sizeof text, "%" PRIu64 " %" PRIu64, label.stamp, label.size);
	FS_TRY(mirror->peers->share(mirror->store, name.text, fs_bytes(text, strlen(text)),
				    FS_SHARE_LASTING));
	return fs_equal(prefix, FILES)
		       ? mirror->peers->share(mirror->store, REVISION, fs_bytes("", 0), FS_SHARE_LASTING)
		       : NULL;
}

static struct fs_error *upload(struct fs_mirror *mirror, const struct fs_build *build,
			       enum fs_library_file kind, bool is_copy)
{
	struct fs_file_name file = fs_library_name(build, kind);
	struct stat status;
	FS_AUTO(fd) int fd = openat(mirror->dir, file.text, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return fs_error_os(errno, "open " FS_LIBRARY_FOLDER "/%s", file.text);
	struct label label = { (uint64_t)fs_clock_wall(), (uint64_t)status.st_size };
	FS_AUTO(free) uint8_t *part = malloc(PART_SIZE);
	FS_NEED(part);
	for (uint64_t offset = 0; offset < label.size; offset += PART_SIZE) {
		size_t size = FS_MIN(label.size - offset, PART_SIZE);
		struct name name = part_name(file.text, label.stamp, offset);
		if (!fs_read_at(fd, part, size, offset))
			return fs_error_new(FS_OS, FS_LIBRARY_FOLDER "/%s could not be read to its end",
					    file.text);
		FS_TRY(mirror->peers->share(mirror->store, name.text, fs_bytes(part, size),
					    FS_SHARE_LASTING));
	}
	FS_TRY(is_copy ? set_stamp(fd, label.stamp) : NULL);
	return put_label(mirror, kind == FS_STAGED ? STAGED : FILES, file.text, label);
}

struct fs_error *fs_mirror_publish(struct fs_mirror *mirror, const struct fs_build *build,
				   enum fs_library_file kind)
{
	return mirror ? upload(mirror, build, kind, true) : NULL;
}

struct fs_error *fs_mirror_import(struct fs_mirror *mirror, const struct fs_build *build,
				  enum fs_library_file kind)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_file_name file = fs_library_name(build, kind);
	struct name name = entry_name(kind == FS_STAGED ? STAGED : FILES, file.text);
	FS_AUTO(error)
	struct fs_error *error =
		mirror->peers->get_shared(mirror->store, name.text, &arena, &(struct fs_shared_entry){ 0 });
	return error && error->code == FS_GONE ? upload(mirror, build, kind, false) : fs_take(error);
}

/* The parts of files that were replaced, or whose aggregator died while it published them. */
static struct fs_error *sweep_parts(struct fs_mirror *mirror, const char *id)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_shared_entries files = { 0 };
	FS_AUTO(array) fs_shared_entries parts = { 0 };
	struct name of_files = entry_name(FILES, id);
	const char *of_parts = fs_arena_printf(&arena, PARTS "%s/", id);
	FS_NEED(of_parts);
	FS_TRY(mirror->peers->list_shared(mirror->store, of_files.text, true, &arena, &files));
	FS_TRY(mirror->peers->list_shared(mirror->store, of_parts, false, &arena, &parts));
	FS_ARRAY_EACH(part, &parts) {
		bool is_used = false;
		FS_ARRAY_EACH(file, &files) {
			struct label label = { 0 };
			FS_TRY(read_label(file, &label));
			struct name prefix = parts_of(id, label.stamp);
			is_used |= fs_starts_with(part->name, prefix.text);
		}
		FS_TRY(is_used ? NULL : mirror->peers->unshare(mirror->store, part->name));
	}
	return NULL;
}

struct fs_error *fs_mirror_promote(struct fs_mirror *mirror, const struct fs_build *build)
{
	if (!mirror)
		return NULL;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_file_name staged = fs_library_name(build, FS_STAGED),
			    in_use = fs_library_name(build, FS_IN_USE);
	struct name name = entry_name(STAGED, staged.text);
	struct fs_shared_entry entry;
	struct label label = { 0 };
	FS_TRY(mirror->peers->get_shared(mirror->store, name.text, &arena, &entry)
		       ?: read_label(&entry, &label));
	FS_TRY(put_label(mirror, FILES, in_use.text, label) ?: sweep_parts(mirror, in_use.text));
	return mirror->peers->unshare(mirror->store, name.text) ?: fs_mirror_catch_up(mirror);
}

struct fs_error *fs_mirror_has_staged(struct fs_mirror *mirror, bool *ret)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_shared_entries entries = { 0 };
	FS_TRY(mirror ? mirror->peers->list_shared(mirror->store, STAGED, false, &arena, &entries) : NULL);
	*ret = entries.count;
	return NULL;
}

struct fs_error *fs_mirror_fetch_staged(struct fs_mirror *mirror)
{
	if (!mirror)
		return NULL;
	FS_LOCK(&mirror->fetching);
	return copy_all(mirror, STAGED);
}

struct fs_error *fs_mirror_open(struct fs_store *store, struct fs_library *library, struct fs_mirror **ret)
{
	if (!store->ops->peers)
		return NULL;
	FS_NEED(*ret = library->mirror = malloc(sizeof **ret));
	**ret = (struct fs_mirror){ store, store->ops->peers, library->dir, PTHREAD_MUTEX_INITIALIZER,
				    .revision = UINT64_MAX };
	return NULL;
}

void fs_mirror_close(struct fs_mirror *mirror)
{
	free(mirror);
}
