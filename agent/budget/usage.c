#include "agent/budget/usage.h"

#include <malloc.h>
#include <time.h>

#include "common/base/clock.h"
#include "common/base/file.h"

int64_t fs_usage_cpu(void)
{
	struct timespec time;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return time.tv_sec * FS_SECOND + time.tv_nsec;
}

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);

/* Most of what is resident is the sanitizer's, which holds on to all that is freed. */
uint64_t fs_usage_memory(void)
{
	return __sanitizer_get_current_allocated_bytes();
}
#else
uint64_t fs_usage_memory(void)
{
	/* In pages: the size, what is resident, and the part of that which is not anonymous. */
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (fs_failed(fs_file_read(AT_FDCWD, "/proc/self/statm", 4 * FS_KIB, &text)) || !text.size)
		return 0;
	char *rest = strchrnul((char *)text.data, ' ');
	uint64_t resident = strtoull(rest, &rest, 10), shared = strtoull(rest, NULL, 10);
	return (resident - FS_MIN(shared, resident)) * (uint64_t)sysconf(_SC_PAGESIZE);
}
#endif

void fs_usage_trim(void)
{
	malloc_trim(0);
}
