#include "agent/core/chain.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "agent/core/core_file.h"
#include "common/base/file.h"
#include "common/base/text.h"

bool fs_chain_is_wanted(const struct fs_core_record *record, const struct fs_core_dump *dump)
{
	const char *pattern = record->previous[FS_CORE_PATTERN];
	/* Such a process dumps at all only because we changed fs.suid_dumpable. */
	if (fs_specifier_number(&dump->specifiers, 'd') == FS_DUMP_MODE_ROOT &&
	    fs_equal(record->previous[FS_SUID_DUMPABLE], "0"))
		return false;
	return *pattern == '|' || fs_specifier_number(&dump->specifiers, 'c') >= (uint64_t)getpagesize();
}

/* It gets what the kernel would have given it: no environment, no output, and the pidfd as descriptor 3. */
static struct fs_error *spawn(const struct fs_strings *command, int input, pid_t *ret)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t all;
	sigfillset(&all);
	posix_spawn_file_actions_init(&files);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
	int result = posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
	result = result ?: posix_spawn_file_actions_addclose(&files, STDOUT_FILENO);
	result = result ?: posix_spawn_file_actions_addclose(&files, STDERR_FILENO);
	result = result
			 ?: posix_spawn(ret, command->items[0], &files, &attributes, (char **)command->items,
					(char *[]){ NULL });
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return result ? fs_error_os(result, "start the previous core handler, %s", command->items[0]) : NULL;
}

static struct fs_error *feed_handler(const struct fs_core_record *record, const struct fs_core_dump *dump)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_strings command = { 0 };
	int ends[2];
	FS_TRY(fs_pattern_expand_command(&arena, record->previous[FS_CORE_PATTERN], &dump->specifiers,
					 &command));
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fs_error_os(errno, "create a pipe");
	FS_AUTO(fd) int output = ends[1];
	pid_t pid = 0;
	struct fs_error *error = spawn(&command, ends[0], &pid);
	close(ends[0]);
	FS_TRY(error);
	/* It may stop reading at any point. */
	bool is_read = !fs_failed(fs_write_all(output, dump->head.data, dump->head.size));
	for (ssize_t count = 1; is_read && count > 0; is_read = count >= 0)
		count = TEMP_FAILURE_RETRY(splice(STDIN_FILENO, NULL, output, NULL, FS_MIB, 0));
	fs_cleanup_fd(&output);
	/* The process stays for as long as our input is open. With a limit of 0 it would not have waited. */
	if (!is_read || fs_equal(record->previous[FS_PIPE_LIMIT], "0"))
		close(STDIN_FILENO);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return NULL;
}

struct fs_error *fs_chain_pass_on(const struct fs_core_record *record, const struct fs_core_dump *dump)
{
	const char *pattern = record->previous[FS_CORE_PATTERN];
	return *pattern == '|' ? feed_handler(record, dump) : fs_core_file_write(pattern, dump);
}
