/* The page is its three files and the profile as JSON, in the shape that page/flame.js describes. */
#include <inttypes.h>

#include "cli/export/flame.h"
#include "common/base/text.h"

/* Nothing is fetched, whatever a name may hold. */
#define POLICY "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"

/* `text` has no controls. Without "<" nothing in it can end the script element, or open a comment. */
static void put_string(struct fs_buffer *out, const char *text)
{
	fs_buffer_puts(out, "\"");
	while (*text) {
		size_t plain = strcspn(text, "\"\\<");
		fs_buffer_append(out, text, plain);
		text += plain;
		if (*text)
			fs_buffer_printf(out, "\\u%04x", (unsigned)*text++);
	}
	fs_buffer_puts(out, "\"");
}

/* There may be millions, which printf is too slow for. */
static void put_number(struct fs_buffer *out, uint64_t number)
{
	char text[24], *end = text + sizeof text, *start = end;
	do
		*--start = (char)('0' + number % 10);
	while (number /= 10);
	if (out->size && out->data[out->size - 1] != '[')
		*--start = ',';
	fs_buffer_append(out, start, (size_t)(end - start));
}

static void put_functions(struct fs_buffer *out, const struct fs_paths *paths)
{
	FS_ARRAY_EACH(function, &paths->functions) {
		const char *texts[] = { function->name, function->module, function->file, function->runtime };
		fs_buffer_puts(out, function == paths->functions.items ? "[" : ",\n[");
		for (size_t i = 0; i < FS_COUNT(texts); i++) {
			put_string(out, texts[i]);
			fs_buffer_puts(out, ",");
		}
		fs_buffer_printf(out, "%d,%d]", fs_flame_hue(function->runtime),
				 (int)(100 * fs_flame_shade(function->name)));
	}
}

static void put_data(struct fs_buffer *out, const struct fs_paths *paths, size_t sides, bool inverted)
{
	size_t length = 0;
	FS_ARRAY_EACH(path, &paths->paths)
		length += path->length;
	fs_buffer_printf(out, "{\"inverted\":%s,\"count\":%zu,\"length\":%zu,\"wholes\":[",
			 inverted ? "true" : "false", paths->paths.count, length);
	for (size_t side = 0; side < sides; side++)
		fs_buffer_printf(out, "%s{\"samples\":%" PRIu64 ",\"ns\":%" PRIu64 "}", side ? "," : "",
				 fs_paths_whole(paths, side).samples, fs_paths_whole(paths, side).cpu_ns);
	fs_buffer_puts(out, "],\n\"functions\":[");
	put_functions(out, paths);
	fs_buffer_puts(out, "],\n\"paths\":[");
	for (size_t i = 0; i < paths->paths.count; i++) {
		const struct fs_path *path = &paths->paths.items[i];
		size_t shared = fs_paths_shared(paths, i);
		put_number(out, shared);
		put_number(out, path->length - shared);
		for (size_t j = shared; j < path->length; j++)
			put_number(out, path->functions[j]);
		for (size_t side = 0; side < sides; side++) {
			put_number(out, path->weights[side].samples);
			put_number(out, path->weights[side].cpu_ns);
		}
	}
	fs_buffer_puts(out, "]}");
}

static void put_element(struct fs_buffer *out, const char *tag, const char *text)
{
	if (!*text)
		return;
	fs_buffer_printf(out, "<%s>", tag);
	fs_flame_put_markup(out, text);
	fs_buffer_printf(out, "</%s>\n", tag);
}

struct fs_error *fs_flame_write_html(const struct fs_paths *paths, const struct fs_caption *caption,
				     bool inverted, struct fs_buffer *out)
{
	fs_buffer_puts(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
			    "<meta http-equiv=\"Content-Security-Policy\" content=\"" POLICY "\">\n"
			    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
			    "<link rel=\"icon\" href=\"data:,\">\n");
	put_element(out, "title", caption->title);
	fs_buffer_printf(out, "<style>\n%s</style>\n</head>\n<body>\n<header>\n", fs_flame_page_css);
	put_element(out, "h1", caption->title);
	put_element(out, "p", caption->sides[FS_PATH_BASE]);
	put_element(out, "p", caption->sides[FS_PATH_NEW]);
	fs_buffer_printf(out, "</header>\n%s<script type=\"application/json\" id=\"profile\">",
			 fs_flame_page_html);
	put_data(out, paths, *caption->sides[FS_PATH_BASE] ? 2 : 1, inverted);
	fs_buffer_printf(out, "</script>\n<script>\n%s</script>\n</body>\n</html>\n", fs_flame_page_js);
	return fs_buffer_check(out);
}
