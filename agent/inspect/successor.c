#include "agent/inspect/successor.h"

#include <inttypes.h>

#include "common/base/file.h"
#include "common/base/text.h"

struct fs_error *fs_predecessor_note(struct fs_predecessor *predecessor, const struct fs_subject *subject)
{
	struct fs_proc_stat stat = { 0 };
	fs_error_free(fs_proc_stat_at(subject->proc, "stat", &stat));
	fs_error_free(fs_proc_read(subject->pid, "cmdline", &predecessor->command_line));
	predecessor->parent = stat.parent;
	memcpy(predecessor->name, subject->name, sizeof predecessor->name);
	memcpy(predecessor->executable, subject->executable, sizeof predecessor->executable);
	predecessor->met = fs_clock_boot();
	return fs_proc_list(0, &predecessor->contemporaries);
}

void fs_predecessor_fini(struct fs_predecessor *predecessor)
{
	fs_buffer_fini(&predecessor->command_line);
	fs_array_fini(&predecessor->contemporaries);
}

/* A start time is rounded down to a tick, so it alone cannot tell. */
static bool is_newcomer(const struct fs_predecessor *predecessor, pid_t pid, const struct fs_proc_stat *stat)
{
	if (stat->started > predecessor->met)
		return true;
	FS_ARRAY_EACH(known, &predecessor->contemporaries)
		if (*known == pid)
			return false;
	return true;
}

/* 0 if it is no successor. */
static int likeness(const struct fs_predecessor *predecessor, pid_t pid, const struct fs_proc_stat *stat)
{
	if (stat->exiting || stat->kernel_thread || stat->parent == getpid() ||
	    !is_newcomer(predecessor, pid, stat))
		return 0;
	char executable[PATH_MAX];
	fs_proc_executable(pid, executable, sizeof executable);
	if (!fs_equal(stat->name, predecessor->name) &&
	    (!executable[0] || !fs_equal(executable, predecessor->executable)))
		return 0;
	FS_AUTO(buffer) struct fs_buffer line = { 0 };
	bool same_line = !fs_failed(fs_proc_read(pid, "cmdline", &line)) && line.size &&
			 line.size == predecessor->command_line.size &&
			 memcmp(line.data, predecessor->command_line.data, line.size) == 0;
	return 2 * same_line + (stat->parent == predecessor->parent);
}

static bool is_allowed(const struct fs_predecessor *predecessor, pid_t pid, const struct fs_proc_stat *stat)
{
	char line[48];
	FS_AUTO(buffer) struct fs_buffer roster = { 0 };
	if (!predecessor->roster)
		return true;
	snprintf(line, sizeof line, "\n%d %" PRId64 "\n", pid, stat->started);
	return !fs_failed(fs_file_read(AT_FDCWD, predecessor->roster, 64 * FS_MIB, &roster)) &&
	       (fs_starts_with(fs_buffer_text(&roster), line + 1) || strstr(fs_buffer_text(&roster), line));
}

struct fs_error *fs_successor_find(const struct fs_predecessor *predecessor, pid_t *ret, int64_t *ret_started)
{
	FS_AUTO(array) fs_pids all = { 0 };
	FS_TRY(fs_proc_list(0, &all));
	int best = 0;
	*ret = 0;
	FS_ARRAY_EACH(pid, &all) {
		struct fs_proc_stat stat;
		int score = fs_failed(fs_proc_stat(*pid, &stat)) ? 0 : likeness(predecessor, *pid, &stat);
		score = score && is_allowed(predecessor, *pid, &stat) ? score : 0;
		if (score > best || (score && score == best && stat.started < *ret_started)) {
			best = score;
			*ret = *pid;
			*ret_started = stat.started;
		}
	}
	return NULL;
}
