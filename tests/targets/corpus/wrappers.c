/* The helpers that many bugs die in. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "corpus.h"

static void vdie(const char *format, va_list arguments)
{
	vfprintf(stderr, format, arguments);
	abort();
}

void die(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vdie(format, arguments);
	__builtin_unreachable();
}

__attribute__((noreturn)) void leave_core(void);
__attribute__((noreturn)) void close_journal(void);
__attribute__((noreturn)) void notify_supervisor(const char *message);

void leave_core(void)
{
	abort();
}

void close_journal(void)
{
	fflush(NULL);
	leave_core();
}

void notify_supervisor(const char *message)
{
	fputs(message, stderr);
	close_journal();
}

void log_fatal(const char *message)
{
	notify_supervisor(message);
}

static void log_write(const char *label, const char *text)
{
	sink = (int)strlen(text);
	fprintf(stderr, "%s: %s", label, text);
}

static void log_line(const char *label, const char *text)
{
	log_write(label, text);
	fputc('\n', stderr);
}

void log_info(const char *label, const char *text)
{
	log_line(label, text);
	fflush(stderr);
}

void *xmalloc(size_t size)
{
	void *block = malloc(size);
	if (!block)
		die("no room for %zu bytes\n", size);
	return block;
}

void *xcalloc(size_t count, size_t size)
{
	return memset(xmalloc(count * size), 0, count * size);
}

char *xstrdup(const char *text)
{
	size_t size = strlen(text) + 1;
	return memcpy(xmalloc(size), text, size);
}

void xfree(void *block)
{
	free(block);
}

void check_failed(const char *condition, int line)
{
	die("line %d: %s does not hold\n", line, condition);
}
