#include "agent/discover/cgroup.h"

#include <fnmatch.h>
#include <mntent.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

enum {
	NESTING_MAX = 32
};

/* The unified hierarchy's path, unless only systemd's own version 1 hierarchy is in use. Changes `text`. */
static char *find_path(char *text, bool unified_only)
{
	char *found = NULL;
	for (char *line; (line = fs_text_next_line(&text));) {
		char *legacy = unified_only ? NULL : strstr(line, ":name=systemd:/");
		if (fs_starts_with(line, "0::/") && (line[4] || !found))
			found = line + 3;
		else if (legacy && (!found || !found[1]))
			found = strchr(legacy, '/');
	}
	return found;
}

static void read_component(const char *name, struct fs_cgroup_names *names)
{
	/*
	 * "docker-ID.scope", "crio-ID", "POD.slice:cri-containerd:ID" or a bare ID. The units above it only
	 * run containers, and "crio-conmon-ID" is a monitor that stands outside.
	 */
	const char *id = name + strlen(name);
	while (id > name && !strchr("-:", id[-1]))
		id--;
	if (strspn(id, "0123456789abcdef") == FS_CONTAINER_ID_LENGTH && !strstr(name, "-conmon-")) {
		snprintf(names->container, sizeof names->container, "%.*s", FS_CONTAINER_ID_LENGTH, id);
		names->unit[0] = '\0';
	} else if (fs_ends_with(name, ".service") && fs_text_is_clean(name, sizeof names->unit - 1)) {
		/* A user's manager holds all that the user runs, and systemd-run makes its names up. */
		bool says_nothing =
			fs_starts_with(name, "user@") || fnmatch("run-[rup][0-9a-f]*", name, 0) == 0;
		size_t length = FS_MIN(strcspn(name, "@"), strlen(name) - strlen(".service"));
		snprintf(names->unit, sizeof names->unit, "%.*s", says_nothing ? 0 : (int)length, name);
	}
}

struct fs_cgroup_names fs_cgroup_parse(const char *text)
{
	struct fs_cgroup_names names = { 0 };
	FS_AUTO(free) char *copy = strdup(text);
	for (char *rest = find_path(copy, false); rest;)
		read_component(strsep(&rest, "/"), &names);
	return names;
}

/* "" if it is not mounted. */
static const char *unified_mount(void)
{
	static char directory[256];
	FILE *mounts = directory[0] ? NULL : setmntent("/proc/self/mounts", "re");
	for (const struct mntent *entry; mounts && !directory[0] && (entry = getmntent(mounts));)
		if (fs_equal(entry->mnt_type, "cgroup2"))
			snprintf(directory, sizeof directory, "%s", entry->mnt_dir);
	if (mounts)
		endmntent(mounts);
	return directory;
}

void fs_cgroup_resolve(const char *name, char directory[static PATH_MAX])
{
	const char *mount = *unified_mount() ? unified_mount() : CGROUP_ROOT;
	snprintf(directory, PATH_MAX, "%s/cgroup.procs", name);
	bool is_directory = fs_starts_with(name, CGROUP_ROOT) || fs_starts_with(name, mount) ||
			    access(directory, F_OK) == 0;
	if (is_directory)
		snprintf(directory, PATH_MAX, "%s", name);
	else
		snprintf(directory, PATH_MAX, "%s/%s", mount, name + strspn(name, "/"));
}

bool fs_cgroup_of(pid_t pid, char directory[static PATH_MAX])
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	const char *path =
		fs_failed(fs_proc_read(pid, "cgroup", &text)) ? NULL : find_path((char *)text.data, true);
	/* A path outside our cgroup namespace starts with "/..". */
	if (!path || !path[1] || fs_starts_with(path, "/..") || !*unified_mount())
		return false;
	snprintf(directory, PATH_MAX, "%s%s", unified_mount(), path);
	return true;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX
static struct fs_error *add_members(int parent, const char *name, int depth, fs_pids *out)
{
	FS_AUTO(dir) DIR *dir = fs_dir_list(parent, name);
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (!dir || fs_failed(fs_file_read(dirfd(dir), "cgroup.procs", 64 * FS_MIB, &text)))
		return depth ? NULL : fs_error_new(FS_GONE, "there is no cgroup at %s", name);
	uint64_t pid = 0;
	for (char *rest = (char *)text.data, *line; (line = fs_text_next_line(&rest));)
		if (fs_parse_uint(line, &pid) && pid)
			FS_NEED(fs_array_push(out, (pid_t)pid));
	for (const struct dirent *entry; depth < NESTING_MAX && (entry = readdir(dir));)
		if (entry->d_type == DT_DIR && !fs_equal(entry->d_name, ".") &&
		    !fs_equal(entry->d_name, ".."))
			FS_TRY(add_members(dirfd(dir), entry->d_name, depth + 1, out));
	return NULL;
}

static int compare_pids(const void *a, const void *b)
{
	return FS_COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

struct fs_error *fs_cgroup_members(const char *directory, fs_pids *out)
{
	out->count = 0;
	struct fs_error *error = add_members(AT_FDCWD, directory, 0, out);
	fs_array_sort(out, compare_pids);
	return error;
}

bool fs_cgroup_has_member(const fs_pids *members, pid_t pid)
{
	return members->count && bsearch(&pid, members->items, members->count, sizeof pid, compare_pids);
}

bool fs_cgroup_holds(const char *name, const char *text, size_t size)
{
	FS_AUTO(free) char *copy = size ? strndup(text, size) : NULL;
	const char *path = find_path(copy, true);
	char outer[PATH_MAX], inner[PATH_MAX];
	fs_cgroup_resolve(name, outer);
	snprintf(inner, sizeof inner, "%s%s/", unified_mount(), path ?: "");
	size_t length = strlen(outer) - fs_ends_with(outer, "/");
	return path && strncmp(inner, outer, length) == 0 && inner[length] == '/';
}
