/* What the programs in this folder share. Each takes a mode as its first argument. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline, used, aligned(64)))

/* The same instructions wherever it is used, so equal counts take equal time. The line keeps its users
 * distinct. */
#define SPIN(count)                                                                                          \
	do {                                                                                                 \
		long left = (count);                                                                         \
		__asm__ volatile(".p2align 5\n1: imul %%eax, %%eax\ndec %0\njnz 1b # %c1"                    \
				 : "+r"(left)                                                                \
				 : "i"(__LINE__)                                                             \
				 : "eax");                                                                   \
	} while (0)

struct mode {
	const char *name;
	void (*run)(char **arguments);
};

static inline void say(const char *line)
{
	puts(line);
	fflush(stdout);
}

/* Returns when the test sends a line, or closes the pipe. */
static inline void await_line(void)
{
	for (int next = 0; next != '\n' && next != EOF;)
		next = getchar();
}

static inline __attribute__((always_inline)) int run_mode(const struct mode *modes, char **argv)
{
	for (; modes->name && argv[1]; modes++) {
		if (strcmp(modes->name, argv[1]) == 0) {
			modes->run(argv + 2);
			return 0;
		}
	}
	fputs("unknown mode\n", stderr);
	return 2;
}
