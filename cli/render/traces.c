#include "cli/render/traces.h"

const char *fs_exception_text(struct fs_page *page, const struct fs_exception *exception)
{
	return fs_page_format(page, "%s%s%s", exception->type, *exception->message ? ": " : "",
			      exception->message);
}

/* A C++ exception has neither a trace nor inner ones. */
static bool has_details(const struct fs_exceptions *exceptions)
{
	return exceptions->count > 1 || (exceptions->count && exceptions->items[0].trace.frame_count);
}

/* Names the exception that holds an inner one, unless that is the one before. */
static const char *heading(struct fs_page *page, const struct fs_exceptions *exceptions, size_t index)
{
	size_t holder = index - 1;
	while (exceptions->items[holder].depth >= exceptions->items[index].depth)
		holder--;
	if (holder == index - 1)
		return fs_page_format(page, "Inner exception %zu,", index);
	return holder ? fs_page_format(page, "Inner exception %zu, also held by inner exception %zu,", index,
				       holder)
		      : fs_page_format(page, "Inner exception %zu, also held by the outermost,", index);
}

void fs_traces_text_under(struct fs_page *page, const char *title, const struct fs_exceptions *exceptions)
{
	for (size_t i = 0; i < exceptions->count; i++) {
		const struct fs_exception *exception = &exceptions->items[i];
		if (!i && !title && !exception->trace.frame_count)
			continue; /* as at its throw, where the thread's stack says it all */
		fs_page_blank_line(page);
		fs_page_paragraph(page, 2,
				  fs_page_format(page, "%s %s", i ? heading(page, exceptions, i) : title ?: "Exception",
						 fs_exception_text(page, exception)));
		if (exception->trace.frame_count)
			fs_stack_text(page, &exception->trace, NULL);
		else
			fs_page_line(page, "    No trace is known.");
	}
}

void fs_traces_text(struct fs_page *page, const struct fs_exceptions *exceptions)
{
	fs_traces_text_under(page, NULL, exceptions);
}

static json_t *words_json(const struct fs_exception *exception)
{
	return FS_JSON_OBJECT({ "type", json_string(exception->type) },
			      { "message", json_string(exception->message) });
}

/* Moves *next past the exception and all that it holds. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by FS_INNER_EXCEPTIONS_MAX
static json_t *tree_json(struct fs_page *page, const struct fs_exceptions *exceptions, size_t *next)
{
	const struct fs_exception *exception = &exceptions->items[(*next)++];
	json_t *inner = json_array();
	while (*next < exceptions->count && exceptions->items[*next].depth > exception->depth)
		inner = fs_json_append(inner, tree_json(page, exceptions, next));
	json_t *trace = exception->trace.frame_count ? fs_stack_json(page, &exception->trace, NULL)
						     : FS_JSON_OBJECT({ "frames", json_array() });
	return fs_json_merge(fs_json_merge(words_json(exception), trace), FS_JSON_OBJECT({ "inner", inner }));
}

json_t *fs_traces_json_whole(struct fs_page *page, const struct fs_exceptions *exceptions)
{
	return tree_json(page, exceptions, &(size_t){ 0 });
}

json_t *fs_traces_json(struct fs_page *page, const struct fs_exceptions *exceptions)
{
	if (!has_details(exceptions))
		return exceptions->count ? words_json(&exceptions->items[0]) : json_null();
	return fs_traces_json_whole(page, exceptions);
}
