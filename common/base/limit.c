#include "common/base/limit.h"

#include <errno.h>

struct fs_error *fs_limit_lower(int resource, rlim_t value)
{
	struct rlimit limit;
	getrlimit(resource, &limit);
	limit.rlim_cur = limit.rlim_max = FS_MIN(limit.rlim_max, value);
	return setrlimit(resource, &limit) < 0 ? fs_error_os(errno, "limit its resources") : NULL;
}
