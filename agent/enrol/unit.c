#include "agent/enrol/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "common/base/procfs.h"

bool fs_host_has_systemd(void)
{
	return access("/run/systemd/system", F_OK) == 0;
}

/* Unless `is_question`, it says why it fails on our standard error. */
static struct fs_error *systemctl(const char *verb, const char *unit, bool is_question)
{
	const char *arguments[] = { "systemctl", "--quiet", "--no-pager", verb, unit, NULL };
	posix_spawn_file_actions_t files;
	pid_t pid = 0;
	int status = 0;
	fflush(stdout);
	signal(SIGCHLD, SIG_DFL); /* ignored, it would cost us the status */
	posix_spawn_file_actions_init(&files);
	int result = 0;
	for (int fd = STDOUT_FILENO; is_question && fd <= STDERR_FILENO; fd++)
		result = result ?: posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_WRONLY, 0);
	result = result ?: posix_spawnp(&pid, arguments[0], &files, NULL, (char **)arguments, environ);
	posix_spawn_file_actions_destroy(&files);
	if (result || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return fs_error_os(result ?: errno, "run systemctl");
	return status ? fs_error_new(FS_OS, "'systemctl %s %s' failed", verb, unit) : NULL;
}

static bool holds(const char *question)
{
	return !fs_failed(systemctl(question, FS_AGENT_UNIT, true));
}

/* What `systemctl enable` needs: the name, or the path under a prefix where systemd does not look. */
static const char *find_unit(char path[static PATH_MAX])
{
	if (holds("cat"))
		return FS_AGENT_UNIT;
	char executable[PATH_MAX];
	fs_proc_executable(getpid(), executable, sizeof executable);
	snprintf(path, PATH_MAX, "%s/lib/systemd/system/" FS_AGENT_UNIT, dirname(dirname(executable)));
	return access(path, F_OK) == 0 ? path : NULL;
}

struct fs_error *fs_unit_check(void)
{
	char path[PATH_MAX];
	if (find_unit(path))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_GONE, "systemd has no " FS_AGENT_UNIT ", or it is masked"),
			       "install the agent's package, or run 'cmake --install'");
}

struct fs_error *fs_unit_bring_up(bool restarts)
{
	char path[PATH_MAX];
	if (holds("is-enabled")) {
		puts(FS_AGENT_UNIT " is enabled already.");
	} else {
		FS_TRY(systemctl("enable", find_unit(path) ?: FS_AGENT_UNIT, false));
		puts("Enabled " FS_AGENT_UNIT ", so that it starts at each boot.");
	}
	bool runs = holds("is-active");
	if (runs && !restarts) {
		puts(FS_AGENT_UNIT " is running already.");
		return NULL;
	}
	struct fs_error *error = systemctl("restart", FS_AGENT_UNIT, false);
	if (error)
		return fs_error_remedy(error, "see 'journalctl -u " FS_AGENT_UNIT "', and enrol again");
	printf("%s " FS_AGENT_UNIT ".\n", runs ? "Restarted" : "Started");
	return NULL;
}
