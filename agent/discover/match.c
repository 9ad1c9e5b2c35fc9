#include "agent/discover/match.h"

#include <fnmatch.h>
#include <limits.h>

#include "common/base/text.h"

static bool command_line_matches(const char *pattern, pid_t pid)
{
	FS_AUTO(buffer) struct fs_buffer line = { 0 };
	if (fs_failed(fs_proc_read(pid, "cmdline", &line)) || !line.size)
		return false;
	for (size_t i = 0; i < line.size; i++)
		line.data[i] = line.data[i] ?: ' ';
	return fnmatch(pattern, fs_text_trim((char *)line.data), 0) == 0;
}

bool fs_program_matches(const struct fs_strings *patterns, const char *executable, const char *name)
{
	bool matches = false;
	for (size_t i = 0; i < patterns->count && !matches; i++) {
		const char *pattern = patterns->items[i];
		if (strchr(pattern, ' '))
			continue;
		if (strchr(pattern, '/'))
			matches = fnmatch(pattern, executable, 0) == 0;
		else
			matches = fnmatch(pattern, name, 0) == 0 ||
				  fnmatch(pattern, fs_path_name(executable), 0) == 0;
	}
	return matches;
}

bool fs_process_matches(const struct fs_strings *patterns, pid_t pid, const char *name)
{
	if (!patterns->count)
		return false;
	char executable[PATH_MAX];
	fs_proc_executable(pid, executable, sizeof executable);
	bool matches = fs_program_matches(patterns, executable, name);
	for (size_t i = 0; i < patterns->count && !matches; i++)
		matches = strchr(patterns->items[i], ' ') && command_line_matches(patterns->items[i], pid);
	return matches;
}
