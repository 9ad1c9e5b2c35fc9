#include "proto/checkup.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/text.h"

#define FIX "; fix: "

void fs_checks_add(struct fs_checks *checks, const char *topic, Fs__Health health, const char *format, ...)
{
	char text[2 * FS_ERROR_TEXT_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);

	Fs__Check **items, *check;
	char *finding = fs_text_clean(checks->arena, text, FS_STRING_MAX);
	if (!finding || !FS_MESSAGE_NEW(checks->arena, check, check) ||
	    !FS_ARENA_NEW(checks->arena, items, checks->count + 1)) {
		checks->failed = true;
		return;
	}
	char *fix = strstr(finding, FIX);
	if (fix) {
		*fix = '\0';
		check->fix = fix + strlen(FIX);
	}
	check->topic = topic;
	check->health = health;
	check->finding = finding;
	for (size_t i = 0; i < checks->count; i++)
		items[i] = checks->items[i];
	items[checks->count++] = check;
	checks->items = items;
}

bool fs_checks_add_error(struct fs_checks *checks, const char *topic, Fs__Health health,
			 struct fs_error *error)
{
	char text[FS_ERROR_TEXT_MAX];
	if (error)
		fs_checks_add(checks, topic, health, "%s", fs_error_format(error, text));
	return fs_failed(error);
}
