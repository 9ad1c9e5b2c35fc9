#include "cli/export/flame.h"

#include "common/base/text.h"

static uint64_t hash_of(const char *text)
{
	struct fs_hash hash = fs_hash_bytes(text, strlen(text));
	return fs_hash_short(&hash);
}

int fs_flame_hue(const char *runtime)
{
	static const struct {
		const char *runtime;
		int hue;
	} hues[] = {
		{ "", -1 },    { "native", 28 },  { "jit", 54 },  { "node", 92 },    { "kernel", 140 },
		{ "go", 180 }, { "python", 210 }, { "php", 246 }, { "dotnet", 280 }, { "jvm", 352 },
	};
	for (size_t i = 0; i < FS_COUNT(hues); i++)
		if (fs_equal(hues[i].runtime, runtime))
			return hues[i].hue;
	return (int)(hash_of(runtime) % 360);
}

double fs_flame_shade(const char *name)
{
	return (double)(hash_of(name) % 10) / 9;
}

void fs_flame_put_markup(struct fs_buffer *out, const char *text)
{
	FS_AUTO(buffer) struct fs_buffer escaped = { 0 };
	fs_text_escape(&escaped, text);
	out->failed |= escaped.failed;
	for (const char *at = fs_buffer_text(&escaped); *at; at++) {
		/* These two are valid UTF-8, but end an XML document. */
		if (fs_starts_with(at, "\xef\xbf\xbe") || fs_starts_with(at, "\xef\xbf\xbf")) {
			fs_buffer_puts(out, "\uFFFD");
			at += 2;
		} else if (strchr("<>&\"'", *at)) {
			fs_buffer_printf(out, "&#%d;", *at);
		} else {
			fs_buffer_append(out, at, 1);
		}
	}
}
