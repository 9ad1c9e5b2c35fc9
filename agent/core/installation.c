#include "agent/core/installation.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "agent/core/record.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/procfs.h"
#include "common/base/text.h"
#include "proto/clocks.h"

/* The name sorts after those of the other handlers' files, and after 99-sysctl.conf. */
#define BOOT_DIR "/etc/sysctl.d"
#define BOOT_FILE "99-zz-fleetstack.conf"
/* Crashes beyond this many at once are not handed to us. */
#define PIPE_LIMIT "1024"

static const char *const purposes[FS_SYSCTL_COUNT] = {
	[FS_PIPE_LIMIT] = "so that a process waits while it is copied",
	[FS_CORE_PATTERN] = "so that the kernel runs the handler",
	[FS_SUID_DUMPABLE] = "so that workers which dropped their privileges are covered",
};

struct fs_error *fs_core_state_dir_open(const char *path, int *ret_fd)
{
	FS_AUTO(fd) int dir = -1;
	struct stat status;
	FS_TRY(fs_dir_open(path, &dir));
	if (fstat(dir, &status) < 0 || status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)))
		return fs_error_remedy(fs_error_new(FS_DENIED, "others than root may write to %s", path),
				       "give --state-dir a directory of root's with mode 0700");
	*ret_fd = fs_take_fd(&dir);
	return NULL;
}

static struct fs_error *require_root(void)
{
	return geteuid() == 0
		       ? NULL
		       : fs_error_remedy(
				 fs_error_new(FS_DENIED, "the core handler is a setting of the whole host"),
				 "run this as root");
}

/* False if there is none. */
static struct fs_error *find_record(struct fs_arena *arena, struct fs_core_record *ret, bool *ret_found)
{
	struct fs_error *error = fs_core_record_load(arena, ret);
	*ret_found = !error;
	if (error && error->code != FS_GONE)
		return error;
	fs_error_free(error);
	return NULL;
}

static void warn_if_replaceable(const char *executable)
{
	char copy[PATH_MAX];
	snprintf(copy, sizeof copy, "%s", executable);
	struct stat status;
	for (char *path = copy; path[1] && stat(path, &status) == 0; path = dirname(path)) {
		if (status.st_uid != 0 || ((status.st_mode & S_IWOTH) && !(status.st_mode & S_ISVTX))) {
			printf("Warning: others than root can change %s, and the kernel will run the handler "
			       "as root. Copy the agent to /usr/local/bin, and install from there.\n",
			       path);
			return;
		}
	}
}

static void describe_chain(const char *previous)
{
	if (*previous == '|')
		printf("Each core then goes to the handler that was there before: %s\n", previous + 1);
	else if (*previous)
		printf("Core files are still written as '%s' where the limit on their size allows it.\n",
		       previous);
}

/* Where a value is still the one that we set, what it replaced stays the one to restore. */
static struct fs_error *plan(struct fs_arena *arena, const char *executable, const char *const *now,
			     struct fs_core_record *record)
{
	struct fs_core_record old = { 0 };
	bool reinstalls = false;
	FS_TRY(find_record(arena, &old, &reinstalls));
	for (size_t i = 0; i < FS_SYSCTL_COUNT; i++) {
		bool is_ours = reinstalls && (i == FS_CORE_PATTERN ? fs_pattern_is_ours(now[i])
								   : fs_equal(now[i], old.installed[i]));
		record->previous[i] = is_ours ? old.previous[i] : now[i];
	}
	bool stays = reinstalls && !fs_equal(now[FS_SUID_DUMPABLE], "0");
	record->boot_id = stays ? old.boot_id : fs_clocks_read().boot_id;
	record->time = stays ? old.time : fs_clock_boot();
	const char **previous = &record->previous[FS_CORE_PATTERN];
	if (fs_pattern_is_ours(*previous)) /* its record is lost; this is the kernel's default */
		*previous = "core";
	if (**previous == '@')
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED,
				     "cores go to the socket %s, to which none can be passed on", *previous),
			"set kernel.core_pattern to a program or a file first, or capture crashes by "
			"tracing");
	FS_AUTO(buffer) struct fs_buffer pattern = { 0 };
	FS_TRY(fs_pattern_compose(executable, *previous, &pattern));
	FS_NEED(record->installed[FS_CORE_PATTERN] = fs_arena_strdup(arena, fs_buffer_text(&pattern)));
	record->installed[FS_PIPE_LIMIT] = strtol(now[FS_PIPE_LIMIT], NULL, 10) > strtol(PIPE_LIMIT, NULL, 10)
						   ? now[FS_PIPE_LIMIT]
						   : PIPE_LIMIT;
	record->installed[FS_SUID_DUMPABLE] =
		fs_equal(now[FS_SUID_DUMPABLE], "0") ? "2" : now[FS_SUID_DUMPABLE];
	return NULL;
}

