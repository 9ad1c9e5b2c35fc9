#include "agent/crash/stderr_lines.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/packet.h"
#include "common/base/text.h"

#define JOURNAL_SOCKET "/run/systemd/journal/stdout"
/* For journald to read what the process wrote last; and for the answer. */
#define SYNC_TIME (5 * FS_SECOND)
#define QUERY_TIME (10 * FS_SECOND)
#define ANSWER_MAX FS_MIB

enum {
	LINE_BYTES_MAX = 500
};

static pid_t spawn_journalctl(const char *const *arguments, int output)
{
	static const char *const environment[] = { "LC_ALL=C.UTF-8", NULL };
	posix_spawn_file_actions_t files;
	pid_t pid = 0;
	posix_spawn_file_actions_init(&files);
	int result = posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
	result = result ?: posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	result = result ?: posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
	const char *program =
		access("/usr/bin/journalctl", X_OK) == 0 ? "/usr/bin/journalctl" : "/bin/journalctl";
	result = result ?: posix_spawn(&pid, program, &files, NULL, (char **)arguments, (char **)environment);
	posix_spawn_file_actions_destroy(&files);
	return result ? 0 : pid;
}

/* Appends what it prints within `allowed`. */
static void run_journalctl(const char *const *arguments, int64_t allowed, struct fs_buffer *out)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	FS_AUTO(fd) int answer = ends[0];
	pid_t pid = spawn_journalctl(arguments, ends[1]);
	close(ends[1]);
	int64_t deadline = fs_clock_boot() + allowed;
	char chunk[4 * FS_KIB];
	for (ssize_t size; out->size < ANSWER_MAX && fs_packet_await(answer, deadline) &&
			   (size = read(answer, chunk, sizeof chunk)) > 0;)
		fs_buffer_append(out, chunk, (size_t)size);
	if (pid && kill(pid, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

static void read_journal(const struct fs_capture_process *process, size_t count, struct fs_buffer *out)
{
	char pid[32], since[48], lines[32];
	snprintf(pid, sizeof pid, "_PID=%d", process->pid);
	/* An earlier process may have had the PID. */
	snprintf(since, sizeof since, "--since=@%" PRId64,
		 (fs_clock_wall() - fs_clock_boot() + process->started) / FS_SECOND);
	snprintf(lines, sizeof lines, "--lines=%zu", count);
	run_journalctl((const char *[]){ "journalctl", "--sync", NULL }, SYNC_TIME, out);
	/* With --since, only the reverse order gives the last lines in every version. */
	FS_AUTO(buffer) struct fs_buffer newest_first = { 0 };
	run_journalctl((const char *[]){ "journalctl", "--quiet", "--no-pager", "--all", "--output=cat",
					 "--reverse", since, lines, pid, "_TRANSPORT=stdout", NULL },
		       QUERY_TIME, &newest_first);
	/* An answer that was cut short ends in part of a line. */
	const char *last = newest_first.size ? memrchr(newest_first.data, '\n', newest_first.size) : NULL;
	for (size_t end = last ? (size_t)(last - fs_buffer_text(&newest_first)) + 1 : 0; end;) {
		const uint8_t *newline = memrchr(newest_first.data, '\n', end - 1);
		size_t start = newline ? (size_t)(newline - newest_first.data) + 1 : 0;
		fs_buffer_append(out, newest_first.data + start, end - start);
		end = start;
	}
}

struct fs_error *fs_stderr_lines_add(struct fs_arena *arena, const struct fs_remains *remains, size_t count,
				     Fs__Crash *crash)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_buffer_append(&text, remains->stderr_tail.data, remains->stderr_tail.size);
	if (count && remains->process.stderr_is_socket && access(JOURNAL_SOCKET, F_OK) == 0)
		read_journal(&remains->process, count, &text);
	FS_TRY(fs_buffer_check(&text));
	for (size_t i = 0; i < text.size; i++)
		text.data[i] = text.data[i] ?: ' ';
	FS_AUTO(array) FS_ARRAY(const char *) lines = { 0 };
	for (char *rest = (char *)text.data, *line; (line = fs_text_next_line(&rest));)
		FS_NEED(!*line || fs_array_push(&lines, line));
	/* The first is cut, unless the copy starts where the file does. */
	size_t whole = lines.count - (lines.count && remains->stderr_tail.address);
	crash->n_stderr_lines = FS_MIN(count, whole);
	FS_NEED(FS_ARENA_NEW(arena, crash->stderr_lines, crash->n_stderr_lines));
	for (size_t i = 0; i < crash->n_stderr_lines; i++)
		FS_NEED(crash->stderr_lines[i] = fs_text_clean(
				arena, lines.items[lines.count - crash->n_stderr_lines + i], LINE_BYTES_MAX));
	return NULL;
}
