#include "agent/trace/oom.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/packet.h"
#include "common/base/text.h"

/* The kernel counts a kill, sends the signal, and only then logs it. */
#define LOG_DELAY_MAX (200 * FS_MILLISECOND)

static uint64_t count_kills(const char *path)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	const char *line = fs_failed(fs_file_read(AT_FDCWD, path, FS_MIB, &text))
				   ? NULL
				   : strstr(fs_buffer_text(&text), "\noom_kill ");
	return line ? strtoull(line + strlen("\noom_kill "), NULL, 10) : 0;
}

static uint64_t count_host_kills(void)
{
	return count_kills("/proc/vmstat");
}

void fs_oom_witness_init(struct fs_oom_witness *witness)
{
	uint64_t kills = count_host_kills();
	*witness = (struct fs_oom_witness){ .log = fs_kernel_log_open(),
					    .kills_explained = kills,
					    .kills_a_tick_ago = kills };
}

void fs_oom_witness_fini(struct fs_oom_witness *witness)
{
	fs_kernel_log_close(&witness->log);
}

static void read_log(struct fs_oom_witness *witness)
{
	for (struct fs_oom_kill kill; witness->log.fd >= 0 && fs_kernel_log_next_kill(&witness->log, &kill);)
		;
}

void fs_oom_witness_tick(struct fs_oom_witness *witness)
{
	int64_t now = fs_clock_boot();
	if (now - witness->last_tick < FS_SECOND)
		return;
	witness->last_tick = now;
	read_log(witness);
	if (witness->log.fd >= 0)
		return;
	witness->kills_explained = FS_MAX(witness->kills_explained, witness->kills_a_tick_ago);
	witness->kills_a_tick_ago = count_host_kills();
}

static const struct fs_oom_kill *find_in_log(struct fs_oom_witness *witness, pid_t pid)
{
	struct fs_kernel_log *log = &witness->log;
	uint64_t kills = count_host_kills();
	int64_t deadline = fs_clock_boot() + LOG_DELAY_MAX;
	for (read_log(witness);
	     !fs_kernel_log_recall(log, pid) && witness->kills_explained + log->kills < kills;
	     read_log(witness))
		if (fs_clock_boot() >= deadline || !fs_packet_await(log->fd, deadline))
			witness->kills_explained = kills - log->kills; /* their records were overwritten */
	return fs_kernel_log_recall(log, pid);
}

static bool cgroup_has_had_kills(pid_t pid)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (fs_failed(fs_proc_read(fs_proc_live_thread(pid), "cgroup", &text)))
		return false;
	for (char *rest = (char *)text.data, *line; (line = fs_text_next_line(&rest));) {
		char path[PATH_MAX] = "";
		if (fs_starts_with(line, "0::/"))
			snprintf(path, sizeof path, "/sys/fs/cgroup%s/memory.events", strchr(line, '/'));
		else if (strstr(line, ":memory:/"))
			snprintf(path, sizeof path, "/sys/fs/cgroup/memory%s/memory.oom_control",
				 strchr(line, '/'));
		if (*path && count_kills(path))
			return true;
	}
	return false;
}

bool fs_oom_witness_saw(struct fs_oom_witness *witness, pid_t pid, struct fs_oom_kill *ret)
{
	if (witness->log.fd >= 0) {
		const struct fs_oom_kill *kill = find_in_log(witness, pid);
		if (kill)
			*ret = *kill;
		return kill;
	}
	/* As in a container: each kill that the host has just counted explains one death in a cgroup that had
	 * one. */
	if (count_host_kills() <= witness->kills_explained || !cgroup_has_had_kills(pid))
		return false;
	witness->kills_explained++;
	*ret = (struct fs_oom_kill){ .pid = pid };
	return true;
}
