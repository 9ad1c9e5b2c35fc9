#include "common/stack/pattern.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#include "common/base/text.h"

#define MODULE_PREFIX "module:"

struct fs_error *fs_pattern_check(const char *pattern)
{
	if (*pattern && fs_text_is_clean(pattern, FS_FUNCTION_MAX))
		return NULL;
	return fs_error_new(FS_USAGE, "a pattern is UTF-8 text of 1 to %d bytes", FS_FUNCTION_MAX);
}

static bool has_capital(const char *text)
{
	while (*text && !isupper((unsigned char)*text))
		text++;
	return *text;
}

static bool part_matches(const char *part, const char *function, const char *module)
{
	int flags = has_capital(part) ? 0 : FNM_CASEFOLD;
	/* Two colons make it a C++ namespace. */
	if (fs_starts_with(part, MODULE_PREFIX) && part[strlen(MODULE_PREFIX)] != ':')
		return fs_equal(part + strlen(MODULE_PREFIX), module) ||
		       fnmatch(part + strlen(MODULE_PREFIX), module, flags) == 0;
	return (flags ? strcasestr : strstr)(function, part) || fnmatch(part, function, flags) == 0;
}

bool fs_pattern_matches(const char *pattern, const struct fs_frame *frame)
{
	FS_AUTO(buffer) struct fs_buffer label = { 0 };
	if (!fs_frame_is_named(frame))
		fs_frame_put_label(&label, frame);
	const char *function = fs_frame_is_named(frame) ? frame->function : fs_buffer_text(&label);
	if (!strchr(pattern, '|') || strstr(pattern, "operator|"))
		return part_matches(pattern, function, frame->module);
	char parts[FS_FUNCTION_MAX + 1], *rest = NULL;
	snprintf(parts, sizeof parts, "%s", pattern);
	for (char *part = strtok_r(parts, "|", &rest); part; part = strtok_r(NULL, "|", &rest))
		if (part_matches(part, function, frame->module))
			return true;
	return false;
}
