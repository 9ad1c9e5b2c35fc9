#include "proto/inspector.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/clock.h"

#define EXIT_PATIENCE (5 * FS_SECOND)

static int arrange_files(const struct fs_inspector_setup *setup, int socket,
			 posix_spawn_file_actions_t *files)
{
	int result = posix_spawn_file_actions_adddup2(files, socket, FS_INSPECT_SOCKET);
	if (setup->runs_command && setup->output_to_stderr)
		return result ?: posix_spawn_file_actions_adddup2(files, STDERR_FILENO, STDOUT_FILENO);
	if (setup->runs_command)
		return result;
	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
		result = result ?: posix_spawn_file_actions_addopen(files, fd, "/dev/null", O_RDWR, 0);
	return result ?: posix_spawn_file_actions_addclosefrom_np(files, FS_INSPECT_SOCKET + 1);
}

static int spawn(const struct fs_inspector_setup *setup, int socket, pid_t *ret)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_init(&files);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, setup->signal_mask);
	posix_spawnattr_setflags(&attributes,
				 POSIX_SPAWN_SETSIGMASK | (setup->runs_command ? 0 : POSIX_SPAWN_SETSID));
	char *arguments[] = { (char *)FS_INSPECTOR_PROGRAM, (char *)FS_INSPECT_COMMAND, NULL };
	int result = arrange_files(setup, socket, &files)
			     ?: posix_spawnp(ret, setup->program, &files, &attributes, arguments, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return result;
}

struct fs_error *fs_inspector_start(const struct fs_inspector_setup *setup, pid_t *ret_pid, int *ret_socket)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fs_error_os(errno, "create a socket for the inspector");
	FS_AUTO(fd) int ours = ends[0];
	FS_AUTO(fd) int theirs = ends[1];
	int result = spawn(setup, theirs, ret_pid);
	if (result)
		return fs_error_os(result, "run %s", setup->program);
	*ret_socket = fs_take_fd(&ours);
	return NULL;
}

int fs_inspector_reap(pid_t pid)
{
	int status = 0;
	int64_t deadline = fs_clock_boot() + EXIT_PATIENCE;
	for (useconds_t pause = 50; waitpid(pid, &status, WNOHANG) == 0; pause = FS_MIN(2 * pause, 1000)) {
		if (fs_clock_boot() > deadline) {
			kill(pid, SIGKILL);
			TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
			break;
		}
		usleep(pause);
	}
	return status;
}

struct fs_error *fs_inspector_lost(pid_t pid)
{
	int status = fs_inspector_reap(pid);
	if (WIFSIGNALED(status))
		return fs_error_new(FS_OS, "the inspector (PID %d) died of SIG%s before it had answered", pid,
				    sigabbrev_np(WTERMSIG(status)) ?: "RT");
	return fs_error_remedy(fs_error_new(FS_OS,
					    "the inspector (PID %d) exited with %d before it had answered",
					    pid, WEXITSTATUS(status)),
			       "install fleetstack and " FS_INSPECTOR_PROGRAM " of one version");
}
