/* The text that a command prints. Names come from watched processes, so all that is added here is escaped. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "proto/query.pb-c.h"

/* Colour only stresses what the words say, since a pipe and NO_COLOR get none. */
enum fs_style {
	FS_STYLE_PLAIN,
	FS_STYLE_HEADING,
	FS_STYLE_FAINT,
	FS_STYLE_BAD,
	FS_STYLE_WARNING,
	FS_STYLE_GOOD,
	FS_STYLE_COMMAND, /* something to type */
};

/* For the state of a host, a crash or an alert. */
enum fs_style fs_state_style(const char *state);

/* Running out of memory anywhere sets `text.failed`, for one check at the end. */
struct fs_page {
	struct fs_buffer text;
	size_t width; /* of the terminal, in columns; 0 if the output goes elsewhere */
	struct fs_arena *arena;
	bool coloured;
};

/* Adds one line, with controls in it spelled out. */
FS_PRINTF(2, 3) void fs_page_line(struct fs_page *page, const char *format, ...);
/* Adds part of a line, likewise. fs_page_line or fs_page_blank_line ends it. */
FS_PRINTF(3, 4) void fs_page_put(struct fs_page *page, enum fs_style style, const char *format, ...);
/* A whole line in one style, broken between words to fit a terminal. */
FS_PRINTF(3, 4) void fs_page_styled_line(struct fs_page *page, enum fs_style style, const char *format, ...);
void fs_page_blank_line(struct fs_page *page);
/* As fs_page_line, but broken between words to fit a terminal, with the later lines indented by `indent`. */
void fs_page_paragraph(struct fs_page *page, size_t indent, const char *text);
/* A paragraph behind a name, lined up with others of its kind. Nothing if `value` is empty. */
void fs_page_field(struct fs_page *page, const char *name, const char *value);
/* Says how to see the rest, if `shown` is not all that there is. */
void fs_page_more(struct fs_page *page, size_t shown, const Fs__Scope *scope, const char *things);

/* These format a value. The text lives in the page's arena, and is never NULL. */
FS_PRINTF(2, 3) const char *fs_page_format(struct fs_page *page, const char *format, ...);
/* With controls spelled out, for measuring. Escaping it again changes nothing. */
const char *fs_page_escape(struct fs_page *page, const char *text);
/* "12,345" */
const char *fs_page_number(struct fs_page *page, uint64_t number);
/* "1 host", "3 hosts" */
const char *fs_page_count(struct fs_page *page, uint64_t number, const char *one, const char *many);
/* "12.5%" */
const char *fs_page_percent(struct fs_page *page, uint64_t part, uint64_t whole);
/* "0.25 s", "1h30m" */
const char *fs_page_seconds(struct fs_page *page, uint64_t duration);
/* "512 B", "7.2 MiB" */
const char *fs_page_size(struct fs_page *page, uint64_t bytes);
/* "5m ago" */
const char *fs_page_age(struct fs_page *page, int64_t time, int64_t now);
/* "2026-03-01 14:05:09 UTC" */
const char *fs_page_time(struct fs_page *page, int64_t time);
/* "a, b, c", or "-" */
const char *fs_page_list(struct fs_page *page, const char *const *items, size_t count);

static inline double fs_percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}
