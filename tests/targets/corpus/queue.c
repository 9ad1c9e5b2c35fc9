/* A library whose own thread dies, with no frame of the program's on its stack. */
#include <pthread.h>

#include "corpus.h"

static void *drain_jobs(void *job)
{
	return *(void **)job;
}

void queue_start(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, drain_jobs, NULL);
	pthread_join(thread, NULL);
}
