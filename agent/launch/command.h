/* `-- COMMAND`: a child with our real streams, limits and signal settings, held back until it is watched. */
#pragma once

#include "common/base/helper.h"

/* Zeroed, there is no command. */
struct fs_command {
	bool own_session; /* set beforehand: it gets a session of its own, without a terminal */
	pid_t pid;
	int gate; /* closing it lets the command start; so does our death */
	bool held;
	bool left_group;
	struct fs_helper witness;
};

/* Call before starting any thread, and before changing any limit or signal setting. */
FS_MUST_CHECK struct fs_error *fs_command_fork(struct fs_command *command, char **arguments);
/* Lets it exec. If that fails it says why, and exits with 127 (not found) or 126, as a shell would. */
void fs_command_release(struct fs_command *command);
/* Call now and then: notices that the command has left our process group. */
void fs_command_check_group(struct fs_command *command);
/* Passes on a signal that we received, unless the command got it too, or is its sender. */
void fs_command_forward(const struct fs_command *command, int signal, pid_t sender);
/*
 * Reaps every child that has ended, as a container's first process must. True if the command was one, with
 * its exit status, or 128 plus its signal. Does not wait.
 */
bool fs_command_reap(struct fs_command *command, int *ret_status);
/* The command runs on, or starts now if it was still held. */
void fs_command_fini(struct fs_command *command);
#define fs_cleanup_command fs_command_fini
