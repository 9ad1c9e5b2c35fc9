/* A library whose own thread dies, with no frame of the program's on its stack. */
#include <pthread.h>
#include <string.h>

#include "corpus.h"

static void *evict_entries(void *key)
{
	return (char *)key + strlen(key);
}

void cache_start(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, evict_entries, NULL);
	pthread_join(thread, NULL);
}
