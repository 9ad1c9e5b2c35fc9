#include "agent/inspect/heap/spare_memory.h"

#include "agent/memory/limits.h"
#include "common/base/file.h"

#define UNKNOWN_AVAILABLE (1024 * FS_MIB)

size_t fs_spare_memory(void)
{
	FS_AUTO(fd) int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	fs_error_free(fs_write_all(score, "1000", strlen("1000")));

	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_error_free(fs_file_read(AT_FDCWD, "/proc/meminfo", FS_MIB, &text));
	const char *line = strstr(fs_buffer_text(&text), "MemAvailable:");
	uint64_t available = line ? strtoull(strchr(line, ':') + 1, NULL, 10) * FS_KIB : UNKNOWN_AVAILABLE;

	struct fs_limits limits = { 0 };
	Fs__MemoryLimit limit = FS__MEMORY_LIMIT__INIT;
	if (!fs_failed(fs_proc_read(getpid(), "cgroup", &text)) && text.size &&
	    fs_limits_find(&limits, (char *)text.data, 0, 0, &limit) && limit.bytes)
		available = FS_MIN(available, limit.bytes - FS_MIN(limit.bytes, limit.used_bytes));
	fs_limits_fini(&limits);
	return available / 2;
}