/* On failure, puts back those that it has changed. */
static struct fs_error *write_all(const char *const *now, const char *const *wanted)
{
	for (size_t i = 0; i < FS_SYSCTL_COUNT; i++) {
		struct fs_error *error = fs_sysctl_write(fs_sysctl_names[i], wanted[i]);
		for (size_t undone = i + 1; error && undone--;)
			fs_error_free(fs_sysctl_write(fs_sysctl_names[undone], now[undone]));
		FS_TRY(error);
	}
	return NULL;
}

static struct fs_error *persist(const struct fs_core_record *record)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_AUTO(fd) int dir = open(BOOT_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return fs_error_os(errno, "open " BOOT_DIR);
	fs_buffer_puts(&text, "# Written by 'fleetstack-agent " FS_CORE_COMMAND
			      " install', and deleted by '" FS_CORE_COMMAND " remove'.\n");
	for (size_t i = 0; i < FS_SYSCTL_COUNT; i++)
		fs_buffer_printf(&text, "%s=%s\n", fs_sysctl_names[i], record->installed[i]);
	FS_TRY(fs_buffer_check(&text) ?: fs_file_replace(dir, BOOT_FILE, text.data, text.size, true));
	return fchmodat(dir, BOOT_FILE, 0644, 0) < 0 ? fs_error_os(errno, "make " BOOT_FILE " readable")
						     : NULL;
}

static void report_installed(const struct fs_core_record *record, const char *const *before)
{
	printf("The core handler is installed. Its reports go to the agent whose state directory is %s.\n",
	       record->state_dir);
	for (size_t i = 0; i < FS_SYSCTL_COUNT; i++)
		if (!fs_equal(before[i], record->installed[i]))
			printf("Set %s to '%s' from '%s', %s.\n", fs_sysctl_names[i], record->installed[i],
			       before[i], purposes[i]);
	describe_chain(record->previous[FS_CORE_PATTERN]);
	if (fs_equal(before[FS_SUID_DUMPABLE], "0"))
		puts("A worker that has dropped its privileges already is covered once it is restarted.");
	char text[FS_ERROR_TEXT_MAX];
	FS_AUTO(error) struct fs_error *error = persist(record);
	if (error)
		printf("The settings last until the next boot: %s\n", fs_error_format(error, text));
	else
		puts(BOOT_DIR "/" BOOT_FILE " sets them again at each boot.");
	puts("'fleetstack-agent " FS_CORE_COMMAND " remove' restores them.");
}

