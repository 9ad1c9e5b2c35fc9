#include "agent/inspect/heap/spare_memory.h"

#include "common/base/file.h"

#define UNKNOWN_SPARE (512 * FS_MIB)

size_t fs_spare_memory(void)
{
	FS_AUTO(fd) int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	fs_error_free(fs_write_all(score, "1000", strlen("1000")));

	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_error_free(fs_file_read(AT_FDCWD, "/proc/meminfo", FS_MIB, &text));
	const char *line = strstr(fs_buffer_text(&text), "MemAvailable:");
	return line ? strtoull(strchr(line, ':') + 1, NULL, 10) * FS_KIB / 2 : UNKNOWN_SPARE;
}
