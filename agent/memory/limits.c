#include "agent/memory/limits.h"

#include <stdio.h>

#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/base/text.h"
#include "proto/curve.h"

/* The names of files, and of the lines of memory.stat that count the page cache. */
struct version {
	const char *limit, *usage, *cache[2];
};

static const struct version legacy = { "memory.limit_in_bytes",
				       "memory.usage_in_bytes",
				       { "total_active_file ", "total_inactive_file " } },
			    unified = { "memory.max",
					"memory.current",
					{ "active_file ", "inactive_file " } };

struct entry {
	int64_t read;
	Fs__MemoryLimit limit;
};

static bool lists_memory(char *names)
{
	while (names)
		if (fs_equal(strsep(&names, ","), "memory"))
			return true;
	return false;
}

/* "ID PARENT DEVICE ROOT DIRECTORY OPTIONS... - TYPE SOURCE OPTIONS" */
void fs_limits_set_mounts(struct fs_limits *limits, char *mountinfo)
{
	limits->has_mounts = true;
	for (char *line; (line = fs_text_next_line(&mountinfo));) {
		struct fs_cgroup_mount found, *mount = NULL;
		char type[16], options[256];
		const char *tail = strstr(line, " - ");
		if (!tail || sscanf(line, "%*s %*s %*s %255s %255s", found.root, found.directory) != 2 ||
		    sscanf(tail, " - %15s %*s %255s", type, options) != 2)
			continue;
		if (fs_equal(type, "cgroup2"))
			mount = &limits->unified;
		else if (fs_equal(type, "cgroup") && lists_memory(options))
			mount = &limits->legacy;
		/* The one that shows the most. */
		if (mount && (!mount->directory[0] || strlen(found.root) < strlen(mount->root)))
			*mount = found;
	}
}

/* The memory controller is in the unified hierarchy only if no other has it. NULL if there is neither. */
static const char *find_path(char *cgroups, const struct version **ret_version)
{
	const char *found = NULL;
	*ret_version = &unified;
	for (char *line; (line = fs_text_next_line(&cgroups));) {
		strsep(&line, ":");
		char *controllers = strsep(&line, ":");
		if (line && !*controllers) {
			found = line;
		} else if (line && lists_memory(controllers)) {
			*ret_version = &legacy;
			return line;
		}
	}
	return found;
}

static bool locate(const struct fs_cgroup_mount *mount, const char *path, char directory[static PATH_MAX])
{
	size_t skipped = fs_equal(mount->root, "/") ? 0 : strlen(mount->root);
	if (!mount->directory[0] || strncmp(path, mount->root, skipped) != 0)
		return false;
	const char *rest = fs_equal(path + skipped, "/") ? "" : path + skipped;
	return (!*rest || (*rest == '/' && !fs_starts_with(rest, "/.."))) &&
	       snprintf(directory, PATH_MAX, "%s%s", mount->directory, rest) < PATH_MAX;
}

static bool read_file(const char *directory, const char *name, struct fs_buffer *text)
{
	char path[PATH_MAX];
	return snprintf(path, sizeof path, "%s/%s", directory, name) < PATH_MAX &&
	       !fs_failed(fs_file_read(AT_FDCWD, path, FS_MIB, text));
}

/* False for "max", too, and for the huge number that stands for it in version 1. */
static bool read_number(const char *directory, const char *name, uint64_t *ret)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	return read_file(directory, name, &text) && fs_parse_uint(fs_text_trim((char *)text.data), ret) &&
	       *ret <= FS_MEMORY_BYTES_MAX;
}

/* The page cache fills any cgroup that reads files, and is given up before anything is killed. */
static uint64_t read_usage(const struct version *version, const char *directory)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	uint64_t used = 0, cache = 0;
	if (!read_number(directory, version->usage, &used))
		return 0;
	char *rest = read_file(directory, "memory.stat", &text) ? (char *)text.data : NULL;
	for (const char *line; (line = fs_text_next_line(&rest));)
		for (size_t i = 0; i < FS_COUNT(version->cache); i++)
			if (fs_starts_with(line, version->cache[i]) &&
			    fs_parse_uint(line + strlen(version->cache[i]), &cache))
				used -= FS_MIN(cache, used);
	return used;
}

/* Of equal limits the outermost is reached first. Changes `directory`. */
static Fs__MemoryLimit read_tightest(const struct version *version, char *directory, size_t mount_length)
{
	Fs__MemoryLimit limit = FS__MEMORY_LIMIT__INIT;
	char tightest[PATH_MAX] = "";
	for (;;) {
		uint64_t bytes = 0, binds_children = 1;
		if (read_number(directory, version->limit, &bytes) && bytes &&
		    (!limit.bytes || bytes <= limit.bytes)) {
			limit.bytes = bytes;
			snprintf(tightest, sizeof tightest, "%s", directory);
		}
		char *slash = strrchr(directory + mount_length, '/');
		if (!slash)
			break;
		*slash = '\0';
		if (version == &legacy && read_number(directory, "memory.use_hierarchy", &binds_children) &&
		    !binds_children)
			break;
	}
	if (limit.bytes) {
		struct fs_hash hash = fs_hash_bytes(tightest, strlen(tightest));
		limit.cgroup = fs_hash_short(&hash);
		limit.used_bytes = read_usage(version, tightest);
	}
	return limit;
}

bool fs_limits_find(struct fs_limits *limits, char *cgroups, int64_t now, int64_t age_max,
		    Fs__MemoryLimit *ret)
{
	FS_AUTO(buffer) struct fs_buffer mounts = { 0 };
	if (!limits->has_mounts && !fs_failed(fs_proc_read(getpid(), "mountinfo", &mounts)))
		fs_limits_set_mounts(limits, (char *)mounts.data);
	const struct version *version = NULL;
	const char *path = find_path(cgroups, &version);
	const struct fs_cgroup_mount *mount = version == &legacy ? &limits->legacy : &limits->unified;
	char directory[PATH_MAX];
	if (!path || !locate(mount, path, directory))
		return false;
	struct entry *entry = fs_map_get(&limits->by_directory, directory, strlen(directory));
	if (!entry || now - entry->read > age_max) {
		if (access(directory, X_OK) < 0 ||
		    !(entry = fs_map_put(&limits->by_directory, directory, strlen(directory), sizeof *entry,
					 NULL)))
			return false;
		*entry = (struct entry){ now, read_tightest(version, directory, strlen(mount->directory)) };
	}
	*ret = entry->limit;
	return true;
}

void fs_limits_expire(struct fs_limits *limits, int64_t time)
{
	FS_MAP_EACH(struct entry, entry, &limits->by_directory)
		if (entry->read < time)
			fs_map_remove(&limits->by_directory, entry);
}

void fs_limits_fini(struct fs_limits *limits)
{
	fs_map_fini(&limits->by_directory);
}