struct fs_error *fs_core_handler_install(const char *state_dir)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(fd) int state = -1;
	char executable[PATH_MAX], directory[PATH_MAX];
	const char *now[FS_SYSCTL_COUNT];
	struct fs_core_record record = { .state_dir = directory }, old = { 0 };
	bool reinstalls = false;
	fs_proc_executable(getpid(), executable, sizeof executable);
	FS_TRY(require_root() ?: fs_sysctls_read(&arena, now));
	FS_TRY(plan(&arena, executable, now, &record) ?: find_record(&arena, &old, &reinstalls));
	FS_TRY(fs_core_state_dir_open(state_dir, &state));
	if (!realpath(state_dir, directory))
		return fs_error_os(errno, "resolve %s", state_dir);
	/* The record comes first, as the handler reads it. */
	FS_TRY(fs_core_record_save(&record));
	struct fs_error *error = write_all(now, record.installed);
	if (error && reinstalls)
		fs_error_free(fs_core_record_save(&old));
	else if (error)
		unlink(FS_CORE_RECORD_PATH);
	FS_TRY(error);
	report_installed(&record, now);
	warn_if_replaceable(executable);
	return NULL;
}

struct fs_error *fs_core_handler_remove(void)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *now[FS_SYSCTL_COUNT];
	struct fs_core_record record = { 0 };
	bool installed = false;
	FS_TRY(require_root() ?: fs_sysctls_read(&arena, now));
	FS_TRY(find_record(&arena, &record, &installed));
	if (!installed && fs_pattern_is_ours(now[FS_CORE_PATTERN]))
		return fs_error_remedy(
			fs_error_new(FS_GONE, FS_CORE_RECORD_PATH
				     " is missing, so what the handler replaced is unknown"),
			"install it again and then remove it, which gives the kernel's default pattern");
	for (size_t i = FS_SYSCTL_COUNT; installed && i--;) {
		if (fs_equal(now[i], record.previous[i]))
			continue;
		if (!fs_equal(now[i], record.installed[i])) {
			printf("Left %s at '%s': something else has set it since.\n", fs_sysctl_names[i],
			       now[i]);
			continue;
		}
		FS_TRY(fs_sysctl_write(fs_sysctl_names[i], record.previous[i]));
		printf("Restored %s to '%s'.\n", fs_sysctl_names[i], record.previous[i]);
	}
	if ((unlink(BOOT_DIR "/" BOOT_FILE) < 0 && errno != ENOENT) ||
	    (installed && unlink(FS_CORE_RECORD_PATH) < 0))
		return fs_error_os(errno, "delete " BOOT_DIR "/" BOOT_FILE " and " FS_CORE_RECORD_PATH);
	puts(installed ? "The core handler is removed." : "The core handler was not installed.");
	return NULL;
}

/* NULL if there is none. */
static const char *find_problem(const char *const *now)
{
	const char *fault = fs_core_handler_fault(now);
	if (!fault && fs_equal(now[FS_SUID_DUMPABLE], "0"))
		return "fs.suid_dumpable is 0, so workers that dropped their privileges are not covered";
	return fault;
}

struct fs_error *fs_core_handler_status(bool *ret_works)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *now[FS_SYSCTL_COUNT];
	struct fs_core_record record = { 0 };
	bool recorded = false;
	FS_TRY(require_root() ?: fs_sysctls_read(&arena, now));
	FS_TRY(find_record(&arena, &record, &recorded));
	bool in_place = fs_pattern_is_ours(now[FS_CORE_PATTERN]);
	const char *problem = in_place ? find_problem(now) : "something else has replaced its core pattern";
	problem = recorded ? problem : FS_CORE_RECORD_PATH " is missing, so no core is passed on";
	*ret_works = !problem;
	if (!recorded && !in_place)
		puts("The core handler is not installed.");
	else if (problem)
		printf("The core handler does not work fully: %s. Install it again.\n", problem);
	else
		printf("The core handler is installed. Its reports go to the agent whose state directory is "
		       "%s.\n",
		       record.state_dir);
	if (recorded && in_place)
		describe_chain(record.previous[FS_CORE_PATTERN]);
	for (size_t i = 0; i < FS_SYSCTL_COUNT; i++)
		printf("%s = %s\n", fs_sysctl_names[i], now[i]);
	return NULL;
}
