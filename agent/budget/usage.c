#include "agent/budget/usage.h"

#include <malloc.h>
#include <time.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/procfs.h"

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
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	if (fs_failed(fs_file_read(AT_FDCWD, "/proc/self/status", 64 * FS_KIB, &status)))
		return 0;
	return fs_proc_status_field(&status, "RssAnon", 10) * FS_KIB;
}
#endif

void fs_usage_trim(void)
{
	malloc_trim(0);
}
