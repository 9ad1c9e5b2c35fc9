#include "common/monitor/process.h"

#include <sys/resource.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/metrics.h"
#include "common/base/procfs.h"

FS_COUNTER(cpu, "process_cpu_seconds_total", "User and kernel time, without that of helper processes.");
FS_GAUGE(resident, "process_resident_memory_bytes", "Resident memory.");
FS_GAUGE(open_fds, "process_open_fds", "Open file descriptors.");
FS_GAUGE(max_fds, "process_max_fds", "The limit on open file descriptors.");
FS_GAUGE(start_time, "process_start_time_seconds", "When the process started, since the Unix epoch.");

static void count_descriptors(void)
{
	FS_AUTO(dir) DIR *list = fs_dir_list(AT_FDCWD, "/proc/self/fd");
	int count = -1; /* for the listing's own */
	for (const struct dirent *entry; list && (entry = readdir(list));)
		count += entry->d_name[0] != '.';
	if (list)
		fs_gauge(&open_fds, count);
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		fs_gauge(&max_fds, limit.rlim_cur);
}

void fs_process_metrics_refresh(void)
{
	static int64_t counted, started;
	count_descriptors();
	struct fs_proc_stat stat;
	if (fs_failed(fs_proc_stat_at(AT_FDCWD, "/proc/self/stat", &stat)))
		return;
	fs_count(&cpu, (double)(stat.user_time + stat.kernel_time - counted) / FS_SECOND);
	counted = stat.user_time + stat.kernel_time;
	fs_gauge(&resident, stat.resident_pages * (uint64_t)getpagesize());
	/* Only once, as a change stands for a restart. */
	started = started ?: fs_clock_wall() - fs_clock_boot() + stat.started;
	fs_gauge(&start_time, (double)started / FS_SECOND);
}
