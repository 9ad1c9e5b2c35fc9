#include "agent/inspect/catch_line.h"
#include "common/base/file.h"

#include <errno.h>

/* The tracer's watchdog ends it long before, unless the host itself stands still. */
#define NEWS_TIMEOUT (10 * FS_TRACER_TIMEOUT)
#define RENEWAL_INTERVAL (250 * FS_MILLISECOND)

static struct fs_error *explain_breakpoint(pid_t pid, int number)
{
	const char *remedy = "run as root, outside any seccomp filter that forbids perf_event_open";
	if (number == ENOSPC)
		return fs_error_remedy(
			fs_error_new(FS_LIMIT, "a thread of process %d has no hardware breakpoint left", pid),
			"end another catch, or run the agent with --no-exceptions");
	if (number == ENOMEM || number == EMFILE)
		remedy = "raise the limits on locked memory and open files; each thread takes some of both";
	else if (number != EACCES && number != EPERM)
		remedy = "catching exceptions takes Linux 5.13 with perf events and hardware breakpoints";
	return fs_error_remedy(fs_error_os(number, "set a breakpoint in process %d", pid), remedy);
}

struct fs_error *fs_catch_line_open(struct fs_catch_line *line, pid_t pid, int64_t started,
				    const struct fs_catch_wishes *wishes, struct fs_catch_news *ret_armed)
{
	struct fs_service_request request = { .verb = FS_SERVICE_CATCH, .wishes = *wishes };
	struct fs_service_answer answer;
	FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
	fs_catch_line_close(line);
	line->is_over = false;
	FS_TRY(fs_subject_open(pid, started, &line->subject));
	FS_TRY(fs_subject_ask(&line->subject, &request, &answer, &files));
	if (files.count != 2)
		return fs_error_os(EMFILE, "receive the tracer's line");
	line->orders = files.fds[--files.count];
	line->news = files.fds[--files.count];
	FS_TRY(fs_catch_line_receive(line, ret_armed, NULL));
	return ret_armed->error ? explain_breakpoint(pid, ret_armed->error) : NULL;
}

void fs_catch_line_close(struct fs_catch_line *line)
{
	fs_cleanup_fd(&line->orders);
	fs_cleanup_fd(&line->news);
	fs_subject_close(&line->subject);
}

struct fs_error *fs_catch_line_receive(struct fs_catch_line *line, struct fs_catch_news *ret,
				       struct fs_descriptors *out)
{
	if (!fs_packet_await(line->news, fs_clock_boot() + NEWS_TIMEOUT))
		return fs_error_new(FS_TIMEOUT, "the tracer does not answer");
	if (fs_packet_receive(line->news, ret, sizeof *ret, out, 0) != FS_ARRIVED)
		return fs_error_remedy(
			fs_error_new(FS_UNAVAILABLE,
				     "the tracer has died or stalled; the process runs on without it"),
			"start the catch again");
	if (ret->kind == FS_CATCH_OVER) {
		line->is_over = true;
		line->over = *ret;
	}
	return NULL;
}

/* If it fails, the next news will say why. */
static void order(const struct fs_catch_line *line, enum fs_catch_verb verb, int64_t lease)
{
	struct fs_catch_order message;
	memset(&message, 0, sizeof message);
	message.verb = verb;
	message.lease = lease;
	fs_error_free(fs_write_all(line->orders, &message, sizeof message));
}

void fs_catch_line_finish(const struct fs_catch_line *line)
{
	order(line, FS_CATCH_FINISH, 0);
}

void fs_catch_line_renew(struct fs_catch_line *line, int64_t lease)
{
	if (lease == FS_LEASE_DEFAULT && fs_clock_boot() - line->renewed < RENEWAL_INTERVAL)
		return;
	line->renewed = fs_clock_boot();
	order(line, FS_CATCH_RENEW, lease);
}

struct fs_error *fs_catch_line_end_pause(struct fs_catch_line *line, bool hold)
{
	struct fs_catch_news news = { 0 };
	order(line, hold ? FS_CATCH_HOLD : FS_CATCH_RESUME, 0);
	FS_TRY(fs_catch_line_receive(line, &news, NULL));
	if (news.kind == FS_CATCH_DONE && !news.error)
		return NULL;
	bool has_expired = line->is_over && line->over.over.ending == FS_ENDED_BY_LEASE;
	return fs_error_new(FS_GONE, has_expired
					     ? "the inspector stalled, so the tracer let the process go on"
					     : "the process has ended, or the catch has");
}
