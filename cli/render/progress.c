#include "cli/render/progress.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define PATIENCE FS_SECOND
#define TICK (200 * FS_MILLISECOND)

enum {
	BAR_WIDTH = 30,
	USUAL_WIDTH = 80,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wait_ended = PTHREAD_COND_INITIALIZER;
static size_t shown; /* columns */
static bool is_bar, is_waiting, has_ticker;
static const char *awaited;
static int64_t silent_since;
static pthread_t ticker;

size_t fs_terminal_width(int fd)
{
	struct winsize size;
	return ioctl(fd, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

static void draw(const char *line)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	if (foreground > 0 && foreground != getpgrp())
		return;
	/* A line that wraps cannot be taken back. The terminal's echo of ^C needs two columns. */
	size_t width = fs_terminal_width(STDERR_FILENO) ?: USUAL_WIDTH, echo = strlen("^C");
	size_t length = FS_MIN(strlen(line), width > echo ? width - echo - 1 : 0);
	size_t covered = FS_MAX(length + echo, shown);
	fprintf(stderr, "\r%-*.*s", (int)(covered - echo), (int)length, line);
	shown = covered;
}

static void erase(void)
{
	if (shown)
		fprintf(stderr, "\r%*s\r", (int)shown, "");
	shown = 0;
	is_bar = false;
}

static void *tick(void *unused FS_UNUSED)
{
	FS_LOCK(&mutex);
	for (size_t turn = 0; is_waiting; turn++) {
		int64_t now = fs_clock_boot();
		if (!is_bar && now - silent_since >= PATIENCE) {
			char line[USUAL_WIDTH], time[FS_TIME_TEXT_MAX];
			snprintf(line, sizeof line, "%c Waiting for %s, %s", "|/-\\"[turn % 4], awaited,
				 fs_format_duration(now - silent_since, time));
			draw(line);
		}
		fs_wait_until(&wait_ended, &mutex, now + TICK);
	}
	return NULL;
}

bool fs_wait_begin(const char *what)
{
	FS_LOCK(&mutex);
	if (is_waiting)
		return false;
	is_waiting = true;
	awaited = what;
	silent_since = fs_clock_boot();
	/* Signals are for the thread that does the work. */
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	has_ticker = what && isatty(STDERR_FILENO) && pthread_create(&ticker, NULL, tick, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return true;
}

void fs_cleanup_wait(const bool *is_outermost)
{
	if (!*is_outermost)
		return;
	fs_progress_hold();
	is_waiting = false;
	pthread_cond_signal(&wait_ended);
	fs_progress_release();
	if (has_ticker)
		pthread_join(ticker, NULL);
}

void fs_progress_show(uint32_t done, uint32_t total, const char *things)
{
	if (!total || !isatty(STDERR_FILENO))
		return;
	char bar[BAR_WIDTH + 1] = "", line[2 * USUAL_WIDTH];
	memset(bar, '#', (uint64_t)FS_MIN(done, total) * BAR_WIDTH / total);
	snprintf(line, sizeof line, "[%-*s] %u of %u %s", BAR_WIDTH, bar, done, total, things);
	FS_LOCK(&mutex);
	draw(line);
	is_bar = true;
}

void fs_progress_clear(void)
{
	fs_progress_hold();
	fs_progress_release();
}

void fs_progress_hold(void)
{
	pthread_mutex_lock(&mutex);
	erase();
}

void fs_progress_release(void)
{
	silent_since = fs_clock_boot();
	pthread_mutex_unlock(&mutex);
}
