/* The helper that tells whether a command got a signal too. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/launch/witness.h"
#include "tests/unit/support.h"

/* It has the signal before it reads any order, as when it is slow to start. */
static bool saw_early_signal(bool has_command_left)
{
	int ends[2];
	require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
	struct fs_helper witness = { fork(), ends[0] };
	if (!witness.pid) {
		sigset_t all;
		sigfillset(&all);
		sigprocmask(SIG_BLOCK, &all, NULL);
		close(ends[0]);
		raise(SIGINT);
		_exit(send(ends[1], "", 1, 0) != 1 || fs_failed(fs_witness_serve(ends[1])));
	}
	close(ends[1]);
	require(recv(ends[0], &(char){ 0 }, 1, 0) == 1);
	if (has_command_left)
		fs_witness_leave_group(&witness);
	bool saw = fs_witness_saw(&witness, SIGINT);
	close(ends[0]);
	waitpid(witness.pid, NULL, 0);
	return saw;
}

TEST(a_signal_to_the_group_has_missed_a_command_that_had_left_it)
{
	assert_true(saw_early_signal(false));
	assert_false(saw_early_signal(true));
}

RUN_CASES(CASE(a_signal_to_the_group_has_missed_a_command_that_had_left_it))
