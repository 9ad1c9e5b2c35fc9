#include "common/base/random.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

void fs_random_bytes(void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = getrandom((char *)out + done, size - done, 0);
		if (count > 0)
			done += (size_t)count;
		else if (errno != EINTR)
			abort(); /* no kernel since 3.17 fails here, and a predictable token would be worse */
	}
}

int64_t fs_backoff(unsigned failures, int64_t first, int64_t longest)
{
	int64_t wait = first;
	for (unsigned i = 1; i < failures && wait < longest; i++)
		wait *= 2;
	wait = FS_MIN(wait, longest);
	uint64_t noise = 0;
	fs_random_bytes(&noise, sizeof noise);
	return wait - (int64_t)(noise % (uint64_t)(wait / 2 + 1));
}
