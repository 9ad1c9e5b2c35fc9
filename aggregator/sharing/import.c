#include "aggregator/sharing/import.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <time.h>

#include "aggregator/sharing/journal.h"
#include "aggregator/sharing/keys.h"
#include "aggregator/sharing/mirror.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

static struct fs_error *import_keys(struct fs_store *store, int dir)
{
	FS_AUTO(keys) struct fs_keys keys = { store, dir, 0, { { 0 } } };
	FS_AUTO(cluster_lock) struct fs_cluster_lock lock = { 0 };
	bool is_other = false;
	FS_TRY(fs_keys_lock(&keys, &lock) ?: fs_keys_offer(&keys, &is_other));
	if (is_other)
		fs_log(FS_LOG_WARNING, "authority_kept",
		       "the cluster has an authority of its own, which stays: the old tokens are valid, but "
		       "over "
		       "tls+tcp:// their files need its certificate; fix: keep each file's first line, and "
		       "take the "
		       "rest from the cluster's agent.token");
	return NULL;
}

static struct fs_error *import_symbols(struct fs_store *store, int dir)
{
	/* What is staged goes last, and the first aggregator to see it brings it into use. */
	static const enum fs_library_file kinds[] = { FS_SHARED, FS_IN_USE, FS_STAGED };
	FS_AUTO(fd) int folder = openat(dir, FS_LIBRARY_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return errno == ENOENT ? NULL : fs_error_os(errno, "open the folder " FS_LIBRARY_FOLDER);
	struct fs_library library = { .dir = folder };
	FS_AUTO(mirror) struct fs_mirror *mirror = NULL;
	FS_AUTO(cluster_lock) struct fs_cluster_lock lock = { 0 };
	FS_TRY(fs_mirror_open(store, &library, &mirror));
	FS_TRY(fs_cluster_lock(store, FS_ADOPTION_LOCK, FS_HOUR, NULL, &lock));
	for (size_t i = 0; i < FS_COUNT(kinds); i++) {
		FS_AUTO(array) fs_builds builds = { 0 };
		FS_TRY(fs_library_list(&library, kinds[i], &builds));
		FS_ARRAY_EACH(build, &builds)
			FS_TRY(fs_mirror_import(mirror, build, kinds[i]));
	}
	return NULL;
}

/* A line that was cut short is left out. */
static struct fs_error *import_audit_file(struct fs_store *store, int dir, const char *name)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_TRY(fs_file_read(dir, name, SIZE_MAX / 2, &text));
	char *rest = (char *)text.data;
	uint64_t number = 0;
	for (const char *line; (line = fs_text_next_line(&rest)); number++) {
		struct tm time = { 0 };
		if (strptime(line, "{\"time\":\"%Y-%m-%dT%H:%M:%S", &time) && fs_ends_with(line, "}"))
			FS_TRY(fs_journal_put(store, timegm(&time) * FS_SECOND, name, number, line));
	}
	return NULL;
}

struct fs_error *fs_sharing_import(struct fs_store *store, const char *data_dir)
{
	FS_AUTO(dir) DIR *listing = fs_dir_list(AT_FDCWD, data_dir);
	if (!listing)
		return fs_error_os(errno, "list %s", data_dir);
	int dir = dirfd(listing);
	FS_TRY(import_keys(store, dir) ?: import_symbols(store, dir));
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (fnmatch("audit*.jsonl", entry->d_name, 0) == 0)
			FS_TRY(import_audit_file(store, dir, entry->d_name));
	return NULL;
}
