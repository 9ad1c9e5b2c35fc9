/* "corpus" lists the bugs. "corpus NUMBER VARIANT" dies of one, in threads that have the number as their
 * name. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "corpus.h"

volatile int zero, one = 1, variant, sink;
void *volatile nothing;
volatile size_t too_much = SIZE_MAX - 1;

/* As in a server, all bugs share their outer frames. */
static int serve_request(const struct bug *bug)
{
	volatile char *padding = __builtin_alloca(1 + 48 * (size_t)variant);
	*padding = 0;
	bug->run();
	return sink + *padding;
}

int main(int argc, char **argv)
{
	static const struct bug *const lists[] = { faults, failures, overflows, object_bugs };
	long number = 0;
	for (size_t i = 0; i < sizeof lists / sizeof(void *); i++) {
		for (const struct bug *bug = lists[i]; bug->name; bug++, number++) {
			if (argc < 3) {
				puts(bug->name);
			} else if (number == strtol(argv[1], NULL, 10)) {
				variant = (int)strtol(argv[2], NULL, 10);
				prctl(PR_SET_NAME, argv[1]);
				printf("%s survived with %d\n", bug->name, serve_request(bug));
			}
		}
	}
	return 0;
}
