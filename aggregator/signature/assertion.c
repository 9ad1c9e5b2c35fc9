#include "aggregator/signature/assertion.h"

#include "aggregator/signature/rules.h"
#include "common/base/text.h"

#define OPENING "Assertion `"
#define CLOSING "' failed."

static bool is_the_librarys_own(const char *message, const struct fs_stack *stack)
{
	static const char *const own[] = { "Fatal glibc error*", "*: malloc.c:[0-9]*: sysmalloc: *",
					   "*: malloc.c:[0-9]*: _*", NULL };
	for (size_t i = 0; i + 1 < stack->frame_count; i++)
		if (fs_ends_with(stack->frames[i]->function, "__assert_fail") &&
		    (fs_frame_is_c_library(stack->frames[i + 1]) ||
		     fs_starts_with(stack->frames[i + 1]->function, "pthread_")))
			return true;
	return fs_matches_any(own, message);
}

void fs_assertion_put(struct fs_buffer *out, const char *message, const struct fs_stack *stack)
{
	const char *start = strstr(message, OPENING);
	if (!start || is_the_librarys_own(message, stack))
		return;
	start += strlen(OPENING);
	const char *end = NULL;
	for (const char *at = start; (at = strstr(at, CLOSING)); at++)
		end = at;
	/* A message that was cut short ends at a place that depends on the path before it. */
	if (end)
		fs_buffer_append(out, start, (size_t)(end - start));
}
