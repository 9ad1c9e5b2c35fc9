#include "cli/render/names.h"

#include <ctype.h>

#include "common/base/text.h"

enum {
	DEPTH_MAX = 4 /* brackets nested deeper are the first to go, all at once */
};

/* The length of "operator<<", "operator()" and their like, whose brackets enclose nothing; else 0. */
static size_t operator_length(const char *text)
{
	if (!fs_starts_with(text, "operator"))
		return 0;
	size_t length = strlen("operator");
	return length + (fs_starts_with(text + length, "()") ? 2 : strspn(text + length, "<>=-"));
}

/* The bracket that closes the one at `open`; else the end, as of a name that an agent has cut. */
static const char *closing_bracket(const char *open)
{
	const char *at = open;
	for (size_t depth = 0; *at; at += operator_length(at) ?: 1) {
		depth += *at == '<' || *at == '(';
		if ((*at == ')' || (*at == '>' && at[-1] != '-')) && --depth == 0)
			break;
	}
	return at;
}

/* Arguments follow a name. Other brackets are part of one: "(*Server).Serve", "<T as Read>::read". */
static bool opens_arguments(const char *name, const char *at)
{
	if ((*at != '<' && *at != '(') || at == name)
		return false;
	bool follows_operator = at - name > 1 && fs_starts_with(at - 2, "< <");
	return follows_operator || isalnum((unsigned char)at[-1]) || strchr("_<>)]=", at[-1]) ||
	       at[-1] & 0x80;
}

/* Puts an ellipsis for the arguments that lie inside `depth` others. */
static const char *without_arguments(struct fs_page *page, const char *name, size_t depth)
{
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	const char *closes[DEPTH_MAX];
	size_t inside = 0;
	for (const char *at = name; *at;) {
		size_t length = operator_length(at) ?: 1;
		const char *close = opens_arguments(name, at) ? closing_bracket(at) : NULL;
		inside -= inside && at == closes[inside - 1];
		fs_buffer_append(&out, at, length);
		at += length;
		if (close && inside < depth) {
			closes[inside++] = close;
		} else if (close && close - at > 1) {
			fs_buffer_puts(&out, "…");
			at = close;
		}
	}
	page->text.failed |= out.failed;
	return fs_page_format(page, "%s", fs_buffer_text(&out));
}

/* The separator behind the outermost scope of `name`; NULL if there is no scope. */
static const char *next_scope(const char *name)
{
	for (const char *at = name + strspn(name, ":./"); *at; at += operator_length(at) ?: 1) {
		if ((*at == '<' || *at == '(') && !*(at = closing_bracket(at)))
			break;
		if (fs_starts_with(at, "::") || ((*at == '.' || *at == '/') && at[1]))
			return at;
	}
	return NULL;
}

const char *fs_page_cut(struct fs_page *page, const char *escaped, size_t width)
{
	if (fs_text_width(escaped) <= width)
		return escaped;
	return fs_page_format(page, "%.*s…", (int)fs_text_fit(escaped, width - 1), escaped);
}

const char *fs_page_shorten(struct fs_page *page, const char *name, size_t width)
{
	name = fs_page_escape(page, name);
	if (!width)
		return name;
	for (size_t depth = DEPTH_MAX + 1; depth-- > 0 && fs_text_width(name) > width;)
		name = without_arguments(page, name, depth);
	if (fs_text_width(name) <= width)
		return name;
	const char *rest = name;
	for (const char *next; fs_text_width(rest) >= width && (next = next_scope(rest));)
		rest = next;
	return fs_page_cut(page, rest == name ? name : fs_page_format(page, "…%s", rest), width);
}
