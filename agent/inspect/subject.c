#include "agent/inspect/subject.h"

#include <errno.h>

#include <sys/pidfd.h>
#include <sys/wait.h>

#include "agent/capture/probe.h"
#include "agent/discover/match.h"
#include "agent/inspect/ending.h"
#include "agent/trace/access.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define ANSWER_TIMEOUT (20 * FS_SECOND)
/* From the loss of its memory to its end; a large process takes a while. */
#define EXIT_TIMEOUT (10 * FS_SECOND)

enum {
	LISTED_MAX = 10,
	COMMAND_BYTES_MAX = 70,
	ANCESTORS_MAX = 256,
	TRIES_MAX = 40,
	PATIENT_TRIES = 4, /* in which another inspection may let go of a thread */
	PAUSE_MICROSECONDS = 500,
	COMM_LENGTH = 15,
};

static bool is_ancestor(pid_t pid)
{
	struct fs_proc_stat stat = { .parent = getppid() };
	for (int i = 0; i < ANCESTORS_MAX && stat.parent && stat.parent != pid; i++)
		if (fs_failed(fs_proc_stat(stat.parent, &stat)))
			break;
	return stat.parent == pid;
}

static bool fits(const char *pattern, pid_t pid, const struct fs_proc_stat *stat)
{
	/* Our parent is the CLI or the agent, and the command lines of its ancestors hold the pattern itself.
	 */
	return pid != getpid() && pid != getppid() && stat->parent != getpid() && !stat->kernel_thread &&
	       (!stat->exiting || stat->threads > 1) &&
	       fs_process_matches(&(struct fs_strings){ &pattern, 1 }, pid, stat->name) &&
	       !(strchr(pattern, ' ') && is_ancestor(pid));
}

struct fs_error *fs_subject_list(const char *pattern, fs_pids *out)
{
	struct match {
		uint64_t order;
		pid_t pid;
	};
	FS_AUTO(array) FS_ARRAY(struct match) matches = { 0 };
	FS_TRY(fs_proc_list(0, out));
	FS_ARRAY_EACH(pid, out) {
		struct fs_proc_stat stat;
		/* Those of one tick stay in the order of their PIDs. */
		if (!fs_failed(fs_proc_stat(*pid, &stat)) && fits(pattern, *pid, &stat))
			FS_NEED(fs_array_push(&matches,
					      (struct match){ (uint64_t)(stat.started + *pid), *pid }));
	}
	fs_array_sort(&matches, fs_compare_leading_u64);
	out->count = 0;
	FS_ARRAY_EACH(match, &matches)
		out->items[out->count++] = match->pid;
	return NULL;
}

static void put_command(struct fs_buffer *out, pid_t pid)
{
	FS_AUTO(buffer) struct fs_buffer line = { 0 };
	if (fs_failed(fs_proc_read(pid, "cmdline", &line)) || !line.size)
		return;
	for (size_t i = 0; i < line.size; i++)
		line.data[i] = line.data[i] ?: ' ';
	char *text = fs_text_trim((char *)line.data);
	size_t size = strlen(text), kept = FS_MIN(size, COMMAND_BYTES_MAX);
	text[kept] = '\0';
	fs_text_escape(out, text);
	fs_buffer_puts(out, kept < size ? "..." : "");
}

static struct fs_error *list_matches(const char *name, const fs_pids *matches)
{
	FS_AUTO(buffer) struct fs_buffer list = { 0 };
	for (size_t i = 0; i < FS_MIN(matches->count, LISTED_MAX); i++) {
		fs_buffer_printf(&list, "%s%d (", i ? ", " : "", matches->items[i]);
		put_command(&list, matches->items[i]);
		fs_buffer_puts(&list, ")");
	}
	if (matches->count > LISTED_MAX)
		fs_buffer_printf(&list, " and %zu more", matches->count - LISTED_MAX);
	return fs_error_new(FS_USAGE, "%zu processes match '%.100s': %s; fix: give the PID of one",
			    matches->count, name, fs_buffer_text(&list));
}

struct fs_error *fs_subject_find(const struct fs_inspection *inspection, struct fs_subject *ret)
{
	const Fs__InspectTarget *target = inspection->request->target;
	if (target->pid > INT32_MAX)
		return fs_error_remedy(fs_error_new(FS_GONE, "there is no process %u", target->pid),
				       "check the PID");
	if (target->pid)
		return fs_subject_open((pid_t)target->pid, target->started_ns, ret);
	FS_AUTO(array) fs_pids matches = { 0 };
	FS_TRY(fs_subject_list(target->name, &matches));
	if (!matches.count)
		return fs_error_remedy(fs_error_new(FS_GONE, "there is no process named '%s'", target->name),
				       "give its PID, its whole name, or a glob such as 'php*'");
	return matches.count > 1 ? list_matches(target->name, &matches)
				 : fs_subject_open(matches.items[0], 0, ret);
}

