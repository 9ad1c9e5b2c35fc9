#include "cli/commands/watch.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "cli/commands/invocation.h"
#include "cli/inspect/interrupt.h"
#include "cli/render/output.h"
#include "common/base/text.h"

#define CLEAR_SCREEN "\033[H\033[J"

/* 0 unless the output is a screen that can be drawn anew. */
static size_t screen_height(void)
{
	struct winsize size;
	return !fs_equal(getenv("TERM") ?: "", "dumb") && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0
		       ? size.ws_row
		       : 0;
}

/* A longer page would scroll its hottest rows away. */
static void keep_lines(struct fs_buffer *text, size_t count)
{
	for (size_t i = 0; i < text->size; i++)
		if (text->data[i] == '\n' && count-- <= 1)
			fs_buffer_truncate(text, i + 1);
}

static struct fs_error *show_once(struct fs_invocation invocation, const char *method,
				  const ProtobufCMessage *request, const struct fs_renderer *renderer,
				  bool is_first)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	invocation.arena = &arena;
	void *reply = NULL;
	FS_TRY(fs_invocation_call(&invocation, method, request, &reply));
	FS_AUTO(page) struct fs_page page = fs_page_begin(&arena);
	size_t height = invocation.json ? 0 : screen_height();
	char interval[FS_TIME_TEXT_MAX];
	if (invocation.json)
		page.width = 0; /* which keeps each answer to one line */
	else
		fs_buffer_puts(&page.text, height ? CLEAR_SCREEN : is_first ? "" : "\n");
	if (!invocation.json)
		fs_page_styled_line(&page, FS_STYLE_FAINT, "%s, every %s; Ctrl-C ends.",
				    fs_page_time(&page, fs_clock_wall()),
				    fs_format_duration(invocation.profile.interval, interval));
	FS_TRY(fs_invocation_render(&invocation, &page, renderer, reply));
	if (height)
		keep_lines(&page.text, height - 1);
	return fs_page_print(&page);
}

struct fs_error *fs_invocation_watch(const struct fs_invocation *invocation, const char *method,
				     const ProtobufCMessage *request, const struct fs_renderer *renderer)
{
	FS_TRY(show_once(*invocation, method, request, renderer, true) ?: fs_interrupt_catch());
	for (bool is_away = false;;) {
		struct pollfd wake = { .fd = fs_interrupt_fd(), .events = POLLIN };
		poll(&wake, 1, fs_poll_timeout(fs_clock_boot() + invocation->profile.interval));
		if (fs_interrupted())
			return NULL;
		FS_AUTO(error)
		struct fs_error *error = show_once(*invocation, method, request, renderer, false);
		if (error && error->code != FS_UNAVAILABLE && error->code != FS_TIMEOUT)
			return fs_take(error);
		char text[FS_ERROR_TEXT_MAX];
		if (error && !is_away)
			fs_remark("Trying again: %s", fs_error_format(error, text));
		is_away = error;
	}
}
