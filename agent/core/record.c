#include "agent/core/record.h"

#include <errno.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/procfs.h"
#include "common/base/text.h"
#include "proto/clocks.h"
#include "proto/json.h"

enum {
	VERSION = 1
};

const char *const fs_sysctl_names[FS_SYSCTL_COUNT] = { "kernel.core_pipe_limit", "kernel.core_pattern",
						       "fs.suid_dumpable" };

static const char *sysctl_path(char path[static FS_PROC_PATH_MAX], const char *name)
{
	snprintf(path, FS_PROC_PATH_MAX, "/proc/sys/%.*s/%s", (int)strcspn(name, "."), name,
		 name + strcspn(name, ".") + 1);
	return path;
}

struct fs_error *fs_sysctl_read(struct fs_arena *arena, const char *name, const char **ret)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_TRY(fs_file_read(AT_FDCWD, sysctl_path(path, name), 4 * FS_KIB, &text));
	FS_NEED(*ret = fs_arena_copy(arena, fs_buffer_text(&text), strcspn(fs_buffer_text(&text), "\n")));
	return NULL;
}

struct fs_error *fs_sysctl_write(const char *name, const char *value)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd) int fd = open(sysctl_path(path, name), O_WRONLY | O_CLOEXEC);
	if (fd < 0 || dprintf(fd, "%s\n", value) < 0)
		return fs_error_remedy(fs_error_os(errno, "set %s", name),
				       "run this as root on the host itself, not in a container");
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *now = "";
	FS_TRY(fs_sysctl_read(&arena, name, &now));
	return fs_equal(now, value)
		       ? NULL
		       : fs_error_new(FS_OS, "%s was set to '%s', and reads '%s'", name, value, now);
}

struct fs_error *fs_sysctls_read(struct fs_arena *arena, const char *values[static FS_SYSCTL_COUNT])
{
	for (size_t i = 0; i < FS_SYSCTL_COUNT; i++)
		FS_TRY(fs_sysctl_read(arena, fs_sysctl_names[i], &values[i]));
	return NULL;
}

const char *fs_core_handler_fault(const char *const values[static FS_SYSCTL_COUNT])
{
	char program[FS_PATTERN_MAX + 1];
	const char *command = values[FS_CORE_PATTERN] + 1;
	snprintf(program, sizeof program, "%.*s", (int)strcspn(command, " "), command);
	if (access(program, X_OK) < 0)
		return "its program is gone, so no crash is captured and no core passed on";
	if (fs_equal(values[FS_PIPE_LIMIT], "0"))
		return "kernel.core_pipe_limit is 0, so a small process is gone before its stack is read";
	return NULL;
}

static bool take_text(struct fs_arena *arena, const json_t *object, const char *key, const char **ret)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text && (*ret = fs_arena_strdup(arena, text));
}

struct fs_error *fs_core_record_load(struct fs_arena *arena, struct fs_core_record *ret)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_TRY(fs_file_read(AT_FDCWD, FS_CORE_RECORD_PATH, FS_MIB, &text));
	json_t *root = json_loads(fs_buffer_text(&text), 0, NULL);
	bool whole = json_integer_value(json_object_get(root, "version")) == VERSION &&
		     take_text(arena, root, "state_dir", &ret->state_dir) &&
		     take_text(arena, root, "boot_id", &ret->boot_id);
	for (size_t i = 0; i < FS_SYSCTL_COUNT; i++)
		whole = whole &&
			take_text(arena, json_object_get(root, "previous"), fs_sysctl_names[i],
				  &ret->previous[i]) &&
			take_text(arena, json_object_get(root, "installed"), fs_sysctl_names[i],
				  &ret->installed[i]);
	ret->time = json_integer_value(json_object_get(root, "boot_ns"));
	json_int_t version = json_integer_value(json_object_get(root, "version"));
	json_decref(root);
	if (whole)
		return NULL;
	if (version > VERSION)
		return fs_error_remedy(fs_error_new(FS_UNSUPPORTED,
						    FS_CORE_RECORD_PATH
						    " has format %lld, and this agent reads %d",
						    version, VERSION),
				       "use the agent that installed the handler; nothing was changed");
	return fs_error_remedy(
		fs_error_new(FS_MALFORMED, FS_CORE_RECORD_PATH " is damaged"),
		"set the values under \"previous\" in it with sysctl, delete it, and install again");
}

static json_t *values_json(const char *const values[static FS_SYSCTL_COUNT])
{
	json_t *object = json_object();
	for (size_t i = 0; i < FS_SYSCTL_COUNT; i++)
		object =
			fs_json_merge(object, FS_JSON_OBJECT({ fs_sysctl_names[i], json_string(values[i]) }));
	return object;
}

struct fs_error *fs_core_record_save(const struct fs_core_record *record)
{
	json_t *root = FS_JSON_OBJECT(
		{ "version", json_integer(VERSION) }, { "state_dir", json_string(record->state_dir) },
		{ "previous", values_json(record->previous) },
		{ "installed", values_json(record->installed) }, { "boot_id", json_string(record->boot_id) },
		{ "boot_ns", json_integer(record->time) });
	FS_AUTO(free) char *text = json_dumps(root, JSON_INDENT(2));
	json_decref(root);
	if (!text)
		return fs_error_new(FS_USAGE, "the state directory's path or the core pattern is not UTF-8");
	FS_AUTO(fd) int dir = -1;
	mkdir("/etc", 0755);
	mkdir(FS_CORE_RECORD_DIR, 0755);
	FS_TRY(fs_dir_open(FS_CORE_RECORD_DIR, &dir));
	return fs_file_replace(dir, FS_CORE_RECORD_FILE, text, strlen(text), true);
}

struct fs_core_coverage fs_core_coverage(const char *state_dir)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *now[FS_SYSCTL_COUNT] = { "" };
	struct fs_core_record record = { 0 };
	struct stat ours, its;
	if (fs_failed(fs_sysctl_read(&arena, fs_sysctl_names[FS_CORE_PATTERN], &now[FS_CORE_PATTERN])) ||
	    !fs_pattern_is_ours(now[FS_CORE_PATTERN]) || fs_failed(fs_sysctls_read(&arena, now)) ||
	    fs_core_handler_fault(now) || fs_failed(fs_core_record_load(&arena, &record)) ||
	    stat(state_dir, &ours) < 0 || stat(record.state_dir, &its) < 0 || ours.st_dev != its.st_dev ||
	    ours.st_ino != its.st_ino)
		return (struct fs_core_coverage){ 0 };
	if (fs_equal(now[FS_SUID_DUMPABLE], "0"))
		return (struct fs_core_coverage){ true, FS_NEVER };
	bool is_recent = fs_equal(record.previous[FS_SUID_DUMPABLE], "0") &&
			 fs_equal(record.boot_id, fs_clocks_read().boot_id);
	return (struct fs_core_coverage){ true, is_recent ? record.time : 0 };
}
