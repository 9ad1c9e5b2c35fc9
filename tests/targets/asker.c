/*
 * asker TRACER PID PROOF: asks that tracer for the first thread of a process, and prints the name of the
 * answer's errno, "served" or "hung up". PROOF is a file to send; "path:FILE" opens it with O_PATH,
 * "write:FILE" for writing, and "none" sends nothing. It waits for a line between opening the proof and
 * asking.
 */
#include <fcntl.h>

#include "agent/trace/client.h"
#include "common/base/text.h"
#include "target.h"

static int open_proof(const char *word)
{
	if (fs_starts_with(word, "path:"))
		return open(strchr(word, ':') + 1, O_PATH);
	return fs_starts_with(word, "write:") ? open(strchr(word, ':') + 1, O_WRONLY) : open(word, O_RDONLY);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	pid_t pid = (pid_t)strtol(argv[2], NULL, 10);
	int socket = fs_tracer_connect((pid_t)strtol(argv[1], NULL, 10));
	struct fs_descriptors proof = { { open_proof(argv[3]) }, !fs_equal(argv[3], "none") }, files = { 0 };
	struct fs_proc_stat stat;
	if (socket < 0 || (proof.count && proof.fds[0] < 0) || fs_failed(fs_proc_stat(pid, &stat)))
		return 1;
	say("connected");
	await_line();

	struct fs_service_request request = { FS_SERVICE_FORMAT,
					      FS_SERVICE_VISIT,
					      pid,
					      pid,
					      stat.started,
					      { .visit = { 4096, false, 1, .tids = { pid } } } };
	struct fs_service_answer answer;
	if (!fs_packet_send(socket, &request, sizeof request, &proof, 0) ||
	    !fs_packet_await(socket, FS_NEVER) ||
	    fs_packet_receive(socket, &answer, sizeof answer, &files, 0) != FS_ARRIVED)
		say("hung up");
	else
		say(files.count ? "served" : strerrorname_np(answer.error));
	return 0;
}
