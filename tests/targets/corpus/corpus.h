/* What the parts of the corpus share. The compiler is free to inline and to make tail calls. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct bug {
	const char *name;
	void (*run)(void);
};

#define BUG(function)                                                                                        \
	{                                                                                                    \
#function, function                                                                          \
	}

/* Each list ends with an empty entry. */
extern const struct bug faults[], failures[], overflows[], object_bugs[];

/* Values that the compiler cannot foresee. `variant` picks among the ways to one bug, and differs from run to
 * run. */
extern volatile int zero, one, variant, sink;
extern void *volatile nothing;
extern volatile size_t too_much;

/* wrappers.c */
__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);
__attribute__((noreturn)) void log_fatal(const char *message);
void log_info(const char *label, const char *text);
void *xmalloc(size_t size);
void *xcalloc(size_t count, size_t size);
char *xstrdup(const char *text);
void xfree(void *block);
void check_failed(const char *condition, int line);
#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __LINE__))

/* relays.c: each ends in a call, of which an optimiser makes a jump. */
void record_login(const char *user);
void record_visit(const char *path);
void refund(int *balance);

/* Each library starts a thread of its own, and waits for it. */
void cache_start(void);
void codec_start(void);
void queue_start(void);

#ifdef __cplusplus
}
#endif
