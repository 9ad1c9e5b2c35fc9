#include "agent/launch/command.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/launch/witness.h"
#include "common/base/log.h"

enum {
	STATUS_NOT_RUNNABLE = 126,
	STATUS_NOT_FOUND = 127,
	STATUS_SIGNALLED = 128,
};

/* systemd addresses these to the process that it started. Left as ours, the command would ignore its watchdog
 * and its sockets. */
static void take_over_from_parent(void)
{
	static const char *const variables[] = { "WATCHDOG_PID", "LISTEN_PID", "SYSTEMD_EXEC_PID" };
	char own[16];
	snprintf(own, sizeof own, "%d", getpid());
	for (size_t i = 0; i < FS_COUNT(variables); i++) {
		const char *pid = getenv(variables[i]);
		if (pid && strtol(pid, NULL, 10) == getppid())
			setenv(variables[i], own, 1);
	}
}

_Noreturn static void run(int gate, char **arguments)
{
	/* Where Yama lets only ancestors trace, this admits the agent's tracer. */
	prctl(PR_SET_PTRACER, getppid());
	take_over_from_parent();
	char byte;
	send(gate, "", 1, MSG_NOSIGNAL);
	TEMP_FAILURE_RETRY(read(gate, &byte, 1));
	execvp(arguments[0], arguments);
	int number = errno;
	fs_exit_status(program_invocation_short_name, fs_error_os(number, "run %s", arguments[0]));
	_exit(number == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE);
}

struct fs_error *fs_command_fork(struct fs_command *command, char **arguments)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fs_error_os(errno, "create a socket");
	FS_AUTO(fd) int ours = ends[0];
	FS_AUTO(fd) int theirs = ends[1];
	pid_t pid = fork();
	if (pid < 0)
		return fs_error_os(errno, "start %s", arguments[0]);
	if (pid == 0) {
		close(ours);
		if (command->own_session)
			setsid();
		run(theirs, arguments);
	}
	fs_cleanup_fd(&theirs);
	char ready;
	TEMP_FAILURE_RETRY(read(ours, &ready, 1));
	command->pid = pid;
	command->gate = fs_take_fd(&ours);
	command->held = true;
	fs_log_failure(
		FS_LOG_WARNING, "witness_failed",
		fs_helper_start(&(struct fs_helper_setup){ .name = FS_WITNESS_NAME }, &command->witness));
	return NULL;
}

void fs_command_release(struct fs_command *command)
{
	if (command->held)
		close(command->gate);
	command->held = false;
}

void fs_command_check_group(struct fs_command *command)
{
	if (!command->pid || command->left_group || getpgid(command->pid) == getpgrp())
		return;
	command->left_group = true;
	fs_witness_leave_group(&command->witness);
}

void fs_command_forward(const struct fs_command *command, int signal, pid_t sender)
{
	/* A witness that is still in our group says nothing of a command that has just left it. */
	bool arrived = fs_witness_saw(&command->witness, signal) &&
		       (command->left_group || getpgid(command->pid) == getpgrp());
	if (command->pid && !arrived && sender != command->pid)
		kill(command->pid, signal);
}

bool fs_command_reap(struct fs_command *command, int *ret_status)
{
	bool ended = false;
	int status = 0;
	for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
		if (child != command->pid)
			continue;
		ended = true;
		command->pid = 0;
		*ret_status = WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
	}
	return ended;
}

void fs_command_fini(struct fs_command *command)
{
	fs_command_release(command);
	fs_helper_stop(&command->witness);
}
