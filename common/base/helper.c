#include "common/base/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* posix_spawn, because a forked child of a process with nng's threads may do nothing but exec. */
static int spawn(const struct fs_helper_setup *setup, int socket, int shared, pid_t *ret)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t all;
	sigfillset(&all);
	posix_spawn_file_actions_init(&files);
	posix_spawnattr_init(&attributes);
	int result = posix_spawn_file_actions_adddup2(&files, socket, FS_HELPER_SOCKET);
	if (shared >= 0)
		result = result ?: posix_spawn_file_actions_adddup2(&files, shared, FS_HELPER_SHARED);
	for (int fd = 0; fd <= (setup->logs ? STDOUT_FILENO : STDERR_FILENO); fd++)
		result = result ?: posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
	result = result ?: posix_spawn_file_actions_addclosefrom_np(&files, FS_HELPER_SHARED + (shared >= 0));
	posix_spawnattr_setsigmask(&attributes, &all);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						      (setup->own_session ? POSIX_SPAWN_SETSID : 0));
	char *arguments[] = { (char *)setup->name, NULL };
	result = result ?: posix_spawn(ret, "/proc/self/exe", &files, &attributes, arguments, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return result;
}

struct fs_error *fs_helper_start(const struct fs_helper_setup *setup, struct fs_helper *ret)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fs_error_os(errno, "create a socket for %s", setup->name);
	FS_AUTO(fd) int ours = ends[0];
	FS_AUTO(fd) int theirs = ends[1];
	pid_t pid = 0;
	/* Out of the way of the numbers that the helper's descriptors get. */
	FS_AUTO(fd)
	int shared = setup->shared ? fcntl(*setup->shared, F_DUPFD_CLOEXEC, FS_HELPER_SHARED + 1) : -1;
	int result = setup->shared && shared < 0 ? errno : spawn(setup, theirs, shared, &pid);
	if (result)
		return fs_error_os(result, "start %s", setup->name);
	*ret = (struct fs_helper){ pid, fs_take_fd(&ours) };
	return NULL;
}

void fs_helper_stop(struct fs_helper *helper)
{
	if (!helper->pid)
		return;
	close(helper->socket);
	/* If it has been reaped already, the PID may be another's by now. */
	if (waitpid(helper->pid, NULL, WNOHANG) == 0 && kill(helper->pid, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(helper->pid, NULL, 0));
	*helper = (struct fs_helper){ 0 };
}
