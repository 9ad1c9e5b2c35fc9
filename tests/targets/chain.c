/* chain N: allocates a list of N small blocks, prints the address of its far end, and waits. */
#include <stdio.h>
#include <stdlib.h>

struct link {
	struct link *next;
	long number;
};

struct link *head;

int main(int argc, char **argv)
{
	for (long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0, i = 0; i < count; i++) {
		struct link *link = malloc(sizeof *link);
		if (!link)
			return 1;
		*link = (struct link){ head, i };
		if (!head)
			printf("%p\n", (void *)link);
		head = link;
	}
	fflush(stdout);
	return getchar() != EOF;
}
