#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

struct fs_error fs_error_nomem = { .code = FS_NOMEM, .message = "out of memory" };

FS_PRINTF(2, 0) static struct fs_error *make(enum fs_code code, const char *format, va_list args)
{
	struct fs_error *error = calloc(1, sizeof *error);
	if (!error || vasprintf(&error->message, format, args) < 0) {
		free(error);
		return &fs_error_nomem;
	}
	error->code = code;
	return error;
}

struct fs_error *fs_error_new(enum fs_code code, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	struct fs_error *error = make(code, format, args);
	va_end(args);
	return error;
}

static struct fs_error *chain(struct fs_error *outer, struct fs_error *cause)
{
	if (outer == &fs_error_nomem)
		return cause;
	outer->cause = cause;
	return outer;
}

static enum fs_code code_of_errno(int number)
{
	switch (number) {
	case ENOMEM:
		return FS_NOMEM;
	case ENOENT:
	case ESRCH:
		return FS_GONE;
	case EACCES:
	case EPERM:
		return FS_DENIED;
	case ENOSYS:
		return FS_UNSUPPORTED;
	default:
		return FS_OS;
	}
}

struct fs_error *fs_error_os(int number, const char *format, ...)
{
	struct fs_error *cause = fs_error_new(code_of_errno(number), "%s", strerror(number));
	va_list args;
	va_start(args, format);
	struct fs_error *error = make(cause->code, format, args);
	va_end(args);
	return chain(error, cause);
}

struct fs_error *fs_error_wrap(struct fs_error *cause, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	struct fs_error *error = make(cause->code, format, args);
	va_end(args);
	return chain(error, cause);
}

void fs_error_free(struct fs_error *error)
{
	while (error && error != &fs_error_nomem) {
		struct fs_error *cause = error->cause;
		free(error->message);
		free(error);
		error = cause;
	}
}

static void append(char *text, const char *separator, const char *more)
{
	size_t used = strlen(text);
	snprintf(text + used, FS_ERROR_TEXT_MAX - used, "%s%s", used ? separator : "", more);
}

const char *fs_error_format(const struct fs_error *error, char text[static FS_ERROR_TEXT_MAX])
{
	const char *remedy = NULL;
	text[0] = '\0';
	for (; error; error = error->cause) {
		append(text, ": ", error->message);
		remedy = remedy ? remedy : error->remedy;
	}
	if (remedy)
		append(text, "; fix: ", remedy);
	return text;
}
