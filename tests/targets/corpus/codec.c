/* A library whose own thread dies, with no frame of the program's on its stack. */
#include <pthread.h>
#include <string.h>

#include "corpus.h"

static void *decode_frames(void *frame)
{
	return (char *)frame + strspn(frame, "0123456789");
}

void codec_start(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, decode_frames, NULL);
	pthread_join(thread, NULL);
}
