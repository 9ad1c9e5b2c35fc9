#include "agent/launch/witness.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "common/base/clock.h"

/* systemd signals a unit's processes one by one, the agent first. */
#define STRAGGLER_WAIT (50 * FS_MILLISECOND)

enum {
	ANSWER_WAIT_MILLISECONDS = 2000,
	LEAVE_GROUP = 0, /* any other request is a signal's number */
};

bool fs_witness_saw(const struct fs_helper *witness, int signal)
{
	bool saw = false;
	if (!witness->pid)
		return false;
	while (recv(witness->socket, &saw, sizeof saw, MSG_DONTWAIT) > 0)
		; /* answers that came too late */
	struct pollfd answer = { .fd = witness->socket, .events = POLLIN };
	return send(witness->socket, &signal, sizeof signal, MSG_NOSIGNAL | MSG_DONTWAIT) > 0 &&
	       poll(&answer, 1, ANSWER_WAIT_MILLISECONDS) > 0 &&
	       recv(witness->socket, &saw, sizeof saw, 0) > 0 && saw;
}

void fs_witness_leave_group(const struct fs_helper *witness)
{
	if (witness->pid)
		send(witness->socket, &(int){ LEAVE_GROUP }, sizeof(int), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* The order may have waited, and what was sent to the group meanwhile has missed the command. */
static void leave_group(void)
{
	sigset_t all;
	sigfillset(&all);
	setpgid(0, 0);
	while (sigtimedwait(&all, NULL, &(struct timespec){ 0 }) > 0)
		;
}

/* Every signal is blocked here, so it stays pending until it is asked about. */
struct fs_error *fs_witness_serve(int socket)
{
	for (int signal = 0; TEMP_FAILURE_RETRY(recv(socket, &signal, sizeof signal, 0)) == sizeof signal;) {
		if (signal == LEAVE_GROUP) {
			leave_group();
			continue;
		}
		sigset_t wanted;
		sigemptyset(&wanted);
		sigaddset(&wanted, signal);
		bool saw = TEMP_FAILURE_RETRY(sigtimedwait(
				   &wanted, NULL, &(struct timespec){ .tv_nsec = STRAGGLER_WAIT })) == signal;
		if (send(socket, &saw, sizeof saw, MSG_NOSIGNAL) < 0)
			return fs_error_os(errno, "answer the agent");
	}
	return NULL;
}