static pid_t tracer_of(pid_t tid)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	return fs_failed(fs_proc_read(tid, "status", &status))
		       ? 0
		       : (pid_t)fs_proc_status_field(&status, "TracerPid", 10);
}

static bool is_one_of_ours(pid_t tracer)
{
	struct fs_proc_stat stat;
	return fs_failed(fs_proc_stat(tracer, &stat)) || strncmp(stat.name, FS_TRACER_NAME, COMM_LENGTH) == 0;
}

/* Sleeping threads are read without ptrace, but a failure must not depend on whether all are asleep. */
static struct fs_error *check_traceable(const struct fs_subject *subject)
{
	FS_AUTO(fd) int memory = -1;
	pid_t reader = 0;
	FS_TRY(fs_subject_open_memory(subject, &memory, &reader));
	pid_t tracer = tracer_of(reader);
	return tracer && !is_one_of_ours(tracer) ? fs_access_explain_tracer(subject->pid, tracer) : NULL;
}

struct fs_error *fs_subject_open(pid_t pid, int64_t started, struct fs_subject *ret)
{
	char path[FS_PROC_PATH_MAX];
	struct fs_proc_stat stat = { 0 }, same;
	FS_AUTO(subject)
	struct fs_subject subject = { .pid = pid,
				      .proc = open(fs_proc_path(path, pid, ""),
						   O_PATH | O_DIRECTORY | O_CLOEXEC),
				      .pidfd = pidfd_open(pid, 0),
				      .events = -1,
				      .tracer = -1 };
	int pidfd_error = errno;
	FS_AUTO(error) struct fs_error *error = fs_access_check(pid, "", &stat);
	if (started && stat.started && stat.started != started)
		return fs_error_new(FS_GONE, "process %d has ended, and another has its PID now", pid);
	FS_TRY(fs_take(error));
	if (fs_failed(fs_proc_stat_at(subject.proc, "stat", &same)))
		return fs_error_new(FS_GONE, "process %d has ended", pid);
	if (subject.pidfd < 0)
		return fs_error_os(pidfd_error, "open process %d", pid);
	subject.started = stat.started;
	memcpy(subject.name, stat.name, sizeof subject.name);
	fs_proc_executable(fs_proc_live_thread(pid), subject.executable, sizeof subject.executable);
	FS_TRY(check_traceable(&subject));
	*ret = subject;
	subject.pid = 0;
	return NULL;
}

void fs_subject_disconnect(struct fs_subject *subject)
{
	fs_cleanup_fd(&subject->tracer);
	fs_tracer_stop(&subject->own_tracer);
}

void fs_subject_close(struct fs_subject *subject)
{
	if (!subject->pid)
		return;
	fs_subject_disconnect(subject);
	fs_cleanup_fd(&subject->proc);
	fs_cleanup_fd(&subject->pidfd);
	fs_ending_close(&subject->events);
	subject->pid = 0;
}

void fs_subject_expect_end(struct fs_subject *subject)
{
	if (subject->events < 0)
		subject->events = fs_ending_listen(subject->pid);
}

bool fs_subject_has_ended(const struct fs_subject *subject)
{
	return fs_packet_await(subject->pidfd, 0);
}

const char *fs_subject_describe_end(const struct fs_subject *subject, char text[static FS_ERROR_TEXT_MAX])
{
	int status = fs_ending_status(subject->proc, subject->pidfd, subject->events);
	FS_AUTO(buffer) struct fs_buffer words = { 0 };
	fs_buffer_printf(&words, "process %d (", subject->pid);
	fs_text_escape(&words, subject->name);
	fs_buffer_puts(&words, ") ended");
	if (status < 0)
		fs_buffer_puts(&words, "; only its parent knows how");
	else if (WIFEXITED(status))
		fs_buffer_printf(&words, ": it exited with status %d", WEXITSTATUS(status));
	else if (sigabbrev_np(WTERMSIG(status)))
		fs_buffer_printf(&words, ": it was killed by SIG%s", sigabbrev_np(WTERMSIG(status)));
	else
		fs_buffer_printf(&words, ": it was killed by signal %d", WTERMSIG(status));
	snprintf(text, FS_ERROR_TEXT_MAX, "%s", fs_buffer_text(&words));
	return text;
}

struct fs_error *fs_subject_ended(const struct fs_subject *subject)
{
	char text[FS_ERROR_TEXT_MAX];
	return fs_error_new(FS_GONE, "%s", fs_subject_describe_end(subject, text));
}

