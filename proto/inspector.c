#include "proto/inspector.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/clock.h"

static int arrange_files(const struct fs_inspector_setup *setup, int socket, int shared,
			 posix_spawn_file_actions_t *files)
{
	int result = posix_spawn_file_actions_adddup2(files, socket, FS_INSPECT_SOCKET);
	if (setup->runs_command && setup->output_to_stderr)
		return result ?: posix_spawn_file_actions_adddup2(files, STDERR_FILENO, STDOUT_FILENO);
	if (setup->runs_command)
		return result;
	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
		result = result ?: posix_spawn_file_actions_addopen(files, fd, "/dev/null", O_RDWR, 0);
	if (shared >= 0)
		result = result ?: posix_spawn_file_actions_adddup2(files, shared, FS_INSPECT_SHARED);
	return result ?: posix_spawn_file_actions_addclosefrom_np(files, FS_INSPECT_SHARED + (shared >= 0));
}

static int spawn(const struct fs_inspector_setup *setup, int socket, int shared, pid_t *ret)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_init(&files);
	posix_spawnattr_init(&attributes);
	if (setup->signal_mask)
		posix_spawnattr_setsigmask(&attributes, setup->signal_mask);
	posix_spawnattr_setflags(&attributes, (setup->signal_mask ? POSIX_SPAWN_SETSIGMASK : 0) |
						      (setup->runs_command ? 0 : POSIX_SPAWN_SETSID));
	char *arguments[] = { (char *)FS_INSPECTOR_PROGRAM, (char *)FS_INSPECT_COMMAND, NULL };
	int result = arrange_files(setup, socket, shared, &files)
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
	/* Out of the way of the numbers that the inspector's descriptors get. */
	FS_AUTO(fd)
	int shared = setup->shared ? fcntl(*setup->shared, F_DUPFD_CLOEXEC, FS_INSPECT_SHARED + 1) : -1;
	int result = setup->shared && shared < 0 ? errno : spawn(setup, theirs, shared, ret_pid);
	if (result)
		return fs_error_os(result, "run %s", setup->program);
	*ret_socket = fs_take_fd(&ours);
	return NULL;
}

int fs_inspector_reap(pid_t pid, int64_t deadline)
{
	int status = -1;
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
	int status = fs_inspector_reap(pid, fs_clock_boot() + FS_SECOND);
	if (status < 0)
		return fs_error_new(FS_OS, "the inspector (PID %d) died before it had answered", pid);
	if (WIFSIGNALED(status))
		return fs_error_new(FS_OS, "the inspector (PID %d) died of SIG%s before it had answered", pid,
				    sigabbrev_np(WTERMSIG(status)) ?: "RT");
	return fs_error_remedy(fs_error_new(FS_OS,
					    "the inspector (PID %d) exited with %d before it had answered",
					    pid, WEXITSTATUS(status)),
			       "install fleetstack and " FS_INSPECTOR_PROGRAM " of one version");
}