struct fs_error *fs_subject_open_memory(const struct fs_subject *subject, int *ret_fd, pid_t *ret_reader)
{
	/* The thread may exit, and an exec has moments in which none has memory. */
	for (int64_t deadline = fs_clock_boot() + EXIT_TIMEOUT; fs_clock_boot() < deadline;) {
		char path[FS_PROC_PATH_MAX];
		struct fs_proc_stat stat;
		pid_t reader = fs_proc_live_thread(subject->pid);
		FS_AUTO(fd) int fd = open(fs_proc_path(path, reader, "mem"), O_RDONLY | O_CLOEXEC);
		int error = fd < 0 ? errno : 0;
		bool lives = fs_probe_stat(subject->proc, reader, &stat) && !stat.exiting;
		if (lives && error && error != ESRCH && error != ENOENT)
			return fs_access_explain(subject->pid, error);
		if (lives && !error && fs_probe_memory_is_live(fd)) {
			*ret_fd = fs_take_fd(&fd);
			if (ret_reader)
				*ret_reader = reader;
			return NULL;
		}
		if (fs_packet_await(subject->pidfd, fs_clock_boot() + FS_MILLISECOND))
			return fs_subject_ended(subject);
	}
	return fs_error_new(FS_GONE, "process %d is ending, and has no memory left", subject->pid);
}

/* One that has only borrowed the thread may end with its own inspection, so it is no good to connect to. */
static pid_t standing_tracer_of(pid_t tid)
{
	pid_t tracer = tracer_of(tid);
	if (tracer)
		usleep(PAUSE_MICROSECONDS);
	return tracer && tracer_of(tid) == tracer ? tracer : 0;
}

/* `other` is the tracer that has the process, or 0. Leaves no connection if that cannot be reached. */
static struct fs_error *connect_tracer(struct fs_subject *subject, pid_t other)
{
	if (other && other != subject->own_tracer.pid) {
		subject->tracer = fs_tracer_connect(other);
		return NULL;
	}
	if (subject->own_tracer.pid &&
	    !fs_failed(fs_tracer_connect_own(&subject->own_tracer, &subject->tracer)))
		return NULL;
	fs_helper_stop(&subject->own_tracer);
	FS_TRY(fs_tracer_start(-1, &subject->own_tracer));
	return fs_tracer_connect_own(&subject->own_tracer, &subject->tracer);
}

struct fs_error *fs_subject_connect(struct fs_subject *subject)
{
	return subject->tracer < 0
		       ? connect_tracer(subject, standing_tracer_of(fs_proc_live_thread(subject->pid)))
		       : NULL;
}

/* A connection that ends gives ENOTCONN. */
static struct fs_error *exchange(struct fs_subject *subject, pid_t other, struct fs_service_request *request,
				 struct fs_service_answer *answer, struct fs_descriptors *files)
{
	FS_AUTO(descriptors) struct fs_descriptors proof = { 0 };
	FS_TRY(fs_subject_open_memory(subject, &proof.fds[0], &request->reader));
	proof.count = 1;

	if (subject->tracer < 0) {
		FS_TRY(connect_tracer(subject, other ?: standing_tracer_of(request->reader)));
	}
	if (subject->tracer >= 0 && fs_packet_send(subject->tracer, request, sizeof *request, &proof, 0)) {
		if (!fs_packet_await(subject->tracer, fs_clock_boot() + ANSWER_TIMEOUT))
			return fs_error_new(FS_TIMEOUT, "the tracer does not answer");
		if (fs_packet_receive(subject->tracer, answer, sizeof *answer, files, 0) == FS_ARRIVED &&
		    answer->format == FS_SERVICE_FORMAT)
			return NULL;
	}
	*answer = (struct fs_service_answer){ .error = ENOTCONN };
	return NULL;
}

struct fs_error *fs_subject_ask(struct fs_subject *subject, struct fs_service_request *request,
				struct fs_service_answer *ret, struct fs_descriptors *files)
{
	request->format = FS_SERVICE_FORMAT;
	request->pid = subject->pid;
	request->started = subject->started;
	*ret = (struct fs_service_answer){ 0 };
	for (int tries = 0; tries < TRIES_MAX; tries++) {
		FS_TRY(exchange(subject, tries > PATIENT_TRIES ? ret->other_tracer : 0, request, ret, files));
		if (!ret->error)
			return NULL;
		if (files)
			fs_descriptors_close(files);
		if (ret->error == ESRCH)
			return fs_subject_ended(subject);
		bool changed_hands =
			ret->error == ENOTCONN || (ret->other_tracer && is_one_of_ours(ret->other_tracer));
		/* Another inspection may have let go before the tracer could see who had the thread. */
		if (!changed_hands && ret->error != ESTALE && (ret->error != EPERM || tries > PATIENT_TRIES))
			break;
		if (changed_hands)
			fs_cleanup_fd(&subject->tracer);
		usleep(tries * PAUSE_MICROSECONDS);
	}
	pid_t other = ret->other_tracer ?: tracer_of(request->reader);
	if (other && other != subject->own_tracer.pid)
		return fs_access_explain_tracer(subject->pid, other);
	if (ret->error == ENOTCONN)
		return fs_error_new(FS_UNAVAILABLE, "the tracer keeps ending");
	return fs_access_explain(subject->pid, ret->error);
}
